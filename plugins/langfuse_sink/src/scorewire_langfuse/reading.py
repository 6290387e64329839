"""Reading the scores that Langfuse holds, whoever made them."""

from collections.abc import AsyncIterator, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from scorewire import HttpConnection, Score, SinkUnavailable, score_from_row
from scorewire_langfuse.metadata import as_written
from scorewire_langfuse.routes import read_page
from scorewire_langfuse.writes import stored_number

_PAGE_LENGTH = 100
_MAX_FILTER_LENGTH = 6000  # proxies commonly take a request line of 8 kB

Filters = dict[str, str]


class NoList(SinkUnavailable, NotImplementedError):
    """This server cannot be read back, which asking again will not change."""


async def list_scores(connection: HttpConnection, since: datetime | None) -> AsyncIterator[Score]:
    """Newest first. An id with several rows comes once for each, its current row first."""
    async for row in _rows(connection, _from(since), patient=True):
        if score := _as_score(row):
            yield score


async def fetch_scores(connection: HttpConnection, scores: Sequence[Score]) -> list[Score]:
    wanted = {score.id for score in scores}
    rows: dict[str, dict[str, Any]] = {}
    for filters in _filters_for(scores):
        async for row in _rows(connection, filters, patient=False):
            if row.get("id") in wanted:
                rows.setdefault(row["id"], row)
    return [score for row in rows.values() if (score := _as_score(row))]


def _filters_for(scores: Sequence[Score]) -> Iterator[Filters]:
    """By id. An id that no filter can name is found by its target, or failing that by its time."""
    lists: dict[str, list[str]] = {}
    times = []
    for score in scores:
        target = ("traceId", score.trace_id) if score.trace_id else ("sessionId", score.session_id)
        for name, text in (("id", score.id), target):
            if text and _fits_a_filter(text):
                lists.setdefault(name, []).append(text)
                break
        else:
            times.append(score.timestamp)
    for name, texts in lists.items():
        yield from ({name: joined} for joined in _joined(texts))
    if times:
        yield _from(min(filter(None, times)) if all(times) else None)


def _fits_a_filter(text: str) -> bool:
    """Langfuse splits a filter at commas, and trims each part."""
    is_plain = "," not in text and text == text.strip() and text.isprintable()
    return is_plain and len(quote(text, safe="")) <= _MAX_FILTER_LENGTH


def _joined(texts: list[str]) -> Iterator[str]:
    joined = ",".join(texts)
    if len(quote(joined, safe="")) <= _MAX_FILTER_LENGTH:
        yield joined
    else:
        yield from _joined(texts[: len(texts) // 2])
        yield from _joined(texts[len(texts) // 2 :])


def _from(since: datetime | None) -> Filters:
    """Cut to milliseconds, as the scores' own times are."""
    if since is None:
        return {}
    moment = since.astimezone(UTC).isoformat(timespec="milliseconds")
    return {"fromTimestamp": moment.replace("+00:00", "Z")}


async def _rows(
    connection: HttpConnection, filters: Filters, *, patient: bool
) -> AsyncIterator[dict[str, Any]]:
    params = filters | {"limit": str(_PAGE_LENGTH), "fields": "details,subject,annotation"}
    while True:
        reply = await connection.request(
            "GET", "/api/public/v3/scores", params=params, patient=patient
        )
        if reply.status == 404:
            raise NoList(
                f"Langfuse at {connection.url} has no list of scores (404); "
                "reading them needs server 3.180 or later"
            )
        rows, meta = read_page(connection, reply)
        # A server can be set to list a score's outdated versions too, in no order.
        rows.sort(key=lambda row: f"{row.get('timestamp')} {row.get('updatedAt')}", reverse=True)
        for row in rows:
            yield row
        # A page may be short or empty before the end, since invalid rows are left out.
        if not meta.get("cursor"):
            return
        params["cursor"] = meta["cursor"]


def _as_score(row: dict[str, Any]) -> Score | None:
    metadata = as_written(row["metadata"]) if isinstance(row.get("metadata"), dict) else {}
    if row.get("authorUserId"):
        metadata["actor"] = row["authorUserId"]
    elif row.get("source") == "EVAL":
        judge = metadata.get("evaluator_id") or metadata.get("job_configuration_id")
        metadata.setdefault("evaluator", judge or row.get("name"))
        if version := metadata.get("evaluator_version_id"):
            metadata.setdefault("version", version)
    subject = row.get("subject") or {}
    kind, target_id = subject.get("kind"), subject.get("id")
    target = {f"{kind}_id": target_id} if kind in ("trace", "session") else {}
    if kind == "observation":
        target = {"trace_id": subject.get("traceId"), "span_id": target_id}
    value: Any = row.get("value")
    return score_from_row(
        "Langfuse",
        metadata,
        id=row.get("id"),
        name=row.get("name"),
        value=stored_number(float(value)) if type(value) in (int, float) else value,
        data_type="TEXT" if row.get("dataType") == "CORRECTION" else row.get("dataType"),
        timestamp=row.get("timestamp"),
        explanation=row.get("comment"),
        **target,
    )
