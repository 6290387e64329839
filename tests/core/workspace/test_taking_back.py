"""`remove` and `erase`."""

import asyncio
import json
import random
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime
from hashlib import sha256

import pytest
from pydantic import create_model

from scorewire import (
    Counts,
    InvalidValue,
    ScoresRejected,
    SinkUnavailable,
    StorageError,
    Verdict,
    open_workspace,
    scores,
)
from tests.support.backends import Gate
from tests.support.commands import COMMAND, scorewire, scorewire_json, scorewire_process
from tests.support.databases import found_in
from tests.support.samples import (
    TRACE,
    Review,
    ScriptedSink,
    a_score,
    give_reviews,
    quick_mirror,
)
from tests.support.waiting import caught_up, eventually, following

ZOE = {"actor": "zoe@example.com", "trace_id": TRACE, "key": "her-key"}
HERS = ("zoe@example.com", "her-key", "her-page", "first words", "later words", "withdrawn words")


async def give_hers(workspace):
    """Four of her scores are then current."""
    for reason in ("first words", "later words"):
        await workspace.give(Review(rating=1, reason=reason), **ZOE, source={"page": "her-page"})
    elsewhere = ZOE | {"trace_id": "another"}
    await workspace.give(Review(rating=1, reason="withdrawn words"), **elsewhere)
    await workspace.withdraw(Review, **elsewhere)
    await workspace.give(Review(rating=2), **elsewhere)
    hers = a_score("pulled", source={"actor": ZOE["actor"]}, explanation="later words")
    await workspace.record([a_score("before"), hers, a_score("after")])


def quoting(error):
    def hook(scores):
        texts = {s.id: f"bad: {s.value} by {s.source}" for s in scores if s.data_type == "TEXT"}
        if texts:
            raise error(texts if error is ScoresRejected else str(texts))

    return hook


@pytest.mark.parametrize("method", ["remove", "erase"])
async def test_what_is_taken_back_is_deleted_and_never_revived(
    workspace, database, tmp_path, method
):
    sink = ScriptedSink()
    await give_hers(workspace)
    others = {"before", "after", *await give_reviews(workspace, 2)}
    mirror = quick_mirror(workspace, sink)
    await mirror.drain()
    assert await getattr(workspace, method)(actor=ZOE["actor"]) == 4
    assert getattr(workspace, f"{method}_sync")(actor=ZOE["actor"]) == 0
    assert await mirror.drain() == Counts(deleted=4)
    await mirror.drain(after_seq=0)
    await mirror.retry()
    await quick_mirror(workspace, sink, "new").drain()
    scorewire("copy", database, tmp_path / "copy.db")
    with open_workspace(tmp_path / "copy.db") as copy:
        await quick_mirror(copy, sink, "third").drain()
    assert set(sink.held) == {score.id for score in workspace.find_sync()} == others
    anew = await workspace.give(Review(rating=3), **ZOE)
    assert anew.event.scores[0].id not in {score.id for score in sink.deletes}


@pytest.mark.parametrize("method", ["remove", "erase"])
@pytest.mark.parametrize(
    "where",
    [{}, {"actor": None}, {"actor": ""}, {"actor": " "}, {"evaluator": "j", "version": None}],
    ids=str,
)
async def test_a_missing_filter_never_means_everyone(workspace, method, where):
    await give_reviews(workspace, 1)
    with pytest.raises(InvalidValue, match="filter"):
        await getattr(workspace, method)(**where)
    assert await workspace.head_seq() == 1


async def test_a_bad_judges_scores_go_and_its_other_version_stays(workspace):
    for version in "12":
        verdict = Verdict(value=Review(rating=1, reason="r"), evaluator="judge", version=version)
        await workspace.judge(verdict, trace_id=TRACE)
        await workspace.record([a_score(version, evaluator="judge", version=version)])
    assert await workspace.remove(evaluator="judge", version="1") == 3
    assert [score.version for score in workspace.find_sync()] == ["2"] * 3


