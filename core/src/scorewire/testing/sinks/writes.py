"""The rules for recording and editing ordinary scores."""

import math
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

from scorewire.mapping.score import Score, ScoreDataType, ScoreValue
from scorewire.mapping.text import MAX_EXPLANATION
from scorewire.testing.rules import brief, require, rule
from scorewire.testing.sinks.blocking import BULK, require_free_loop
from scorewire.testing.sinks.trial import Trial, edited, this_second
from scorewire.toolkit.sinks import flush

ONE_PER_NAME = (
    "The backend seems to keep one value per target and name. Give each score a key of its own "
    "there: put its id in an identifier field or, if there is none, add a digest of its id to the "
    "name, and take that off again when reading"
)
_LARGE_BATCH = 1100  # more than the largest usual page, which is 1,000
_MOST_CALLS = 250
_SAMPLES: dict[ScoreDataType, tuple[ScoreValue, ...]] = {
    "NUMERIC": (4.0, 0.0, -2.5),
    "BOOLEAN": (True, False),
    "CATEGORICAL": ("helpful", "1"),
    "TEXT": ("It answered the question.",),
}
_EDITS: dict[ScoreDataType, tuple[ScoreValue, ScoreValue]] = {
    "NUMERIC": (3.0, 0.0),
    "BOOLEAN": (True, False),
    "CATEGORICAL": ("Helpful", "helpful"),
    "TEXT": ("It answered the question, at last.", "It answered"),
}
_UNICODE = 'Größe 品質 😀 "quoted" \\ \'; --\nsecond line'
_PLAIN_PARTS = ("name", "value", "data_type", "trace_id", "span_id")


async def limits(trial: Trial) -> None:
    for name in ("max_batch", "concurrency"):
        with rule(f"{name} must be a whole number, 1 or more"):
            limit = getattr(trial.sink, name, None)
            require(limit is None or (type(limit) is int and limit >= 1), f"it is {brief(limit)}")
    for name in ("delete_delay", "seconds_per_delete", "seconds_per_fetch"):
        with rule(f"{name} must be a number of seconds, 0 or more"):
            require(0 <= float(getattr(trial.sink, name, None) or 0) < math.inf, "it is not")


async def empty_batch(trial: Trial) -> None:
    with rule("record() must be async, and take an empty batch"):
        await trial.sink.record([])
    with rule("flush() must be async, and work when nothing is queued"):
        await flush(trial.sink)


async def neighbours(trial: Trial) -> None:
    with rule("when record() and flush() have returned, the backend must hold every score"):
        await trial.round_trip([trial.score(name=f"check.{name}") for name in "ab"], "name")
    with rule("a later call must leave earlier scores as they are"):
        await trial.round_trip([trial.score(name="check.c")])
        await trial.compare_all()
    for kind, target in trial.targets.items():
        with rule(f"scores of one name on one {kind} must all be kept"):
            # One rater has several scores of a name when each was given with its own key.
            scores = [trial.score(source={"actor": who}, **target) for who in ("ann", "bob", "bob")]
            for score in scores:
                await trial.send([score])
            held = await trial.held()
            kept = sum(score.id in held for score in scores)
            require(kept in (0, 3), f"only {kept} of 3 were, so raters collide. {ONE_PER_NAME}")
            trial.compare_with(held, scores)


async def values(trial: Trial) -> None:
    with rule("record() and flush() must leave the event loop free"):
        await require_free_loop(lambda: trial.send([trial.score()]))
    for data_type in filter(trial.keeps, _SAMPLES):
        with rule(f"a {data_type} score must keep its value and data type"):
            scores = [trial.score(value=v, data_type=data_type) for v in _SAMPLES[data_type]]
            await trial.round_trip(scores, "data_type", "value")
    with rule("text must keep every Unicode character"):
        kinds = filter(trial.keeps, ("CATEGORICAL", "TEXT"))
        scores = [trial.score(value=_UNICODE, data_type=kind) for kind in kinds]
        scores.append(trial.score(name="check.qualité_品質", source={"note": _UNICODE}))
        await trial.round_trip(scores, "name", "value", "metadata")


async def targets(trial: Trial) -> None:
    for kind in ("trace", "span"):
        with rule(f"a score must stay on its {kind}"):
            await trial.round_trip([trial.score(**trial.targets[kind])], "trace_id", "span_id")
    if session := trial.targets.get("session"):
        with rule("a score without a trace must stay on its session"):
            await trial.round_trip([trial.score(**session)], "session_id", "trace_id")
        with rule("a score with a session as well must stay on its trace and span"):
            both = [
                trial.score(session_id=session["session_id"], **trial.targets[kind])
                for kind in ("trace", "span")
            ]
            await trial.round_trip(both, "trace_id", "span_id")


async def time_and_metadata(trial: Trial) -> None:
    with rule("a score must keep its timestamp"):
        zone = timezone(timedelta(hours=5, minutes=30))
        earlier = (datetime.now(zone) - timedelta(days=3)).replace(microsecond=250_000)
        await trial.round_trip([trial.score(timestamp=earlier)], "timestamp")
    with rule("a score must keep its metadata"):
        scores = [
            trial.score(evaluator="judge", version="v2", confidence=0.75, source={"a": "b"}),
            trial.score(evaluator="judge", confidence=0),
            trial.score(source={"actor": "ann@example.com"}),
        ]
        await trial.round_trip(scores, "metadata")


