"""The Langfuse score config store."""

import json
import unicodedata
from importlib import import_module
from itertools import count
from typing import TYPE_CHECKING, Any

from scorewire import Closing, HttpReply, InvalidValue, ScoreConfig
from scorewire_langfuse.server import find_server
from scorewire_langfuse.writes import utf16_length

if TYPE_CHECKING:
    from langfuse import Langfuse

_MAX_NAME_UNITS = 35
_PAGE_LENGTH = 100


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
        self._server = find_server(client, public_key, secret_key, base_url, environment, timeout)
        self._client = client
        # Imported here: it takes a second, which a program that only sends should not pay.
        self._sdk = import_module("langfuse.api")
        self._api_error = import_module("langfuse.api.core").ApiError
        # No retries: names are not unique, so a repeated create would make a second config.
        self._request_options = {"max_retries": 0, "timeout_in_seconds": self._server.timeout}

    def __repr__(self) -> str:
        return f"LangfuseScoreConfigStore(base_url={self._server.connection.url!r})"

    async def names(self) -> set[str]:
        """The name of every config, archived ones too."""
        names: set[str] = set()
        for number in count(1):
            page = await self._call("get", page=number, limit=_PAGE_LENGTH)
            if isinstance(page, HttpReply):
                raise self._server.connection.unavailable(page)
            names.update(config.name for config in page.data)
            # A page may be short or empty before the end, since invalid rows are left out.
            if number >= page.meta.total_pages:
                break
        return names

    async def create(self, config: ScoreConfig, /) -> None:
        _check_name(config.name)
        fields: dict[str, Any] = {"description": config.description}
        if config.data_type == "NUMERIC":
            fields.update(min_value=config.minimum, max_value=config.maximum)
        elif config.data_type == "CATEGORICAL":
            fields["categories"] = [
                self._sdk.ConfigCategory(label=label, value=position)
                for position, label in enumerate(config.categories)
            ]
        created = await self._call(
            "create",
            name=config.name,
            data_type=self._sdk.ScoreConfigDataType(config.data_type),
            **{name: value for name, value in fields.items() if value is not None},
        )
        if isinstance(created, HttpReply):
            connection = self._server.connection
            if created.status != 400:
                raise connection.unavailable(created)
            raise InvalidValue(
                f"Langfuse refused {config.name!r}: {connection.redact(created.text)}"
            )

    async def aclose(self) -> None:
        await self._server.connection.aclose()

    async def _call(self, method: str, **arguments: Any) -> Any:
        """The result of one method of the SDK's score config API, or the reply if that failed."""

        def use(http_client: Any) -> Any:
            api = self._client.api if self._client else self._own_api(http_client)
            try:
                call = getattr(api.score_configs, method)
                return call(**arguments, request_options=self._request_options)
            except self._api_error as error:
                body = json.dumps(error.body, default=str).encode()
                return HttpReply(error.status_code or 500, error.headers or {}, body)

        return await self._server.connection.call(use)

    def _own_api(self, http_client: Any) -> Any:
        return self._sdk.LangfuseAPI(
            base_url=self._server.connection.url.rstrip("/"),
            headers=self._server.headers,
            httpx_client=http_client,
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
