"""Transforms change or keep back what a sink gets."""

import re
import time
from typing import Annotated

import pytest

from scorewire import (
    Counts,
    Explains,
    Feedback,
    FeedbackMirror,
    InvalidValue,
    TargetsMissing,
    pseudonyms,
    without_text,
)
from tests.support.samples import (
    QUICK,
    TRACE,
    Review,
    ScriptedSink,
    a_score,
    many_scores,
    raising,
)

ALICE = {"actor": "alice", "trace_id": TRACE}


class Explained(Feedback):
    rating: int
    why: Annotated[str, Explains("rating")]
    comment: str


def through(transform, workspace, sink):
    return FeedbackMirror(workspace, sink, cursor="test", timings=QUICK, transform=transform)


ADDRESS = re.compile(r"(?<!\S)\S+@\S+\.com")  # anchored, or a long word takes quadratic time


def without_addresses(score):
    texts = {"value": score.value, "explanation": score.explanation}
    hidden = {k: ADDRESS.sub("*", v) for k, v in texts.items() if isinstance(v, str)}
    return score.model_copy(update=hidden)


async def test_it_sees_whole_texts_on_every_path_and_they_are_cut_after(workspace):
    def ending_at(limit):
        return "x" * (limit - 10) + " zoe@example.com " + "y" * 100

    given = await workspace.give(
        Explained(rating=1, why=ending_at(10_000), comment=ending_at(500)), **ALICE
    )
    seen = []
    sink = ScriptedSink(seen.extend, seen.append)
    mirror = through(without_addresses, workspace, sink)
    await mirror.mirror(given)
    missing = TargetsMissing({score.id: "not yet" for score in given.event.scores})
    sink.before_record = lambda scores: (
        seen.extend(scores) or (len(seen) < 5 and raising(missing)(scores))
    )
    while (await mirror.drain()).pending:
        pass
    await mirror.drain(after_seq=0)
    await workspace.withdraw(Explained, **ALICE)
    await mirror.drain()
    assert len(seen) == 10
    assert {len(score.explanation or score.value) for score in seen} == {10_000, 500}
    assert [score for score in seen if "zoe" in score.model_dump_json()] == []


async def test_recorded_text_is_no_shorter_for_a_transform(workspace):
    await workspace.record([a_score(value="x" * 900, data_type="TEXT")])
    await through(lambda score: score, workspace, sink := ScriptedSink()).drain()
    assert sink.values == ["x" * 900]


@pytest.mark.parametrize(
    ("transform", "reason"),
    [
        (lambda s: int(s.value), "raised ValueError"),
        (lambda s: s.model_copy(update={"id": "other"}), "changed the score's id"),
        (lambda s: s.model_copy(update={"trace_id": "other"}), "changed the score's trace_id"),
        (lambda s: s.model_copy(update={"source": {"a": 1}}), "not valid: source.a"),
        (lambda s: s.value, "returned a str"),
    ],
)
async def test_a_faulty_transform_neither_leaks_nor_loses(workspace, caplog, transform, reason):
    sink = ScriptedSink()
    await workspace.record([a_score(value="private", data_type="TEXT", evaluator="judge")])
    faulty = through(transform, workspace, sink)
    assert await faulty.drain() == await faulty.retry() == Counts(set_aside=1)
    assert reason in (await faulty.set_aside())[0].reason
    with pytest.raises(InvalidValue, match=reason):
        await faulty.mirror((await workspace.read())[0])
    assert (sink.sent, "private" in caplog.text) == ([], False)
    await (mended := through(None, workspace, sink)).rebind()
    assert await mended.retry() == Counts(delivered=1)
    await workspace.remove(evaluator="judge")
    assert await faulty.drain() == Counts(deleted=1)
    assert sink.deletes[0].value == 0


async def test_an_edit_that_is_kept_back_takes_the_old_value_out(workspace):
    sink = ScriptedSink()
    mirror = through(lambda score: score if score.value > 2 else None, workspace, sink)
    for rating, held in ((1, []), (4, [4]), (2, []), (5, [5])):
        await workspace.give(Review(rating=rating), **ALICE)
        assert (await mirror.drain()).pending == 0
        assert sink.values == held
    assert [score.value for score in sink.deletes] == [0]


async def test_the_built_in_transforms(workspace):
    await workspace.give(Explained(rating=1, why="why", comment="comment"), **ALICE)
    await through(without_text, workspace, sink := ScriptedSink()).drain()
    [score] = sink.sent
    assert (score.value, score.explanation) == (1, None)
    one, same, other = (pseudonyms(secret)(score).source["actor"] for secret in ("a", b"a", "b"))
    assert ("alice" not in one, one == same, one == other) == (True, True, False)
    with pytest.raises(InvalidValue, match="needs a secret"):
        pseudonyms("")


async def test_the_command_takes_its_secret_from_the_environment(workspace, command):
    await workspace.give(Review(rating=1), **ALICE)
    once, sink = ("mirror", "test", "--once", "--transform", "scorewire:pseudonyms"), ScriptedSink()
    assert "set SCOREWIRE_PSEUDONYM_SECRET" in command(*once, sink=sink, status=2)
    command(*once, sink=sink, env={"SCOREWIRE_PSEUDONYM_SECRET": "s3cret"})
    expected = pseudonyms("s3cret")(a_score(source={"actor": "alice"}))
    assert sink.sent[0].source["actor"] == expected.source["actor"]


async def test_a_slow_one_does_not_keep_the_sink_waiting_for_a_whole_round(workspace):
    def slow_at_first(score):
        time.sleep(1.05 if score.id == scores[0].id else 0)
        return score

    await workspace.record(scores := many_scores(6))
    sink = ScriptedSink()
    assert await through(slow_at_first, workspace, sink).drain() == Counts(delivered=6)
    ids = [score.id for score in scores]
    assert [[score.id for score in batch] for batch in sink.batches] == [ids[:4], ids[4:]]


async def test_what_is_erased_while_it_runs_is_not_sent(workspace):
    def erasing_meanwhile(score):
        if score.id == "kept":
            workspace.erase_sync(actor="zoe")
        return score

    zoes = [a_score(name, source={"actor": "zoe"}) for name in ("before", "after")]
    await workspace.record([zoes[0], a_score("kept"), zoes[1]])
    sink = ScriptedSink()
    await through(erasing_meanwhile, workspace, sink).drain()
    assert [score.id for score in sink.sent] == ["kept"]
