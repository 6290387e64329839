"""A database's URL as connection settings, with its password kept out of every message."""

import os
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote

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
# Other drivers' parameters that ask for nothing but what is done anyway: hosting providers'
# labels, and ways to get past a pooler, which never sees a prepared statement from here.
_ALREADY_MET = re.compile(
    "(pgbouncer|supa|workaround|uselibpqcompat|(prepared_)?statement_cache_size"
    "|prepared_statements|prepare_threshold|prepareThreshold|default_query_exec_mode)=.*"
    "|(schema|currentSchema)=(public|scorewire)|encoding=(?i:utf-?8|unicode)"
)
_IN_LIBPQS_WORDS = {
    "ssl=false": "sslmode=disable",
    "ssl=0": "sslmode=disable",
    "ssl=1": "sslmode=require",
    "ssl=true": "sslmode=require",
    "ssl=True": "sslmode=require",
    "sslmode=no-verify": "sslmode=require",
} | {
    f"ssl={mode}": f"sslmode={mode}"
    for mode in ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
}
_OTHER_SCHEMA = re.compile(r"search.path=(?!(public|scorewire)(\s|$))", re.IGNORECASE)
_SCHEMA_CURE = (
    "the tables are always in the schema 'scorewire', so remove it, and keep environments apart "
    "with a database or a workspace_id for each"
)
_CURES = {
    "schema|currentSchema|search_path": _SCHEMA_CURE,
    "ssl.*": (
        "use libpq's parameters: sslmode=verify-full with sslrootcert=FILE (or =system) checks "
        "the server's certificate, and sslmode=require only encrypts"
    ),
    "connection_limit|pool.*": "remove it, and limit connections on the role or in PgBouncer",
    ".*": "correct or remove it",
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
        given = _parsed(url)
        self.settings: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "utf8"}
        variables = {name: os.environ[name] for name in os.environ if name.startswith("PG")}
        self.location = Location(frozenset((self.settings | variables).items()))
        secrets = (given.get("password"), given.get("sslpassword"), variables.get("PGPASSWORD"))
        self._secrets = [form for s in filter(None, secrets) for form in (s, quote(s, safe=""))]

    def __str__(self) -> str:
        host, port, database = (self.settings.get(part, "") for part in ("host", "port", "dbname"))
        return f"postgresql://{host}{port and ':'}{port}/{database}"

    def explain(self, error: Exception) -> StorageError:
        cause = " ".join(str(error).split())
        for secret in self._secrets:
            cause = cause.replace(secret, "***")
        return StorageError(f"cannot use the PostgreSQL database: {cause}")


def _parsed(url: str) -> dict[str, Any]:
    if not (match := _URL.fullmatch(url)):
        raise StorageError(_BAD_URL)
    parameters = [
        _IN_LIBPQS_WORDS.get(each, each)
        for each in match[2].split("&")
        if each and not _ALREADY_MET.fullmatch(each)
    ]
    _check_names(parameters)
    try:
        given = conninfo_to_dict(f"postgresql://{match[1]}?{'&'.join(parameters)}")
    except (psycopg.Error, ValueError):
        given = None  # its message quotes the URL, so it must not even be the context
    # A raw @ or / in the password spills part of it into the parts that messages show.
    if (
        given is None
        or any("@" in str(given.get(part, "")) for part in ("host", "dbname"))
        or not re.fullmatch(r"[\d,]*", str(given.get("port", "")))
    ):
        raise StorageError(_BAD_URL)
    if _OTHER_SCHEMA.search(str(given.get("options", ""))):
        raise StorageError(f"the PostgreSQL URL's options set a search_path; {_SCHEMA_CURE}")
    return given


def _check_names(parameters: list[str]) -> None:
    """Dropping or overruling a parameter could drop a certificate check, or mix up two stores."""
    known = {option.keyword.decode() for option in psycopg.pq.Conninfo.parse(b"")}
    names = [unquote(each.partition("=")[0]) for each in parameters]
    for place, name in enumerate(names):
        if name in known:
            if name in names[:place]:
                also = ", or as ssl too" if name == "sslmode" else ""
                raise StorageError(f"the PostgreSQL URL gives {name} twice{also}; keep one")
            continue
        cure = next(cure for kind, cure in _CURES.items() if re.fullmatch(kind, name, re.DOTALL))
        # After a raw / or & in a password, what looks like a parameter is a part of it.
        may_be_secret = "@" in "".join(parameters[place:]) or "password" in "".join(names[:place])
        if may_be_secret and name not in ("schema", "sslaccept"):
            raise StorageError(f"{_BAD_URL}, and with only parameters that libpq knows")
        raise StorageError(
            f"the PostgreSQL URL has the parameter {name!r}, which would not be honoured; {cure}"
        )
