"""Backing up, restoring and searching a database of either kind."""

import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from tests.support import postgres


def is_postgres(url):
    return str(url).startswith("postgresql://")


def back_up(url):
    """Returns a function that puts the database back as it is now, under its open clients."""
    if is_postgres(url):
        dump = postgres.dump(url)
        return lambda: postgres.restore(url, dump)
    copy = sqlite3.connect(":memory:", check_same_thread=False)
    with closing(sqlite3.connect(url)) as live:
        live.backup(copy)

    def restore():
        with closing(sqlite3.connect(url, timeout=30)) as live:
            copy.backup(live)

    return restore


def stored_bytes(url):
    """A dump, or every byte of the SQLite file and its WAL."""
    if is_postgres(url):
        return postgres.dump(url)
    # In another process, since closing a file here would drop this process's locks on it.
    files = [str(path) for path in Path(url).parent.glob(f"{Path(url).name}*")]
    return subprocess.run(["cat", *files], check=True, capture_output=True).stdout


def found_in(url, *texts):
    stored = stored_bytes(url)
    return [text for text in texts if text.encode() in stored]
