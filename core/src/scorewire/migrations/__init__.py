"""Bringing a database to today's format: creating its tables, or migrating older ones."""

from collections.abc import Callable

from scorewire.errors import StorageError
from scorewire.storage.dialect import Storage
from scorewire.storage.schema import FORMAT_VERSION, create_tables

OnProgress = Callable[[int, int], None]
"""Takes how much is done, and the total."""

_OLDER_VERSIONS = (1, 1001)


def open_database(storage: Storage, *, create: bool) -> None:
    version = _known(storage, storage.format_version())
    if version == FORMAT_VERSION:
        return
    if version is None and not create:
        raise StorageError(f"there is no workspace at {storage}; check the path or URL")
    if version is not None and not storage.upgrades_on_opening:
        raise StorageError(
            f"{storage} has the older format {version}; stop every process that uses it, "
            "and run `scorewire upgrade`"
        )
    upgrade(storage)


def upgrade(storage: Storage, on_progress: OnProgress = lambda *_: None) -> None:
    """In one transaction, so that an interruption leaves the database as it was."""
    with storage.changing_schema(FORMAT_VERSION) as (transaction, version):
        if _known(storage, version) is None:  # unless another process was quicker
            create_tables(storage, transaction)
        elif version != FORMAT_VERSION:
            raise NotImplementedError


def _known(storage: Storage, version: int | None) -> int | None:
    if version not in (None, FORMAT_VERSION, *_OLDER_VERSIONS):
        raise StorageError(
            f"{storage} has format version {version}, newer than this release's "
            f"{FORMAT_VERSION}; upgrade Scorewire"
        )
    return version
