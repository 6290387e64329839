"""Listing annotations. Phoenix lists them only by target, so this walks the targets."""

from collections.abc import AsyncIterable, AsyncIterator
from functools import partial
from urllib.parse import quote

from scorewire import Score
from scorewire_phoenix.annotations import as_score
from scorewire_phoenix.server import READING, Server

_ANNOTATIONS_PER_PAGE = 500
_MAX_QUERY_LENGTH = 6000  # proxies often refuse a URL of over 8 KB

Target = tuple[str, dict[str, str]]
"""The id that an annotation names, and the other ids that its score needs."""


async def list_scores(server: Server) -> AsyncIterator[Score | None]:
    """All of them: a trace of any age can be rated today, so a date would spare no request."""
    if server.names_project:
        projects = [await server.project_path(patient=True)]
    else:
        projects = list((await server.project_paths(patient=True)).values())
    for project in projects:
        async for kind, targets in _in_groups(_targets(server, project)):
            async for annotation in server.rows(
                f"{project}/{kind}_annotations",
                needs=READING,
                patient=True,
                limit=_ANNOTATIONS_PER_PAGE,
                **{f"{kind}_ids": list(targets)},
            ):
                yield as_score(annotation, kind, **targets[annotation[f"{kind}_id"]])


async def _targets(server: Server, project: str) -> AsyncIterator[tuple[str, Target]]:
    rows = partial(server.rows, needs=READING, patient=True)
    async for trace in rows(f"{project}/traces", include_spans="true"):
        yield "trace", (trace["trace_id"], {})
        for span in trace["spans"]:
            yield "span", (span["span_id"], {"trace_id": trace["trace_id"]})
    async for session in rows(f"{project}/sessions"):
        yield "session", (session["session_id"], {})


async def _in_groups(
    targets: AsyncIterable[tuple[str, Target]],
) -> AsyncIterator[tuple[str, dict[str, dict[str, str]]]]:
    """As many targets of one kind as one URL can name."""
    groups: dict[str, dict[str, dict[str, str]]] = {}
    lengths: dict[str, int] = {}
    async for kind, (target_id, other_ids) in targets:
        length = len(f"&{kind}_ids={quote(target_id, safe='')}")
        if kind in groups and lengths[kind] + length > _MAX_QUERY_LENGTH:
            yield kind, groups.pop(kind)
            del lengths[kind]
        groups.setdefault(kind, {})[target_id] = other_ids
        lengths[kind] = lengths.get(kind, 0) + length
    for kind, group in groups.items():
        yield kind, group