@pytest.mark.parametrize("error", [ScoresRejected, SinkUnavailable])
async def test_erased_text_is_in_no_byte_nor_in_a_backends_quotation(workspace, database, error):
    await give_hers(workspace)
    await workspace.give(Review(rating=1, reason="his opinion"), actor="bob", session_id="s")
    mirror = quick_mirror(workspace, ScriptedSink(quoting(error)))
    await give_reviews(workspace, 8)
    await mirror.drain()
    assert found_in(database, *HERS) == list(HERS)
    await workspace.erase(actor=ZOE["actor"])
    assert found_in(database, *HERS, "his opinion") == ["his opinion"]


async def test_a_delete_after_an_erasure_gets_the_stub(workspace):
    sink = ScriptedSink()
    given = await workspace.give(Review(rating=5), **ZOE)
    await workspace.erase(actor=ZOE["actor"])
    await quick_mirror(workspace, sink).drain()
    assert (sink.sent, sink.deletes) == (
        [],
        [a_score(given.event.scores[0].id, value=0, timestamp=given.ts, revision=1)],
    )


@pytest.mark.parametrize("reply", [None, ScoresRejected, SinkUnavailable])
async def test_erasing_with_a_batch_in_flight(workspace, database, reply):
    gate = Gate()

    async def wait_then_reply(scores):
        await gate(scores)
        if reply:
            quoting(reply)(scores)

    sink = ScriptedSink(wait_then_reply)
    await give_hers(workspace)
    async with following(quick_mirror(workspace, sink)), following(quick_mirror(workspace, sink)):
        await gate.reached.wait()
        await workspace.erase(actor=ZOE["actor"])
        gate.open()
        await caught_up(workspace)
        await eventually(lambda: set(sink.held) == {"before", "after"} and sink.deletes)
    assert found_in(database, *HERS) == []


async def test_every_version_goes_though_only_the_last_matches(workspace, database):
    await workspace.give(Review(rating=1, reason="first words"), **ZOE)
    await workspace.give(Review(rating=1, reason="later words"), **ZOE, session_id="chat")
    await workspace.withdraw(Review, **ZOE)
    await workspace.record([a_score(explanation="withdrawn words")])
    await workspace.record([a_score(value=2, source={"actor": "her-page"})])
    await workspace.erase(session_id="chat")
    await workspace.erase(actor="her-page")
    assert found_in(database, *HERS) == []


async def test_feedback_without_scores_is_erased_too(workspace, database):
    quiet = create_model("Quiet", up=(bool | None, None), notes=list[str])
    await workspace.give(quiet(notes=["first words"]), **ZOE)
    assert await workspace.erase(since=datetime(2020, 1, 1, tzinfo=UTC)) == 0
    assert (found_in(database, *HERS), await workspace.get(quiet, **ZOE)) == ([], None)


def test_the_file_keeps_no_copy_of_events_that_pruning_moved(tmp_path):
    chance, path = random.Random(1), tmp_path / "a.db"
    with open_workspace(path) as kept, open_workspace(path, workspace_id="other") as pruned:
        for number in range(300):
            reason = f"kept words {'x' * chance.randint(0, 300)}"
            (kept if chance.random() < 0.3 else pruned).give_sync(
                Review(rating=1, reason=reason), actor="a", session_id=str(number)
            )
        pruned.prune_sync(before=datetime.now(UTC), undelivered=True)
        kept.erase_sync(actor="a")
        assert found_in(path, "kept words") == []


async def test_a_reader_that_keeps_the_wal_is_named_and_a_second_call_finishes(tmp_path):
    path = tmp_path / "a.db"
    with open_workspace(f"sqlite:///{path}?timeout=0.2") as workspace:
        await give_hers(workspace)
        with closing(sqlite3.connect(path)) as reader:
            reader.executescript("BEGIN; SELECT count(*) FROM events")
            with pytest.raises(StorageError, match=r"a reader keeps .*-wal from being cleared"):
                await workspace.erase(actor=ZOE["actor"])
        await workspace.erase(actor=ZOE["actor"])
        assert found_in(path, *HERS) == []


