"""Consumers' positions in the log."""

from scorewire.errors import InvalidValue
from scorewire.storage.port import Row, Transaction
from scorewire.workspace.database import pages_of_rows

_CURSORS = "cursors"
_MAX_SEQ = 2**63 - 1


def cursor_lock(name: str) -> str:
    return f"cursor/{name}"


def checked_count(number: object, what: str) -> int:
    if not isinstance(number, int) or not 0 <= number <= _MAX_SEQ:
        raise InvalidValue(f"{what} must be a whole number, 0 or more, not {number!r}")
    return number


def position(transaction: Transaction, name: str) -> int:
    row = transaction.get(_CURSORS, [name]).get(name)
    return 0 if row is None else int(row.text)


def positions(transaction: Transaction) -> dict[str, int]:
    return {row.key: int(row.text) for page in pages_of_rows(transaction, _CURSORS) for row in page}


def move_forward(transaction: Transaction, name: str, seq: int) -> int:
    """Save `seq` unless the cursor is further on, and return where it is. Needs its lock."""
    seq = max(seq, position(transaction, name))
    transaction.put(_CURSORS, [Row(name, str(seq))])
    return seq
