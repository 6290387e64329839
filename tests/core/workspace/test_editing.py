"""What an edit keeps, what an id keeps, and what happens when a class changes."""

import pytest
from pydantic import AliasChoices, Field, create_model

from scorewire import Counts, Feedback, ScoresRejected, Verdict, scores
from tests.support.samples import SPAN, TRACE, Review, ScriptedSink, a_score, quick_mirror

ANN = {"actor": "ann", "trace_id": TRACE}


def context(workspace):
    [row] = workspace.rows_sync()
    return row["session_id"], {key: row[key] for key in row if key.startswith("source.")}


@pytest.mark.parametrize("by", ["give", "judge"])
def test_an_edit_keeps_the_source_and_session_that_it_leaves_out(workspace, by):
    def store(rating, **options):
        if by == "give":
            return workspace.give_sync(Review(rating=rating), **ANN, **options)
        verdict = Verdict(value=Review(rating=rating), evaluator="j", version="1", trace_id=TRACE)
        return workspace.judge_sync(verdict, **options)

    first = store(1, session_id="chat", source={"model": "a"})
    assert store(1) == first
    assert store(2).event.source == {"model": "a"}
    assert context(workspace) == ("chat", {"source.model": "a"})
    store(2, source={"prompt": "v2"}, session_id="other")
    assert context(workspace) == ("other", {"source.prompt": "v2"})
    store(2, source={})
    assert context(workspace) == ("other", {})


def test_feedback_that_is_given_anew_starts_without_the_old_context(workspace):
    workspace.give_sync(Review(rating=1), **ANN, session_id="chat", source={"model": "a"})
    workspace.withdraw_sync(Review, **ANN)
    workspace.give_sync(Review(rating=1), **ANN)
    assert context(workspace) == (None, {})


async def test_a_dropped_source_key_is_sent_empty_from_then_on(workspace):
    sink = ScriptedSink()
    await workspace.give(Review(rating=1), **ANN, source={"email": "ann@example.com"})
    await workspace.give(Review(rating=1), **ANN, source={})
    await workspace.give(Review(rating=2), **ANN)
    await quick_mirror(workspace, sink).drain()
    assert [score.source["email"] for score in sink.sent] == [""]
    assert ["email" in score.source for score in workspace.find_sync()] == [False]


def test_get_ignores_fields_that_the_class_has_dropped(workspace):
    part = create_model("Part", __base__=Feedback, size=int, colour=str)
    before = create_model("Changing", __base__=Feedback, up=bool, old=str, part=part)
    workspace.give_sync(before(up=True, old="x", part=part(size=1, colour="red")), **ANN)
    part = create_model("Part", __base__=Feedback, size=int)
    after = create_model("Changing", __base__=Feedback, up=bool, part=part)
    assert workspace.get_sync(after, **ANN) == after(up=True, part=part(size=1))
    assert len(workspace.give_sync(after(up=True, part=part(size=1)), **ANN).event.removed) == 1


@pytest.mark.parametrize("together", [False, True], ids=["in two calls", "in one call"])
@pytest.mark.parametrize(
    "change",
    [{"name": "stars"}, {"span_id": SPAN}, {"trace_id": None, "session_id": "s"}],
    ids=str,
)
def test_record_refuses_to_rename_or_move_an_id(workspace, change, together):
    first = [a_score(value=1)]
    if not together:
        workspace.record_sync(first)
    before = list(workspace.find_sync())
    with pytest.raises(ScoresRejected, match=r"s1: this id .*; give it another id") as raised:
        workspace.record_sync([*first * together, a_score("fine"), a_score(value=2, **change)])
    assert (list(raised.value.reasons), list(workspace.find_sync())) == (["s1"], before)


async def test_a_removed_id_is_recorded_under_a_new_one_each_time(workspace):
    sink, ids = ScriptedSink(), []
    for value in range(4):
        await workspace.record([a_score(value=-1, evaluator="j")])
        await workspace.record([a_score(value=value, evaluator="j")])
        assert await quick_mirror(workspace, sink).drain() == Counts(1, deleted=int(value > 0))
        ids += sink.held
        assert sink.values == [value]
        await workspace.remove(evaluator="j")
    assert (ids[0], len(set(ids))) == ("s1", 4)


def test_judge_takes_over_a_recorded_id_of_a_later_generation(workspace):
    verdict = Verdict(value=Review(rating=1), evaluator="j", version="1", trace_id=TRACE)
    workspace.record_sync(scores(verdict))
    workspace.remove_sync(evaluator="j")
    workspace.record_sync(scores(verdict))
    [recorded] = workspace.find_sync()
    workspace.judge_sync(verdict)
    assert [(score.id, score.revision) for score in workspace.find_sync()] == [(recorded.id, 1)]


def test_a_renamed_field_is_read_through_an_alias(workspace):
    workspace.give_sync(create_model("Renamed", old=int)(old=3), **ANN)
    after = create_model("Renamed", new=(int, Field(validation_alias=AliasChoices("new", "old"))))
    assert workspace.get_sync(after, **ANN) == after(new=3)
