"""Turning what `verify` found into pending work of the cursor."""

from collections.abc import Sequence

from scorewire.mapping.score import Score
from scorewire.mirror.channel import Channel
from scorewire.mirror.comparing import outrank
from scorewire.mirror.jobs import pages_of_jobs
from scorewire.mirror.verifying import Difference
from scorewire.workspace.cursors import AT_ONCE, Retry
from scorewire.workspace.database import Database
from scorewire.workspace.hashes import key_of
from scorewire.workspace.rows import stored_time
from scorewire.workspace.writer import writing


def queue_repairs(channel: Channel, differences: Sequence[Difference]) -> None:
    if not channel.outlet.has("delete"):
        differences = [each for each in differences if each.ours]
    outrank(channel.database, [each.theirs for each in differences if each.ours and each.theirs])
    _learn_ids(
        channel.database, [each.theirs for each in differences if each.theirs and not each.ours]
    )
    with channel.open(checked=False) as view:
        keys = [key_of(each.score_id) for each in differences]
        jobs = [job for page in pages_of_jobs(view.tables, view.log, keys) for job in page]
    with channel.open(writing=True, checked=False) as view:
        view.rows.put(
            Retry(job.key, job.delete_queue if job.is_gone else "send", AT_ONCE, view.now)
            for job in sorted(jobs, key=lambda job: job.position)
        )


def _learn_ids(database: Database, leftovers: Sequence[Score]) -> None:
    """Format 1001 kept only a digest of an id that it pruned. The backend's copy has the rest."""
    if not leftovers:
        return
    with writing(database, (), [key_of(score.id) for score in leftovers]) as writer:
        for score in leftovers:
            if (state := writer.score(key_of(score.id))) and state.id is None:
                judgement = writer.judgement(state.judgement)._replace(
                    trace_id=score.trace_id,
                    span_id=score.span_id,
                    session_id=score.session_id,
                    timestamp=stored_time(score.timestamp) if score.timestamp else None,
                )
                writer.save(judgement, [state._replace(id=score.id, name=score.name)])
