"""Listing the scores that Langfuse holds, whoever made them."""

import re
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any

from scorewire import HttpConnection, Score, SinkUnavailable, score_from_row
from scorewire_langfuse.metadata import as_written
from scorewire_langfuse.routes import read_page

_PAGE_LENGTH = 100
_SPAN_ID = re.compile(r"[0-9a-fA-F]{16}")


class _NoList(SinkUnavailable, NotImplementedError):
    """The sink is sound without it, so the contract check skips its rules for reading."""


async def list_scores(
    connection: HttpConnection, since: datetime | None
) -> AsyncIterator[Score | None]:
    """Newest first. An id with rows on two days comes twice."""
    params: dict[str, str | int] = {"limit": _PAGE_LENGTH, "fields": "details,subject,annotation"}
    if since is not None:  # cut to milliseconds, as the scores' own times are
        moment = since.astimezone(UTC).isoformat(timespec="milliseconds")
        params["fromTimestamp"] = moment.replace("+00:00", "Z")
    while True:
        reply = await connection.request(
            "GET", "/api/public/v3/scores", params=params, patient=True
        )
        if reply.status == 404:
            raise _NoList(
                f"Langfuse at {connection.url} has no list of scores (404); "
                "reading them needs server 3.180 or later"
            )
        rows, meta = read_page(connection, reply)
        for row in rows:
            yield _as_score(row)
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
        target["trace_id"] = subject.get("traceId")
        if _SPAN_ID.fullmatch(target_id or ""):
            target["span_id"] = target_id
        else:  # from an SDK older than OpenTelemetry's ids
            metadata["observation_id"] = target_id
    return score_from_row(
        "Langfuse",
        metadata,
        id=row.get("id"),
        name=row.get("name"),
        value=row.get("value"),
        data_type="TEXT" if row.get("dataType") == "CORRECTION" else row.get("dataType"),
        timestamp=row.get("timestamp"),
        explanation=row.get("comment"),
        **target,
    )
