"""The contract of a score sink: the order of its rules, from the plainest to the subtlest."""

from collections.abc import Awaitable, Callable, Collection, Iterable
from uuid import uuid4

from scorewire.errors import InvalidValue
from scorewire.mapping.score import DATA_TYPES, Score
from scorewire.ports import ScoreSink
from scorewire.testing.rules import rule
from scorewire.testing.sinks import deletes, oddities, reads, sharing, writes
from scorewire.testing.sinks.trial import Trial

_OPTIONAL_PARTS = ("trace_id", "span_id", "session_id", "timestamp", "metadata", "explanation")


async def check_score_sink(
    sink: ScoreSink,
    recorded: Callable[[], Awaitable[Iterable[Score]]],
    *,
    cannot_keep: Collection[str] = (),
    trace_id: str | None = None,
    span_id: str | None = None,
    session_id: str | None = None,
    open_sink: Callable[[], ScoreSink] | None = None,
) -> None:
    """Raise `ContractViolation`, stating the rule, unless the sink keeps them all.

    `await recorded()` returns the scores that the backend holds; others than the check's own are
    ignored. `cannot_keep` names what the backend has no place for: `trace_id`, `span_id`,
    `session_id`, `timestamp`, `metadata`, `explanation`, or a data type other than NUMERIC. Give
    the three ids if the backend takes scores only for targets that exist. `open_sink()` returns a
    new sink on the same backend, as after a restart; the check closes it.
    """
    allowed = (*_OPTIONAL_PARTS, *DATA_TYPES[1:])
    if unknown := [name for name in cannot_keep if name not in allowed]:
        raise InvalidValue(f"cannot_keep takes a list of {', '.join(allowed)}, not {unknown[0]!r}")
    trial = Trial(
        sink,
        recorded,
        cannot_keep,
        trace_id or uuid4().hex,
        span_id or uuid4().hex[:16],
        session_id or f"session-{uuid4()}",
    )
    can_delete = hasattr(sink, "delete")
    await writes.limits(trial)
    await writes.empty_batch(trial)
    await writes.values(trial)
    await writes.targets(trial)
    await writes.time_and_metadata(trial)
    await writes.replacement(trial)
    await _earlier_scores(trial)
    await writes.mixed_batch(trial)
    await writes.edits(trial)
    await writes.explanations(trial)
    if can_delete:
        await deletes.one_score(trial)
        await deletes.stubs(trial)
        await deletes.return_of_an_id(trial)
    await oddities.ids(trial)
    await oddities.targets(trial)
    await oddities.values(trial)
    await oddities.other_parts(trial)
    await sharing.calls_in_flight(trial)
    await writes.large_batch(trial)
    await _earlier_scores(trial)
    if await _can_list(sink):
        await reads.everything(trial)
        await reads.since(trial)
    if open_sink:
        await sharing.second_sink(trial, open_sink)


async def _can_list(sink: object) -> bool:
    """An older server may lack the list that its sink reads. Other errors break a rule later."""
    if not hasattr(sink, "read_scores"):
        return False
    try:
        async for _ in sink.read_scores(since=None):
            break
    except Exception as error:
        return not isinstance(error, NotImplementedError)
    return True


async def _earlier_scores(trial: Trial) -> None:
    with rule("later calls must leave earlier scores as they are"):
        await trial.compare_all()
