"""A score's current state, as the mirror reads it from the tables.

Jobs take two queries, so they must be read in a snapshot, which a writer on PostgreSQL lacks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic_core import from_json

from scorewire.mapping.checks import FrozenDict
from scorewire.mapping.score import Score
from scorewire.storage.dialect import Transaction
from scorewire.workspace.cursors import Queue, Retry
from scorewire.workspace.database import PAGE_BYTES, PAGE_LENGTH, PLACES, Log, chunks, marks
from scorewire.workspace.restoring import revision_lead
from scorewire.workspace.rows import (
    BY_KEY,
    GONE,
    JOIN_JUDGEMENT,
    JUDGEMENT_COLUMNS,
    SCORE_COLUMNS,
    State,
    score_from,
    shared_fields,
)

_SELECT = (
    f"SELECT {SCORE_COLUMNS}, s.judgement, s.key, s.position, s.state, s.pulled_by,"
    " s.size AS bytes FROM score_states AS s {index} WHERE s.workspace = ?"
)
_OWN_COLUMNS, _JUDGEMENT = slice(-6, None), -6
_BY_POSITION = _SELECT.format(index="INDEXED BY scores_by_position")
_BY_KEY = _SELECT.format(index=BY_KEY)


@dataclass(slots=True, eq=False)
class Job:
    """One score to deal with."""

    key: bytes
    position: int
    state: State
    pulled_by: str | None
    score: Score
    """Whole, and before any transform. A stub if it was pruned or erased."""
    is_recorded: bool
    has_earlier_value: bool
    size: int
    retry: Retry | None = None
    """Its row in `retries`, if that is about its present value."""

    @property
    def is_gone(self) -> bool:
        return self.state in GONE

    @property
    def delete_queue(self) -> Queue:
        return "erase" if self.state == "erased" else "delete"


def jobs_between(
    tables: Transaction, log: Log, after: int, until: int, limit: int
) -> tuple[list[Job], int]:
    """The first scores that last changed after one position, and the position that they reach."""
    if after >= until:
        return [], after
    rows = tables.page(
        f"{_BY_POSITION} AND s.position > ? AND s.position <= ? AND s.id IS NOT NULL"
        " ORDER BY s.position LIMIT ?",
        log.workspace,
        after,
        until,
        limit,
        max_bytes=PAGE_BYTES,
    )
    jobs = _jobs(tables, log, rows)
    is_cut_short = len(rows) == limit or sum([row[-1] for row in rows]) >= PAGE_BYTES
    return jobs, jobs[-1].position if is_cut_short else until


def pages_of_jobs(tables: Transaction, log: Log, keys: Sequence[bytes]) -> Iterator[list[Job]]:
    """The scores with these keys, in pages that fit in memory."""
    for some in chunks(keys, PAGE_LENGTH):
        while some:
            sql = f"{_BY_KEY} AND s.key IN ({marks(some)})"
            rows = tables.page(sql, log.workspace, *some, max_bytes=PAGE_BYTES)
            yield (jobs := _jobs(tables, log, rows))
            if sum([row[-1] for row in rows]) < PAGE_BYTES:
                break
            some = list(set(some) - {job.key for job in jobs})


def jobs_for(
    tables: Transaction, log: Log, retries: Sequence[Retry]
) -> tuple[list[Job], list[Retry]]:
    """Jobs for as many of these retries as fit in memory, and the retries that have no score."""
    by_key, jobs, size = {retry.key: retry for retry in retries}, [], 0
    for page in pages_of_jobs(tables, log, list(by_key)):
        for job in page:
            job.retry = by_key.pop(job.key)
            size += job.size
        jobs += page
        if size > PAGE_BYTES:
            by_key.clear()
            break
    order = {retry.key: number for number, retry in enumerate(retries)}
    return sorted(jobs, key=lambda job: order[job.key]), list(by_key.values())


def changed_among(tables: Transaction, log: Log, jobs: Sequence[Job]) -> list[Job]:
    """Those that were edited or removed since they were read."""
    sql = f"SELECT key, position FROM score_states {BY_KEY} WHERE workspace = ? AND key IN ({{}})"
    keys = chunks([job.key for job in jobs])
    found = tables.queries(*[(sql.format(marks(some)), [log.workspace, *some]) for some in keys])
    positions = {key: position for rows in found for key, position in rows}
    return [job for job in jobs if positions.get(job.key, job.position) != job.position]


def changed_between(
    tables: Transaction, log: Log, after: int, until: int
) -> list[tuple[bytes, datetime | None]]:
    """The key and time of each score whose last change there was an edit or a removal."""
    found = tables.query(
        "SELECT s.key, j.timestamp FROM score_states AS s INDEXED BY scores_by_position"
        f" {JOIN_JUDGEMENT} AND s.workspace = ? AND s.position > ? AND s.position <= ?"
        " AND s.revision > 0",
        log.workspace,
        after,
        until,
    )
    return [(key, time and datetime.fromisoformat(time)) for key, time in found]


def _jobs(tables: Transaction, log: Log, rows: list[Any]) -> list[Job]:
    judgements = _judgements(tables, log, sorted({row[_JUDGEMENT] for row in rows}))
    jobs, last = [], None
    for row in rows:
        judgement, key, position, state, pulled_by, size = row[_OWN_COLUMNS]
        if judgement != last:
            last, dropped_keys, *columns = judgements[judgement]
            shared, is_recorded = shared_fields(log.workspace, columns), columns[0] == "recorded"
        score = score_from(shared, row)
        was_changed = score.revision > 0
        jobs.append(Job(key, position, state, pulled_by, score, is_recorded, was_changed, size))
        if dropped_keys != "[]" and state == "live":  # a backend may merge an edit's metadata
            emptied = dict.fromkeys(from_json(dropped_keys), "")
            vars(score)["source"] = FrozenDict(emptied, **score.source)
        if log.restores:
            first_given = score.timestamp.timestamp() if score.timestamp else 0
            is_edited = was_changed or judgement // PLACES != position // PLACES
            vars(score)["revision"] += revision_lead(log, first_given, is_edited=is_edited)
    return jobs


def _judgements(tables: Transaction, log: Log, numbers: list[int]) -> dict[int, Any]:
    """By number. A join would be slower, since it repeats a judgement for each of its scores."""
    sql = (
        f"SELECT j.number, j.dropped_keys, {JUDGEMENT_COLUMNS} FROM judgements AS j"
        " WHERE j.workspace = ? AND j.number IN ({})"
    )
    queries = [(sql.format(marks(some)), [log.workspace, *some]) for some in chunks(numbers)]
    return {row[0]: row for rows in tables.queries(*queries) for row in rows}
