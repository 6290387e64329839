"""A database's URL as connection settings, with its password kept out of every message."""

import os
import re
from hashlib import sha256
from typing import Any
from urllib.parse import quote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from scorewire import StorageError

# Without these, a connection to a host that has vanished waits for a quarter of an hour.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
    "fallback_application_name": "scorewire",
}
_BAD_URL = (
    "the PostgreSQL URL is not understood; write postgresql://user:password@host:port/database, "
    "with special characters in the password percent-encoded, as %40 for @"
)


class Address:
    def __init__(self, url: str) -> None:
        try:
            given: dict[str, Any] | None = conninfo_to_dict(url)
        except (psycopg.Error, ValueError):
            given = None  # its message quotes the URL, so it must not even be the context
        # A raw @ or / in the password spills part of it into the parts that messages show.
        if (
            given is None
            or any("@" in given.get(part, "") for part in ("host", "dbname"))
            or not re.fullmatch(r"[\d,]*", given.get("port", ""))
        ):
            raise StorageError(_BAD_URL)
        self.settings: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "utf8"}
        self.location = sha256(repr(sorted(self.settings.items())).encode()).hexdigest()
        secrets = (given.get("password"), given.get("sslpassword"), os.environ.get("PGPASSWORD"))
        self._secrets = [form for s in filter(None, secrets) for form in (s, quote(s, safe=""))]

    def explain(self, error: Exception) -> StorageError:
        cause = " ".join(str(error).split())
        for secret in self._secrets:
            cause = cause.replace(secret, "***")
        return StorageError(f"cannot use the PostgreSQL database: {cause}")
