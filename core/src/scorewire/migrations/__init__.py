"""Bringing a database to today's format: creating its tables, or migrating older ones."""

import logging

from scorewire.errors import StorageError
from scorewire.storage.dialect import Storage
from scorewire.storage.schema import FORMAT_VERSION, create_tables

logger = logging.getLogger("scorewire.upgrade")

_OLDER_VERSIONS = (1, 1001)  # 1001 is format 1 after an erase or a prune


def open_database(storage: Storage, *, create: bool) -> None:
    version = format_version(storage)
    if version == FORMAT_VERSION:
        return
    if version is None and not create:
        raise StorageError(f"there is no workspace at {storage}; check the path or URL")
    if version is not None and not storage.upgrades_on_opening:
        raise StorageError(
            f"{storage} has the older format {version}; stop every process that uses it, "
            "and run `scorewire upgrade`"
        )
    upgrade(storage, version)


def format_version(storage: Storage) -> int | None:
    """None if there are no tables yet. A format that is newer than this release is refused."""
    return _known(storage, storage.format_version())


def upgrade(storage: Storage, version: int | None) -> None:
    """In one transaction, so that an interruption leaves the database as it was."""
    if version is not None:
        logger.warning(
            "upgrading %s from format %d to %d, which older releases of Scorewire cannot use",
            storage,
            version,
            FORMAT_VERSION,
        )
    with storage.changing_schema(FORMAT_VERSION) as (transaction, found):
        if _known(storage, found) is None:  # another process may have been quicker
            create_tables(storage, transaction)
        elif found in _OLDER_VERSIONS:
            from scorewire.migrations.format_2 import migrate_to_2

            migrate_to_2(storage, transaction)


def _known(storage: Storage, version: int | None) -> int | None:
    if version not in (None, FORMAT_VERSION, *_OLDER_VERSIONS):
        raise StorageError(
            f"{storage} has format version {version}, newer than this release's "
            f"{FORMAT_VERSION}; upgrade Scorewire"
        )
    return version