async def test_after_a_kill_a_second_call_finishes(workspace, database, processes):
    def quote_the_first(scores):
        if named := {score.id: f"bad: {texts[0]}" for score in scores if score.value == texts[0]}:
            raise ScoresRejected(named)

    texts = [sha256(bytes(n)).hexdigest() for n in range(1600)]
    await asyncio.gather(
        *(workspace.give(Review(rating=1, reason=t), **ZOE | {"key": t}) for t in texts)
    )
    sink = ScriptedSink(quote_the_first)
    await quick_mirror(workspace, sink).drain()
    erasing = processes.start(
        *COMMAND, "erase", "--actor", ZOE["actor"], "--yes", "--workspace", database
    )
    while await workspace.head_seq() == 1600:
        time.sleep(0.002)
    erasing.kill()
    erasing.wait()
    assert found_in(database, texts[0])
    await workspace.erase(actor=ZOE["actor"])
    assert found_in(database, ZOE["actor"], *texts[::100]) == []
    assert await quick_mirror(workspace, sink).drain() == Counts(deleted=3200)


async def test_the_commands_ask_first_and_say_what_is_left(workspace, database):
    class AppendOnly:
        async def record(self, scores):
            pass

    await give_hers(workspace)
    await quick_mirror(workspace, ScriptedSink()).drain()
    await quick_mirror(workspace, AppendOnly(), "events").drain()
    command = ("--actor", ZOE["actor"], "--workspace", database)
    refused = scorewire("erase", *command, input="", status=1).stderr
    assert ("4 current scores" in refused, "3  review.rating" in refused) == (True, True)
    assert "nothing was changed" in refused
    scorewire("remove", "--actor", "", "--yes", "--workspace", database, status=2)
    said = scorewire_process("remove", *command, input="y\n").stdout
    assert "Removed 4 scores.\nThe cursor 'test' has 4 deletes still to go." in said
    assert "'events', since AppendOnly has no delete()" in said
    erased = json.loads(scorewire_process("erase", *command, "--yes", "--json").stdout)
    assert (erased["erased"], erased["deletes_to_go"]) == (0, {"test": 4})
    assert found_in(database, *HERS) == []


async def test_erase_tells_a_withdrawn_version_from_a_misspelt_name(workspace, database):
    for rating, prompt in (1, "old"), (2, "new"), (3, "new"):
        source = {"prompt": prompt}
        await workspace.give(Review(rating=rating), actor="zoe", session_id="s", source=source)
    await workspace.withdraw(Review, actor="zoe", session_id="s")
    erase = ("erase", "--yes", "--workspace", database)
    assert "must be exact" in scorewire(*erase, "--actor", "Zoe").stdout
    assert scorewire_json(*erase, "--where", "prompt=old")["earlier_versions"] == 1
    said = scorewire(*erase, "--actor", "zoe").stdout
    assert said.startswith("Erased 0 scores.\nAlso erased 2 versions that had been edited or")
    assert "must be exact" not in said
    assert scorewire_json(*erase, "--actor", "zoe")["earlier_versions"] == 0


async def test_status_counts_the_deletes_that_a_cursor_owes(workspace, database):
    await give_reviews(workspace, 2)
    await (mirror := quick_mirror(workspace, ScriptedSink())).drain()
    await workspace.erase(actor="alice")
    status = ("status", "--cursor", "test", "--workspace", database)
    assert "The cursor 'test' has 2 deletes still to go." in scorewire(*status).stdout
    await mirror.drain()
    assert scorewire_json(*status)["deletes_to_go"] == 0