async def replacement(trial: Trial) -> None:
    with rule("recording a score again must leave one score"):
        first = trial.score(value=2, timestamp=datetime.now(UTC))
        await trial.round_trip([first])
        await trial.round_trip([first])
    with rule("a later value of an id must replace the earlier one"):
        await trial.round_trip([edited(first, value=5)], "value")
        untimed = trial.score(value=5)
        await trial.round_trip([untimed])
        await trial.round_trip([edited(untimed, value=1, revision=0)], "value")
    with rule("an edit must leave the event loop free"):
        await require_free_loop(lambda: trial.send([edited(trial.expected[first.id])]))
    with rule("within one call, the last value of an id must win"):
        first = trial.score(value=2)
        await trial.round_trip([first, edited(first, value=3, revision=0)], "value")


async def mixed_batch(trial: Trial) -> None:
    with rule("each score of a mixed batch must keep its own name, target, time and metadata"):
        scores = [
            trial.score(
                name=f"check.mixed_{number}",
                value=number,
                timestamp=this_second() - timedelta(hours=number),
                source={f"key_{number}": "text"},
                **target,
            )
            for number, target in enumerate([*trial.targets.values()] * 2)
        ]
        await trial.round_trip(scores, *_PLAIN_PARTS, "timestamp", "metadata")


async def edits(trial: Trial) -> None:
    with rule("a score must be stored even if its earlier revisions never came"):
        await trial.round_trip([trial.score(revision=3, timestamp=this_second())], "value")
    for kind, target in trial.targets.items():
        # Revisions 9 and 10 sort the other way as text.
        fields: dict[str, Any] = {**target, "timestamp": this_second(), "revision": 9}
        firsts = [
            trial.score(data_type=data_type, value=_EDITS[data_type][0], **fields)
            for data_type in filter(trial.keeps, _EDITS)
        ]
        parts = (*_PLAIN_PARTS, "session_id") if kind == "session" else _PLAIN_PARTS
        with rule(f"an edit on a {kind} must replace the value, be it with 0 or False"):
            await trial.round_trip(firsts, "value")
            changed = [edited(score, value=_EDITS[score.data_type][1]) for score in firsts]
            await trial.round_trip([*changed, trial.score(**target)], *parts)
        with rule(f"an edit on a {kind} back to an earlier value must replace the later one"):
            await trial.round_trip([edited(score, revision=11) for score in firsts], "value")
    with rule("an edit must leave the score its metadata"):
        first = trial.score(evaluator="judge", version="v2", source={"a": "b"})
        await trial.round_trip([first])
        await trial.round_trip([edited(first, value=2)], "value", "metadata")


async def explanations(trial: Trial) -> None:
    first = trial.score(explanation="It cites its source.", timestamp=this_second())
    with rule("a score with an explanation must keep its value"):
        await trial.round_trip([first], "value", "data_type")
        if (await trial.held())[first.id][0].explanation is None:
            trial.cannot_keep.add("explanation")
    if not trial.keeps("explanation"):
        return
    with rule("each score must keep its own explanation"):
        others = [
            trial.score(data_type=kind, value=_SAMPLES[kind][0], explanation=f"{kind} {_UNICODE}")
            for kind in filter(trial.keeps, _SAMPLES)
            if kind != "TEXT"  # its value may be in the backend's one place for text
        ]
        await trial.round_trip([*others, trial.score()], "value", "data_type", "explanation")
    with rule("an edit of the explanation alone must replace it"):
        await trial.round_trip([edited(first, explanation="It cites two.")], "value", "explanation")
    with rule("an edit without an explanation must clear the earlier one"):
        cleared = edited(first, explanation=None, revision=2)
        await trial.round_trip([cleared], "value", "explanation")
    with rule("a long explanation may be cut, but must not cost the score"):
        long = trial.score(explanation=("Größe 😀 " * MAX_EXPLANATION)[:MAX_EXPLANATION])
        trial.odd.add(long.id)
        await trial.round_trip([long], "value")
        kept = (await trial.held())[long.id][0].explanation
        require(kept and kept.startswith("Größe 😀"), f"it came back as {brief(kept)}")


async def large_batch(trial: Trial) -> list[Score]:
    """Returns those of its scores that it left as they were."""
    size = _LARGE_BATCH
    if trial.max_batch and not trial.can_list:  # only a listing needs that many
        size = min(size, _MOST_CALLS * trial.max_batch)
    moment = this_second()  # one time for all, so that paging by time alone goes wrong
    scores: list[Score] = []

    async def send() -> None:
        scores.extend(trial.score(value=n, timestamp=moment) for n in range(size))
        await trial.in_parallel(trial.send, trial.batches(scores[-size:]))

    with rule(f"a batch of {size:,} scores must arrive whole, and leave the event loop free"):
        await require_free_loop(send, waiting=BULK, computing=BULK)
    with rule(
        f"a batch of {size:,} scores must arrive whole, with max_batch within the API's limit"
    ):
        await trial.compare(scores, "value")
    # Whichever way a backend lists them, one end is far from its first page.
    with rule("an edit must find its score among many"):
        await trial.round_trip([edited(s, value=-1) for s in (scores[0], scores[-1])], "value")
    if hasattr(trial.sink, "delete"):
        with rule("delete() must find its score among many"):
            await trial.in_parallel(trial.delete, (scores[1], scores[-2]))
            await trial.compare_all()
    return scores[2:-2]
