"""Scorewire's PostgreSQL plugin."""

from scorewire import hookimpl
from scorewire_postgres.storage import PostgresStorage

__all__ = ["PostgresStorage"]


@hookimpl
def scorewire_storage(url: str) -> PostgresStorage:
    return PostgresStorage(url)
