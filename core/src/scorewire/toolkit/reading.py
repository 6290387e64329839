"""What a sink's `read_scores` needs: scores from a backend's rows, and each id once."""

import json
import logging
import sqlite3
from collections.abc import AsyncIterable, AsyncIterator, Mapping
from contextlib import closing
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from scorewire.mapping.score import Score

logger = logging.getLogger("scorewire.sinks")


def score_from_row(backend: str, metadata: Mapping[str, Any], /, **fields: Any) -> Score | None:
    """The score with these fields and this `Score.metadata`, or None and a warning if unfit.

    A row on no trace or session is unfit. `source`, `evaluator`, `version` and `confidence` come
    from `metadata`, so are no `fields`.

    Metadata that is not text becomes JSON text, and a confidence outside 0 to 1 is left out.
    """
    source = {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in metadata.items()
        if key != "confidence"
    }
    judge: dict[str, Any] = {key: source.pop(key, None) for key in ("evaluator", "version")}
    if isinstance(confidence := metadata.get("confidence"), int | float) and 0 <= confidence <= 1:
        judge["confidence"] = confidence
    try:
        score = Score(**fields, **judge, source=source)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
    else:
        if score.trace_id or score.session_id:
            return score
        cause = "it is on no trace or session"
    logger.warning("%s's score %.100r is skipped: %s", backend, fields.get("id"), cause)
    return None


async def first_of_each_id(
    scores: AsyncIterable[Score | None], since: datetime | None = None
) -> AsyncIterator[Score]:
    """The scores, less any None, any id that came before, and any that is dated before `since`."""
    # A nameless database moves to a temporary file as it grows, so memory stays flat.
    with closing(sqlite3.connect("", check_same_thread=False)) as seen:
        seen.execute("CREATE TABLE ids (id BLOB PRIMARY KEY) WITHOUT ROWID")
        async for score in scores:
            if score is None:
                continue
            added = seen.execute("INSERT OR IGNORE INTO ids VALUES (?)", [score.id.encode()])
            if added.rowcount and not (since and score.timestamp and score.timestamp < since):
                yield score
