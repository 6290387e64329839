"""What a sink's replies mean for each score: done, to be tried again, or set aside."""

from collections.abc import Callable, Sequence

from scorewire.mapping.text import clean_text
from scorewire.mirror.channel import Channel, View
from scorewire.mirror.jobs import Job
from scorewire.mirror.plans import Plan, Settlement
from scorewire.mirror.rounds import Failure, Round, is_suspect
from scorewire.mirror.timings import Timings
from scorewire.workspace.cursors import AT_ONCE, REDACTED, SET_ASIDE, Queue, Retry

_LONGEST_REASON = 2000
_QUICK_TRIES = 4
"""A score that fails by itself is tried this often at once, in case the sink is only flaky."""


def settle_replies(
    channel: Channel, view: View, plan: Plan, round_: Round, queue_of: Callable[[Job], Queue]
) -> Settlement:
    """An entry for each score that was accepted, was refused, or failed by itself."""
    settlement: Settlement = dict.fromkeys(round_.accepted)
    timings = channel.timings

    def earlier(job: Job) -> Retry:
        if job.retry and job.retry.queue == queue_of(job):
            return job.retry
        return Retry(job.key, queue_of(job), AT_ONCE, view.now)

    def try_again(job: Job, message: object, due: float | None, *, suspect: bool = False) -> None:
        settlement[job] = earlier(job)._replace(
            due=due,
            attempts=_attempts(job) + 1,
            reason=storable(view, plan, [job], message),
            is_suspect=int(suspect),
        )

    for job, message in (round_.rejected | plan.transform_errors).items():
        try_again(job, message, SET_ASIDE)
    waits: dict[int, float] = {}  # one time for many scores, so that they share a call
    for job, message in round_.lacking_target.items():
        wait = waits.setdefault(_attempts(job), timings.backoff(_attempts(job) + 1))
        is_given_up = view.now - earlier(job).since >= timings.target_patience
        try_again(job, message, SET_ASIDE if is_given_up else view.now + wait)
    for failure in filter(round_.is_own_fault, round_.failures):
        message = f"it fails while others succeed: {failure.error}"
        try_again(failure.jobs[0], message, _due_again(view.now, failure, timings), suspect=True)
    view.cursor.settled += _progress(channel, plan, round_)
    return settlement


def _progress(channel: Channel, plan: Plan, round_: Round) -> int:
    """What a `drain` waits on. Nothing that can repeat for ever counts, or it would never end."""
    failed = (failure.jobs[0] for failure in round_.failures if round_.is_own_fault(failure))
    quick_tries = sum(not is_suspect(job) or _attempts(job) < _QUICK_TRIES for job in failed)
    set_aside = len(round_.rejected) + len(plan.transform_errors.keys() & plan.due)
    # A drain without a cursor waits for targets, and must not take that waiting for progress.
    left_pending = len(round_.lacking_target) if channel.is_saved else 0
    return len(round_.accepted) + set_aside + quick_tries + left_pending


def storable(view: View, plan: Plan, jobs: Sequence[Job], message: object) -> str:
    """A backend's words as they may be stored. They could quote its copy of an erased score."""
    if view.log.erasures != plan.view.log.erasures or any(job.state == "erased" for job in jobs):
        return REDACTED
    return clean_text(str(message)[:_LONGEST_REASON])


def to_confirm(
    channel: Channel, view: View, job: Job, backend_is_busy_for: float = 0
) -> Retry | None:
    """What follows an accepted call that the cursor's confirmed position will not pass."""
    if not (channel.is_saved and (view.cursor.confirms or channel.outlet.apply_delay)):
        return None  # with a delay, `verify` needs the row to tell that the call is fresh
    old = Retry(job.key, "confirm", AT_ONCE, view.now)
    if job.retry and job.retry.failed_looks:  # its hour of patience has begun already
        old = job.retry
    due = next_look(channel, view.now, old.since) + backend_is_busy_for
    return old._replace(queue="confirm", due=due, attempts=0, is_suspect=0)


def next_look(channel: Channel, now: float, since: float) -> float:
    """Each wait is as long as all before it, because a backend can be many minutes behind."""
    last = since + channel.timings.target_patience
    return max(now + channel.outlet.apply_delay, min(now + (now - since), last))


def _due_again(now: float, failure: Failure, timings: Timings) -> float:
    attempts = _attempts(failure.jobs[0]) + 1 if is_suspect(failure.jobs[0]) else 1
    if failure.timed_out:  # or a score that hangs would take most of the lane's time
        return now + failure.seconds * min(attempts, 10)
    return AT_ONCE if attempts < _QUICK_TRIES else now + timings.backoff(attempts)


def _attempts(job: Job) -> int:
    return job.retry.attempts if job.retry else 0
