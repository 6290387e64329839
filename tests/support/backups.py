"""Backing up and restoring either database under its clients, and seeing all that it holds."""

import sqlite3
from contextlib import closing
from pathlib import Path

from tests.support import postgres


def admin_of(url):
    return PostgresAdmin(url) if url.startswith("postgresql:") else SQLiteAdmin(url)


class SQLiteAdmin:
    def __init__(self, path):
        self.path = path

    def back_up(self):
        _copy(self.path, f"{self.path}.backup")

    def restore(self):
        _copy(f"{self.path}.backup", self.path)

    def contents(self):
        files = [Path(self.path), Path(f"{self.path}-wal")]
        return b"".join(file.read_bytes() for file in files if file.exists())


class PostgresAdmin:
    def __init__(self, url):
        self.url = url

    def back_up(self):
        self.backup = self.contents()

    def restore(self):
        postgres.restore(self.url, self.backup)

    def contents(self):
        return postgres.dump(self.url)


def _copy(source, target):
    with closing(sqlite3.connect(source)) as read, closing(sqlite3.connect(target)) as written:
        read.backup(written)
