"""The contract of a score sink: the order of its rules, from the plainest to the subtlest."""

import warnings
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass
from uuid import uuid4

from scorewire.errors import InvalidValue
from scorewire.mapping.score import DATA_TYPES, Score
from scorewire.ports import ScoreSink
from scorewire.testing.rules import rule
from scorewire.testing.sinks import (
    deletes,
    destinations,
    fetches,
    oddities,
    outages,
    reads,
    sharing,
    writes,
)
from scorewire.testing.sinks.trial import Trial

_OPTIONAL_PARTS = ("trace_id", "span_id", "session_id", "timestamp", "metadata", "explanation")
_NO_OUTAGES = "outages were not checked (pass failing=), so the sink may lose scores in one"


@dataclass(frozen=True, repr=False)
class CheckResult:
    """A check that passed. `unchecked` says what it had no means to try."""

    unchecked: tuple[str, ...]

    def __repr__(self) -> str:
        but = ", but " + "; ".join(self.unchecked) if self.unchecked else ""
        return f"The sink keeps the contract{but}."


async def check_score_sink(
    sink: ScoreSink,
    recorded: Callable[[], Awaitable[Iterable[Score]]],
    *,
    failing: outages.Failing | None = None,
    open_sink: Callable[[], ScoreSink] | None = None,
    open_elsewhere: Callable[[], ScoreSink] | None = None,
    secrets: Collection[str] = (),
    cannot_keep: Collection[str] = (),
    trace_id: str | None = None,
    span_id: str | None = None,
    session_id: str | None = None,
) -> CheckResult:
    """Raise `ContractViolation`, stating the rule, unless the sink keeps them all.

    `await recorded()` returns the scores that the backend holds; others than the check's own are
    ignored. If writes land late, it waits for them, and the check may cancel that wait.
    `failing(status)` is a context manager, plain or async, within which the backend answers 401,
    429 or 503; without it the check warns that outages were not checked.

    `open_sink()` returns a new sink on the same backend, as after a restart, and
    `open_elsewhere()` one whose `destination` must differ. The check closes both. None of the
    `secrets` may show in the sink's destination, its repr or the errors of an outage.

    `cannot_keep` names what the backend has no place for: `trace_id`, `span_id`, `session_id`,
    `timestamp`, `metadata`, `explanation`, or a data type other than NUMERIC. Give the three ids
    if the backend takes scores only for targets that exist.
    """
    allowed = (*_OPTIONAL_PARTS, *DATA_TYPES[1:])
    if unknown := [name for name in cannot_keep if name not in allowed]:
        raise InvalidValue(f"cannot_keep takes a list of {', '.join(allowed)}, not {unknown[0]!r}")
    if isinstance(secrets, str) or not all(secrets):
        raise InvalidValue("secrets takes a list of keys, none of them empty")
    trial = Trial(
        sink,
        recorded,
        cannot_keep,
        secrets,
        trace_id or uuid4().hex,
        span_id or uuid4().hex[:16],
        session_id or f"session-{uuid4()}",
    )
    await writes.limits(trial)
    await destinations.first_answer(trial, open_sink, open_elsewhere)
    await _ordinary_scores(trial)
    await reads.first_page(trial)
    await _odd_scores(trial)
    await sharing.calls_in_flight(trial)
    if hasattr(sink, "fetch"):
        await fetches.everything(trial)
    if failing:
        await outages.every_status(trial, failing, open_sink)
    many = await writes.large_batch(trial)
    await _earlier_scores(trial)
    if hasattr(sink, "fetch"):
        await fetches.among_many(trial, many)
    if trial.can_list:
        await reads.everything(trial)
        await reads.since(trial)
    if open_sink:
        await sharing.second_sink(trial, open_sink)
    if failing and trial.can_list:
        await outages.between_pages(trial, failing)
    await destinations.unchanged(trial)

    unchecked = []
    if not failing:
        unchecked.append(_NO_OUTAGES)
        warnings.warn(f"{type(sink).__name__}: {_NO_OUTAGES}", stacklevel=2)
    if not open_sink:
        unchecked.append("a restart was not checked (pass open_sink=)")
    if trial.destination and not open_elsewhere:
        unchecked.append("another destination was not checked (pass open_elsewhere=)")
    return CheckResult(tuple(unchecked))


async def _ordinary_scores(trial: Trial) -> None:
    await writes.empty_batch(trial)
    await writes.neighbours(trial)
    await writes.values(trial)
    await writes.targets(trial)
    await writes.time_and_metadata(trial)
    await writes.replacement(trial)
    await _earlier_scores(trial)
    await writes.mixed_batch(trial)
    await writes.edits(trial)
    await writes.explanations(trial)
    if hasattr(trial.sink, "delete"):
        await deletes.one_score(trial)
        await deletes.stubs(trial)
        await deletes.after_a_late_write(trial)
        await deletes.return_of_an_id(trial)


async def _odd_scores(trial: Trial) -> None:
    await oddities.ids(trial)
    await oddities.targets(trial)
    await oddities.values(trial)
    await oddities.other_parts(trial)
    await reads.lookback(trial)
    reads.as_stored(trial)


async def _earlier_scores(trial: Trial) -> None:
    with rule("later calls must leave earlier scores as they are"):
        await trial.compare_all()