async def test_importing_the_same_file_again_revives_nothing(workspace, database, tmp_path):
    (tmp_path / "r.csv").write_text("actor,session_id,rating\nzoe,s,1\nbob,s,2\n")
    command = ["import", tmp_path / "r.csv", "--types", "tests.support.samples", "--type", "review"]
    scorewire(*command, "--workspace", database)
    await workspace.erase(actor="zoe")
    await workspace.prune(before=datetime.now(UTC), undelivered=True)
    assert scorewire_json(*command, "--workspace", database)["left_withdrawn"] == 1
    assert list(workspace.find_sync(actor="zoe")) == []


@pytest.mark.parametrize("then", ["prune", "give anew"])
async def test_an_old_file_revives_nothing_whatever_follows_a_removal(
    workspace, database, tmp_path, then
):
    (tmp_path / "r.csv").write_text("actor,session_id,rating\nzoe,s,1\n")
    command = ["import", tmp_path / "r.csv", "--types", "tests.support.samples", "--type", "review"]
    scorewire(*command, "--workspace", database)
    await workspace.remove(actor="zoe")
    if then == "prune":
        await workspace.prune(before=datetime.now(UTC), undelivered=True)
        assert await workspace.withdraw(Review, actor="zoe", session_id="s") is None
    else:
        await workspace.give(Review(rating=5), actor="zoe", session_id="s")
    scorewire(*command, "--workspace", database)
    assert [score.value for score in workspace.find_sync()] == [5] * (then != "prune")


@pytest.mark.parametrize("quoted", ["the end of her long text", ZOE["actor"]])
async def test_a_quotation_goes_from_another_scores_reason_too(workspace, database, quoted):
    def refuse_all(scores):
        raise ScoresRejected({score.id: f"bad: {quoted}" for score in scores})

    await workspace.give(Review(rating=1, reason="far, far before the end of her long text"), **ZOE)
    await give_reviews(workspace, 1)
    mirror = quick_mirror(workspace, ScriptedSink(refuse_all))
    await mirror.drain()
    await workspace.withdraw(Review, **ZOE)
    await mirror.drain()
    if quoted == ZOE["actor"]:
        assert await workspace.prune(before=datetime.now(UTC)) == 2
    await workspace.erase(actor=ZOE["actor"])
    assert found_in(database, quoted) == []


@pytest.mark.parametrize("sessions", [["chat"], [None, "chat"]], ids=str)
async def test_what_a_verdict_took_over_is_erased_with_it(workspace, database, sessions):
    judge = {"evaluator": "judge", "version": "1", "trace_id": TRACE}
    await workspace.record(scores(Verdict(value=Review(rating=1, reason="first words"), **judge)))
    for session in sessions:
        await workspace.judge(Verdict(value=Review(rating=2), **judge), session_id=session)
    await workspace.erase(session_id="chat")
    assert found_in(database, *HERS) == []


async def test_a_session_that_is_recorded_later_beside_the_trace_is_found(workspace):
    await workspace.record([a_score()])
    await workspace.record([a_score(session_id="chat")])
    assert await workspace.erase(session_id="chat") == 1


async def test_a_new_value_that_the_sink_refuses_cancels_no_delete(workspace):
    sink = ScriptedSink()
    await workspace.record([a_score(evaluator="judge")])
    await quick_mirror(workspace, sink).drain()
    await workspace.erase(evaluator="judge")
    await workspace.record([a_score(value="odd", data_type="TEXT")])
    sink.before_record = quoting(ScoresRejected)
    assert await quick_mirror(workspace, sink).drain() == Counts(deleted=1, set_aside=1)


@pytest.mark.parametrize("method", ["remove", "erase"])
async def test_what_is_written_after_the_call_is_spared(workspace, method):
    await asyncio.gather(
        workspace.give(Review(rating=1), **ZOE),
        workspace.record([a_score("before", source={"actor": ZOE["actor"]})]),
        getattr(workspace, method)(actor=ZOE["actor"]),
        workspace.give(Review(rating=5), **ZOE),
        workspace.record([a_score("after", source={"actor": ZOE["actor"]})]),
    )
    assert sorted(score.value for score in workspace.find_sync()) == [4, 5]


