"""Writes that wait to go with a transaction's next request."""

from collections.abc import Iterator

_MAX_SIZE = 1_000_000
_SIZE_OF_A_VALUE = 100  # the server parses each into a tree, however short it is


class Writes:
    """Keeps them in order. Neighbours of one kind share a statement, which is planned once."""

    def __init__(self) -> None:
        self._statements: list[tuple[str, set[str], list[str]]] = []
        self._size = 0

    @property
    def is_full(self) -> bool:
        return self._size > _MAX_SIZE

    def fill(self, statement: str, collection: str, values: Iterator[str]) -> None:
        """Take values for the `{}` in `statement`, until they run out or it is full."""
        held = self._values_of(statement, collection)
        for value in values:
            held.append(value)
            self._size += len(value) + _SIZE_OF_A_VALUE
            if self._size > _MAX_SIZE:
                return

    def take(self) -> list[str]:
        taken, self._statements, self._size = self._statements, [], 0
        return [statement.format(",".join(values)) for statement, _, values in taken]

    def _values_of(self, statement: str, collection: str) -> list[str]:
        last = self._statements[-1] if self._statements else None
        # One statement cannot write a row twice, as two calls for one collection may.
        if last is None or last[0] != statement or collection in last[1]:
            self._statements.append((statement, set(), []))
        _, collections, values = self._statements[-1]
        collections.add(collection)
        return values
