"""What differs between SQLite and PostgreSQL. It is private: the plugin ships with the core.

All other SQL is written once, with `?` for each value and plain table names. It pins SQLite's
plans with `INDEXED BY` and `CROSS JOIN`, because a fresh file has no statistics to plan by.
PostgreSQL follows the same pins, so a query must name any index but the primary key that it needs.
"""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, runtime_checkable

Query = tuple[str, Sequence[Any]]
"""A statement and its values."""


class Transaction(Protocol):
    """Commits when its block ends without an error. Writes may wait for the next read or commit."""

    def now(self) -> float:
        """The database's clock, in seconds since 1970."""

    def query(self, sql: str, *values: Any) -> list[Any]:
        """The rows, as tuples."""

    def queries(self, *queries: Query) -> list[list[Any]]:
        """The rows of several queries, in one round trip."""

    def page(self, sql: str, *values: Any, max_bytes: int) -> list[Any]:
        """The first rows of a query whose last column is `bytes`, until those reach the limit."""

    def numbers(self, sql: str, *values: Any) -> Sequence[int]:
        """A query's one column of whole numbers, in little memory however many they are."""

    def execute(self, sql: str, *values: Any) -> None:
        """Run a statement that returns nothing."""

    def insert(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        """Run `INSERT INTO table VALUES {rows} ...`, with whole rows that differ in their keys."""


@runtime_checkable
class Storage(Protocol):
    """One database. Threads and forked children may share it."""

    location: Hashable
    """Equal for two objects that stand for the same database."""
    words: Mapping[str, str]
    """This database's spelling of each `{word}` in the schema, which queries must match."""
    upgrades_on_opening: bool
    """False if other hosts may still be running an older release against it."""

    def format_version(self) -> int | None:
        """None if there are no tables yet. Raises for a database that is not Scorewire's."""

    def changing_schema(
        self, version: int
    ) -> AbstractContextManager[tuple[Transaction, int | None]]:
        """A transaction that shuts out all others, and the format version that it finds.

        It may take any time, and stamps the database with `version` when it commits.
        """

    def transaction(self, lock: str | None = None) -> AbstractContextManager[Transaction]:
        """A writer that holds the named lock from its first read on, or else a read-only snapshot.

        On PostgreSQL, each of a writer's queries sees what holders of other locks have committed.
        """

    def last_write(self) -> Hashable:
        """A cheap sign that changes shortly before each commit shows. None if there is none."""

    def scrub(self) -> None:
        """Take what was deleted out of the database's files, as far as the database allows."""

    def close(self) -> None:
        """Let go of the connections."""
