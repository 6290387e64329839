"""A database's URL as connection settings, with its password kept out of every message."""

import os
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from scorewire import StorageError

# These keep an idle connection alive in a NAT, and end one whose host has vanished.
_DEFAULTS = {
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
    "fallback_application_name": "scorewire",
}
# What hosting providers and frameworks put in a URL for other drivers. Anything else is refused,
# because dropping a mistyped `sslmode` would drop the encryption.
_IGNORED = re.compile(
    "pgbouncer|supa|workaround|uselibpqcompat|schema|currentSchema|connection_limit|pool|pool_.+"
    "|socket_timeout|(prepared_)?statement_cache_size|prepared_statements|prepare_threshold"
    "|prepareThreshold|default_query_exec_mode|async_fallback|encoding|reconnect"
)
_IN_LIBPQS_WORDS = {
    "ssl=false": "sslmode=disable",
    "ssl=0": "sslmode=disable",
    "ssl=1": "sslmode=require",
    "ssl=True": "sslmode=require",
    "sslmode=no-verify": "sslmode=require",
    "sslaccept=accept_invalid_certs": "sslmode=require",
    "sslaccept=strict": "sslmode=verify-full",
} | {
    f"ssl={mode}": f"sslmode={mode}"
    for mode in ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
}
# As libpq splits it: a ? before the @ belongs to the password.
_URL = re.compile(r"postgres(?:ql)?(?:\+\w+)?://((?:[^@/]*@)?[^?]*)\??(.*)", re.DOTALL)
_BAD_URL = (
    "the PostgreSQL URL is not understood; write postgresql://user:password@host:port/database, "
    "with special characters in the password percent-encoded, as %40 for @"
)


@dataclass(frozen=True)
class Location:
    """Equal for addresses that reach the same database in the same way."""

    settings: frozenset[tuple[str, Any]] = field(repr=False)


class Address:
    def __init__(self, url: str) -> None:
        url = _for_libpq(url)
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
            raise StorageError(_what_is_wrong(url))
        self.settings: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "utf8"}
        variables = {name: os.environ[name] for name in os.environ if name.startswith("PG")}
        self.location = Location(frozenset((self.settings | variables).items()))
        secrets = (given.get("password"), given.get("sslpassword"), variables.get("PGPASSWORD"))
        self._secrets = [form for s in filter(None, secrets) for form in (s, quote(s, safe=""))]

    def explain(self, error: Exception) -> StorageError:
        cause = " ".join(str(error).split())
        for secret in self._secrets:
            cause = cause.replace(secret, "***")
        return StorageError(f"cannot use the PostgreSQL database: {cause}")


def _for_libpq(url: str) -> str:
    if not (match := _URL.fullmatch(url)):
        return url
    kept = [p for p in match[2].split("&") if p and not _IGNORED.fullmatch(p.partition("=")[0])]
    # libpq takes the last of each name, so its own `sslmode` goes after another driver's.
    translated = [_IN_LIBPQS_WORDS[p] for p in kept if p in _IN_LIBPQS_WORDS]
    query = "&".join(translated + [p for p in kept if p not in _IN_LIBPQS_WORDS])
    return f"postgresql://{match[1]}?{query}"


def _what_is_wrong(url: str) -> str:
    match = _URL.fullmatch(url)
    # After a raw / or & in a password, what looks like a parameter is a part of it.
    if match and not re.search("@|password", match[2]):
        known = {"ssl", *(option.keyword.decode() for option in psycopg.pq.Conninfo.parse(b""))}
        for name in re.findall(r"(?:^|&)(\w+)=", match[2]):
            if name not in known:
                return (
                    f"the PostgreSQL URL has the parameter {name!r}, which libpq does not know; "
                    "correct or remove it"
                )
    return _BAD_URL
