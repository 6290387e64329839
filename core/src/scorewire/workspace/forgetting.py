"""Taking judgements' text out of the tables, which erasing and pruning both do."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from pydantic_core import from_json, to_json

from scorewire.workspace.database import PAGE_BYTES, chunks, marks
from scorewire.workspace.hashes import UNREADABLE, key_of
from scorewire.workspace.rows import Judgement, ScoreState, scores_by
from scorewire.workspace.writer import Writer


def scores_of_each(writer: Writer, numbers: Sequence[int]) -> dict[int, list[ScoreState]]:
    """By judgement, all of its rows in `score_states`."""
    writer.flush()
    scores = defaultdict(list)
    for rows in writer.transaction.queries(
        *[scores_by("judgement", writer.workspace, some) for some in chunks(numbers)]
    ):
        for state in sorted(map(ScoreState._make, rows), key=lambda state: state.position):
            scores[state.judgement].append(state)
    return scores


def without_text(judgement: Judgement) -> Judgement:
    """It keeps the hashes by which a filter finds it, and what a delete or an edit needs."""
    dropped = sorted({*from_json(judgement.source), *from_json(judgement.dropped_keys)})
    return judgement._replace(
        has_events=0,
        actor=None,
        subject=None,
        updated_at=None,
        source="{}",
        dropped_keys=to_json(dropped).decode(),
    )


def take_events(writer: Writer, judgements: Sequence[Judgement]) -> list[tuple[int, int]]:
    """The number and seq of each of the judgements' events, which `versions` then forgets."""
    earlier = take_earlier_events(writer, [judgement.number for judgement in judgements])
    return earlier + [(each.number, each.seq) for each in judgements if each.has_events]


def count_earlier_events(writer: Writer, numbers: Sequence[int]) -> int:
    sql = f"SELECT count(*) FROM versions WHERE workspace = ? AND judgement IN ({marks(numbers)})"
    return int(writer.transaction.query(sql, writer.workspace, *numbers)[0][0])


def take_earlier_events(writer: Writer, numbers: Sequence[int]) -> list[tuple[int, int]]:
    writer.flush()
    theirs = f"FROM versions WHERE workspace = ? AND judgement IN ({marks(numbers)})"
    earlier = writer.transaction.query(
        f"SELECT judgement, seq {theirs}", writer.workspace, *numbers
    )
    writer.transaction.execute(f"DELETE {theirs}", writer.workspace, *numbers)
    return earlier


def strike(
    writer: Writer, events: Iterable[tuple[int, int]], scores: Mapping[int, list[ScoreState]]
) -> list[int]:
    """Take each judgement out of its event. Returns the seqs of those that now hold nothing.

    An event of recorded scores keeps the others. Any other becomes an `erased` event.
    """
    keys: dict[int, set[bytes]] = defaultdict(set)
    for number, seq in events:
        keys[seq].update(state.key for state in scores.get(number, ()))
    seqs, emptied = sorted(keys), []
    while seqs:
        some = seqs[:500]
        found = writer.transaction.page(
            "SELECT seq, time, envelope, length(envelope) AS bytes FROM events"
            f" WHERE workspace = ? AND seq IN ({marks(some)}) ORDER BY seq",
            writer.workspace,
            *some,
            max_bytes=PAGE_BYTES,
        )
        for seq, time, text, _ in found:
            envelope = _without(keys[seq], seq, time, text)
            if (kind := envelope["event"]["type"]) == "erased":
                emptied.append(seq)
            writer.transaction.execute(
                "UPDATE events SET type = ?, envelope = ? WHERE workspace = ? AND seq = ?",
                kind,
                to_json(envelope).decode(),
                writer.workspace,
                seq,
            )
        seqs = seqs[some.index(found[-1][0]) + 1 if found else len(some) :]
    return emptied


def strike_unreadable(writer: Writer) -> None:
    """Nothing says whose text a damaged event holds, so every erase takes them all."""
    table = "events INDEXED BY events_by_name"
    damaged = f"WHERE workspace = ? AND name_hash = {UNREADABLE}"
    seqs = writer.transaction.numbers(f"SELECT seq FROM {table} {damaged}", writer.workspace)
    blank = f"UPDATE {table} SET name_hash = NULL, envelope = '' {damaged}"
    writer.transaction.execute(blank, writer.workspace)
    strike(writer, [(0, seq) for seq in seqs], {})


def _without(keys: Set[bytes], seq: int, time: float, text: str) -> dict[str, Any]:
    try:
        envelope: dict[str, Any] = from_json(text)
        event = envelope["event"]
        if event["type"] == "scores_recorded":
            event["scores"] = [each for each in event["scores"] if key_of(each["id"]) not in keys]
            if event["scores"]:
                return envelope
    except (ValueError, LookupError, TypeError):  # a damaged event may hold the text all the same
        envelope, event = {"seq": seq, "id": uuid4(), "ts": datetime.fromtimestamp(time, UTC)}, {}
    left = {"replaces": event.get("replaces"), "removed": event.get("removed", [])}
    return envelope | {"actor": None, "event": {"type": "erased", **left}}
