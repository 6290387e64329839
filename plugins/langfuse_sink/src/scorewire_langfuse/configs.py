"""The Langfuse score config store."""

import unicodedata
from itertools import count
from typing import TYPE_CHECKING, Any

from scorewire import Closing, InvalidValue, ScoreConfig
from scorewire_langfuse.routes import read_page
from scorewire_langfuse.server import find_server
from scorewire_langfuse.writes import utf16_length

if TYPE_CHECKING:
    from langfuse import Langfuse

_MAX_NAME_UNITS = 35
_PAGE_LENGTH = 100
_PATH = "/api/public/score-configs"


class LangfuseScoreConfigStore(Closing):
    """Langfuse's score configs. It takes the same client or keys as the sink."""

    def __init__(
        self,
        client: "Langfuse | None" = None,
        *,
        public_key: str | None = None,
        secret_key: str | None = None,
        base_url: str | None = None,
        environment: str | None = None,
        timeout: float | None = None,
    ) -> None:
        server = find_server(client, public_key, secret_key, base_url, environment, timeout)
        self._connection = server.connection

    def __repr__(self) -> str:
        return f"LangfuseScoreConfigStore(base_url={self._connection.url!r})"

    async def names(self) -> set[str]:
        """The name of every config, archived ones too."""
        return {row["name"] for row in await self._rows()}

    async def configs(self) -> list[ScoreConfig]:
        """Every config as Langfuse holds it. Several may have one name."""
        return [_as_config(row) for row in await self._rows()]

    async def create(self, config: ScoreConfig, /) -> None:
        """Repeated only after a rate limit: names are not unique, so a repeat could make two."""
        _check_name(config.name)
        reply = await self._connection.request("POST", _PATH, json=_as_row(config), patient=True)
        answer = reply.json()
        if reply.status == 400 and "message" in answer:
            cause = self._connection.redact(reply.text)
            raise InvalidValue(f"Langfuse refused {config.name!r}: {cause}")
        if reply.status != 200 or "id" not in answer:
            raise self._connection.unavailable(reply)

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def _rows(self) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = []
        for number in count(1):
            params = {"page": number, "limit": _PAGE_LENGTH}
            reply = await self._connection.request("GET", _PATH, params=params, patient=True)
            page, meta = read_page(self._connection, reply)
            rows += page
            # A page may be short or empty before the end, since invalid rows are left out.
            if number >= meta["totalPages"]:
                break
        return rows


def _as_row(config: ScoreConfig) -> dict[str, Any]:
    row: dict[str, Any] = {"name": config.name, "dataType": config.data_type}
    # Langfuse keeps configs in PostgreSQL, which fails on NUL.
    if config.description is not None:
        row["description"] = config.description.replace("\0", "")
    if config.data_type == "NUMERIC":
        row.update(minValue=config.minimum, maxValue=config.maximum)
    elif config.data_type == "CATEGORICAL":
        row["categories"] = [
            {"label": label.replace("\0", ""), "value": position}
            for position, label in enumerate(config.categories)
        ]
    return {name: value for name, value in row.items() if value is not None}


def _as_config(row: dict[str, Any]) -> ScoreConfig:
    type_name, _, field = row["name"].partition(".")
    categories = row["categories"] if row["dataType"] == "CATEGORICAL" else ()
    return ScoreConfig(
        name=row["name"],
        type_name=type_name,
        field=field,
        data_type=row["dataType"],
        description=row.get("description"),
        minimum=row.get("minValue"),
        maximum=row.get("maxValue"),
        categories=tuple(category["label"] for category in categories),
    )


def _check_name(name: str) -> None:
    strangers = [c for c in name if unicodedata.category(c)[0] not in "LN" and c not in " _.()-"]
    if strangers:
        problem = f"takes only letters, digits, spaces and _.()- in it, not {strangers[0]!r}"
    elif not 0 < utf16_length(name) <= _MAX_NAME_UNITS:
        problem = f"takes at most {_MAX_NAME_UNITS} characters, not {utf16_length(name)}"
    else:
        return
    raise InvalidValue(
        f"{name!r} cannot name a score config: Langfuse {problem}; "
        "pass type_name= (name= on a Feedback class), or use a shorter field name"
    )
