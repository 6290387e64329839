"""Whether a backend holds a score as it was sent, and outranking it where it does not."""

import math
from collections.abc import Sequence

from scorewire.mapping.score import Score, as_score
from scorewire.ports import ScoreSink
from scorewire.workspace.database import Database
from scorewire.workspace.editing import first_time
from scorewire.workspace.hashes import key_of
from scorewire.workspace.writer import writing

_SHORTEST_CUT = 100
_FEWEST_PLACES = 2


def is_stored(sink: ScoreSink, sent: Score, held: Score) -> bool:
    if not hasattr(sink, "as_stored"):
        return _is_close(sent, held)
    return compared_parts(as_score(sink.as_stored(sent))) == compared_parts(held)


def compared_parts(score: Score) -> dict[str, object]:
    return {
        "value": score.value,
        "explanation": score.explanation,
        "name": score.name,
        "trace_id": score.trace_id,
        "span_id": score.span_id,
        "session_id": score.session_id,
        "actor": score.source.get("actor") or None,
    }


def outrank(database: Database, held: Sequence[Score]) -> None:
    """Raise these scores' revisions above the backend's, for later edits and other cursors too.

    A backend may count a revision as a millisecond after the score's time, and date a change of
    its own by the clock.
    """
    if not held:
        return
    with writing(database, (), [key_of(score.id) for score in held]) as writer:
        for theirs in held:
            if (state := writer.score(key_of(theirs.id))) and state.state == "live":
                judgement = writer.judgement(state.judgement)
                age = writer.clock - (given.timestamp() if (given := first_time(judgement)) else 0)
                revision = 1 + max(state.revision, theirs.revision, math.ceil(1000 * age))
                writer.save(judgement, [state._replace(revision=revision)])


def _is_close(sent: Score, held: Score) -> bool:
    """Allowing for what backends do to a value: rounding it, cutting it, or taking NUL out."""
    ours, theirs = sent.value, held.value
    if isinstance(ours, str) or isinstance(theirs, str):
        is_same = isinstance(ours, str) and isinstance(theirs, str) and _same_text(ours, theirs)
    else:
        is_same = math.isclose(ours, theirs, rel_tol=1e-7, abs_tol=1e-300) or any(
            round(ours, places) == theirs for places in range(_FEWEST_PLACES, 13)
        )
    return is_same and _same_text(sent.explanation or "", held.explanation or "")


def _same_text(sent: str, kept: str) -> bool:
    if sent == kept:
        return True
    sent, kept = (text.replace("\0", "").replace("\ufffd", "").strip() for text in (sent, kept))
    kept_part = kept.removesuffix("…").removesuffix("...")
    return sent == kept or (len(kept_part) >= _SHORTEST_CUT and sent.startswith(kept_part))
