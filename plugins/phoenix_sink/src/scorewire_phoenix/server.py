"""A Phoenix server: its lists, its projects, and what its replies mean."""

import re
from collections.abc import AsyncIterator, Sequence
from typing import Any, NamedTuple

from scorewire import HttpConnection, HttpReply, SinkUnavailable

_PAGE_LENGTH = 100
_VERSION_HEADER = "x-phoenix-server-version"
_TARGETS_GONE = re.compile(r"None of the supplied \w+ exist in this project")

Row = dict[str, Any]


class Feature(NamedTuple):
    name: str
    since: tuple[int, int]


READING = Feature("reading scores", (13, 15))
DELETING = Feature("deleting", (15, 4))
CONFIGS = Feature("a project's configs", (17, 16))


class Server:
    def __init__(self, connection: HttpConnection, project: str | None) -> None:
        self.connection = connection
        self.request, self.redact = connection.request, connection.redact
        self.project = project or "default"
        self.names_project = project is not None

    async def rows(
        self,
        path: str,
        *,
        needs: Feature | None = None,
        patient: bool = False,
        **filters: str | int | Sequence[str],
    ) -> AsyncIterator[Row]:
        """Every row of a list, a page at a time."""
        params = {"limit": _PAGE_LENGTH, **filters}
        while True:
            reply = await self.request("GET", path, params=params, patient=patient)
            if reply.status == 404 and _TARGETS_GONE.fullmatch(reply.text):
                return
            page = reply.json()
            if reply.status != 200 or not isinstance(page.get("data"), list):
                raise self.unavailable(reply, needs)
            for row in page["data"]:
                yield row
            if not page.get("next_cursor"):
                return
            params["cursor"] = page["next_cursor"]

    async def project_paths(self, *, patient: bool = False) -> dict[str, str]:
        """Each project's path, by name. It holds the id, as a name may hold a slash."""
        projects = self.rows(
            "/v1/projects",
            patient=patient,
            include_experiment_projects="true",
            include_dataset_evaluator_projects="true",
        )
        return {project["name"]: f"/v1/projects/{project['id']}" async for project in projects}

    async def project_path(self, *, patient: bool = False) -> str:
        paths = await self.project_paths(patient=patient)
        if self.project not in paths:
            some = self.redact(", ".join(paths))
            raise SinkUnavailable(
                f"Phoenix has no project {self.project!r} (it has: {some}); "
                "set the option project, or PHOENIX_PROJECT_NAME"
            )
        return paths[self.project]

    def unavailable(self, reply: HttpReply, needs: Feature | None = None) -> SinkUnavailable:
        """Names the server's age as the cause, where it is."""
        version = re.match(r"(\d+)\.(\d+)", reply.headers.get(_VERSION_HEADER, ""))
        if not (needs and version) or (int(version[1]), int(version[2])) >= needs.since:
            return self.connection.unavailable(reply)
        return SinkUnavailable(
            f"Phoenix at {self.connection.url} is version {version[0]}, too old for {needs.name}; "
            f"upgrade it to {needs.since[0]}.{needs.since[1]} or later"
        )


def is_refusal(reply: HttpReply) -> bool:
    """Whether Phoenix itself refused the content. A proxy, or a TLS port, answers 400 too."""
    if reply.status == 422 and isinstance(reply.json().get("detail"), list):
        return True
    return reply.status in (400, 422) and _VERSION_HEADER in reply.headers


def without_nul(data: Any) -> Any:
    """JSON data that Phoenix can store on PostgreSQL too, where NUL fails the whole request."""
    if isinstance(data, dict):
        return {without_nul(key): without_nul(item) for key, item in data.items()}
    if isinstance(data, list):
        return [without_nul(item) for item in data]
    return data.replace("\0", "") if isinstance(data, str) else data
