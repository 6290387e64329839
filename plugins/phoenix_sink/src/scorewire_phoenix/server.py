"""A Phoenix server and one of its projects, from options or Phoenix's usual variables."""

import os
from typing import Any

import httpx

from scorewire import Closing, HttpConnection, SinkUnavailable, parse_headers

_PAGE_LENGTH = 100


class PhoenixClient(Closing):
    """What the sink and the config store share."""

    def __init__(
        self,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        project: str | None = None,
        timeout: float = 30,
    ) -> None:
        headers = parse_headers(_variable("PHOENIX_CLIENT_HEADERS"))
        headers["content-type"] = "application/json"
        if api_key := api_key or _variable("PHOENIX_API_KEY"):
            headers["authorization"] = f"Bearer {api_key.strip()}"
        url = (base_url or _base_url()).rstrip("/").removesuffix("/v1/traces")
        self._connection = HttpConnection(
            "Phoenix", url, client=httpx.Client, timeout=timeout, headers=headers
        )
        self._project = project or _variable("PHOENIX_PROJECT", "PHOENIX_PROJECT_NAME") or "default"

    def __repr__(self) -> str:
        name = type(self).__name__
        return f"{name}(base_url={self._connection.url!r}, project={self._project!r})"

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def _projects(self) -> tuple[str, dict[str, str]]:
        """Our project's path, and the others' paths by name. By id, as a name may hold a slash."""
        projects = await self._list("/v1/projects", include_experiment_projects="true")
        paths = {project["name"]: f"/v1/projects/{project['id']}" for project in projects}
        if self._project not in paths:
            some = ", ".join(list(paths)[:20])
            raise SinkUnavailable(
                f"Phoenix has no project {self._project!r} (it has: {some}); "
                "set the option project, or PHOENIX_PROJECT_NAME"
            )
        return paths.pop(self._project), paths

    async def _list(self, path: str, **filters: str) -> list[dict[str, Any]]:
        items: list[dict[str, Any]] = []
        params: dict[str, str | int] = {"limit": _PAGE_LENGTH, **filters}
        while True:
            reply = await self._connection.request("GET", path, params=params)
            page = reply.json()
            if reply.status != 200 or not isinstance(page.get("data"), list):
                raise self._connection.unavailable(reply)
            items += page["data"]
            if not page.get("next_cursor"):
                return items
            params["cursor"] = page["next_cursor"]


def _base_url() -> str:
    if url := _variable("PHOENIX_ENDPOINT", "PHOENIX_COLLECTOR_ENDPOINT", "PHOENIX_BASE_URL"):
        return url
    host = _variable("PHOENIX_HOST").replace("0.0.0.0", "127.0.0.1") or "127.0.0.1"
    return f"http://{host}:{_variable('PHOENIX_PORT') or 6006}"


def _variable(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")