@pytest.mark.parametrize("method", ["remove", "erase"])
async def test_what_was_pruned_is_deleted_too_and_no_file_revives_it(
    workspace, database, tmp_path, method
):
    (tmp_path / "r.csv").write_text("actor,session_id,rating,reason\nzoe,s,1,rude\nbob,s,2,\n")
    command = ["import", tmp_path / "r.csv", "--types", "tests.support.samples", "--type", "review"]
    scorewire(*command, "--workspace", database)
    await workspace.record([a_score(source={"actor": "zoe"})])
    mirror = quick_mirror(workspace, sink := ScriptedSink())
    await mirror.drain()
    assert await workspace.prune(before=datetime.now(UTC)) == 3
    assert await getattr(workspace, method)(actor="zoe") == 3
    assert await mirror.drain() == Counts(deleted=3)
    assert scorewire_json(*command, "--workspace", database)["left_withdrawn"] == 1
    await mirror.drain()
    assert sink.values == [2]


async def test_writers_outlast_an_erase_although_their_timeout_is_short(tmp_path):
    path = tmp_path / "a.db"
    with (
        open_workspace(path) as erasing,
        open_workspace(f"sqlite:///{path}?timeout=0.001") as giving,
    ):
        await erasing.record([a_score(f"s{n}", explanation="y" * 900_000) for n in range(20)])
        erase, given = asyncio.ensure_future(erasing.erase(actor="zoe")), []
        while not erase.done():
            given += await give_reviews(giving, 1, start=len(given))
        assert (await erase, len(list(erasing.find_sync(actor="alice")))) == (0, len(given))


def test_a_damaged_event_is_erased_all_the_same(tmp_path):
    path = tmp_path / "a.db"
    with open_workspace(path) as workspace:
        workspace.give_sync(Review(rating=1, reason="first words"), **ZOE)
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript("UPDATE events SET envelope = 'x' || envelope")
        with pytest.raises(StorageError, match="event 1 cannot be read"):
            workspace.get_sync(Review, **ZOE)
        assert workspace.erase_sync(actor=ZOE["actor"]) == 2
        assert found_in(path, *HERS) == []


@pytest.mark.parametrize("added", [{"session_id": "s"}, {"source": {"tenant": "acme"}}])
async def test_erasing_a_field_takes_the_versions_from_before_it_matched(workspace, added):
    for extra in ({}, added):
        await workspace.give(Review(rating=1, reason="her words"), **ZOE, **extra)
    assert await workspace.erase(name="review.reason", **added) == 1
    assert "her words" not in str(await workspace.read())


async def test_a_source_that_an_edit_leaves_out_is_erased_by_after_a_prune(workspace):
    await workspace.give(Review(rating=1), **ZOE, source={"tenant": "acme"})
    await workspace.prune(before=datetime(2100, 1, 1, tzinfo=UTC), undelivered=True)
    for rating in (2, 3):
        await workspace.give(Review(rating=rating), **ZOE)
    sink = ScriptedSink()
    await quick_mirror(workspace, sink).drain()
    assert ["tenant" in score.source for score in sink.held.values()] == [False]
    assert await workspace.erase(source={"tenant": "acme"}) == 1


async def test_a_verdict_keeps_the_source_of_the_recorded_scores_that_it_replaces(workspace):
    verdict = Verdict(value=Review(rating=1), evaluator="judge", version="1")
    source = {"source": {"tenant": "acme"}}
    await workspace.record([s.model_copy(update=source) for s in scores(verdict, session_id="s")])
    await workspace.judge(verdict, session_id="s")
    assert await workspace.erase(**source) == 1
