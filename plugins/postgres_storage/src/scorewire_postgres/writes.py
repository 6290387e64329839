"""Writes that wait to go with a transaction's next request."""

from collections.abc import Hashable

_MAX_SIZE = 1_000_000
_SIZE_OF_A_VALUE = 100  # the server parses each into a tree, however short it is


class Writes:
    """Keeps them in order. Neighbours of one kind share a statement, which is planned once."""

    def __init__(self) -> None:
        self._statements: list[tuple[str, dict[Hashable, str]]] = []
        self._size = 0

    @property
    def is_full(self) -> bool:
        return self._size > _MAX_SIZE

    def add(self, statement: str, target: Hashable, value: str) -> None:
        """`statement` has `{}` for its values. One statement cannot touch a target twice."""
        last = self._statements[-1] if self._statements else None
        if last and last[0] is statement and target not in last[1]:
            last[1][target] = value
        else:
            self._statements.append((statement, {target: value}))
        self._size += len(value) + _SIZE_OF_A_VALUE

    def take(self) -> list[str]:
        taken, self._statements, self._size = self._statements, [], 0
        return [statement.format(",".join(values.values())) for statement, values in taken]
