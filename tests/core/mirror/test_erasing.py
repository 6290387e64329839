"""An erasure reaches what the mirror sent, and what backends said about it."""

from datetime import UTC, datetime

import pytest

from scorewire import Counts, InvalidValue, ScoresRejected, SinkUnavailable
from tests.core.mirror.sinks import mirror_of
from tests.support.backends import ReadableSink
from tests.support.databases import found_in
from tests.support.samples import Review, ScriptedSink, a_score
from tests.support.waiting import eventually, following

ZOE = {"actor": "zoe", "session_id": "s"}
HERS = a_score(explanation="private", source={"actor": "zoe"})


@pytest.mark.parametrize("how", ["give", "record"])
async def test_erasing_what_was_pruned_deletes_it_in_the_backend(workspace, how):
    given = Review(rating=1, reason="private")
    await (workspace.give(given, **ZOE) if how == "give" else workspace.record([HERS]))
    await (mirror := mirror_of(workspace, sink := ReadableSink())).drain()
    assert await workspace.prune(before=datetime.now(UTC))
    before = dict(sink.held)
    await workspace.erase(actor="zoe")
    assert (await mirror.drain(), sink.held) == (Counts(deleted=len(before)), {})
    sink.held = before
    assert await mirror.pull() == 0


async def test_prune_is_refused_before_any_mirror_has_run(workspace):
    await workspace.record([HERS])
    with pytest.raises(InvalidValue, match="undelivered"):
        await workspace.prune(before=datetime.now(UTC))
    assert await mirror_of(workspace, ScriptedSink()).drain() == Counts(delivered=1)


@pytest.mark.parametrize("error", [ScoresRejected, SinkUnavailable, KeyError])
async def test_a_failed_delete_cannot_bring_erased_text_back(
    workspace, database, command, caplog, error
):
    def quote(score):
        words = f"locked: {sink.held[score.id].explanation}"
        raise error({score.id: words} if error is ScoresRejected else words)

    await workspace.record([HERS])
    await (mirror := mirror_of(workspace, sink := ScriptedSink(before_delete=quote))).drain()
    await workspace.erase(actor="zoe")
    counts = await mirror.drain()
    assert counts.pending + counts.set_aside == 1
    assert "locked: private" in caplog.text
    assert "private" not in command("status", "--cursor", "test", "--json")
    assert found_in(database, "private") == []


@pytest.mark.parametrize("error", [ScoresRejected, SinkUnavailable])
@pytest.mark.parametrize("is_during_the_call", [False, True], ids=["after", "during"])
async def test_a_failed_send_keeps_no_erased_text(workspace, database, error, is_during_the_call):
    calls = []

    async def quote(_):
        if is_during_the_call:
            await workspace.erase(actor="zoe")
        calls.append(1)
        raise error({"s1": "what is private?"} if error is ScoresRejected else "what is private?")

    await workspace.record([HERS])
    sink = ScriptedSink(quote)
    sink.delete_delay, mirror = 3600, mirror_of(workspace, sink)

    async def has_heard():
        status = calls and await mirror.status()
        return status and (status.last_error or status.set_aside or not status.lag)

    async with following(mirror):
        await eventually(has_heard)
    if not is_during_the_call:
        await workspace.erase(actor="zoe")
    assert found_in(database, "private") == []


async def test_the_delete_of_an_erased_score_shows_nothing_of_it(workspace):
    await workspace.record([HERS])
    await (mirror := mirror_of(workspace, sink := ScriptedSink())).drain()
    await workspace.erase(actor="zoe")
    await mirror.drain()
    [stub] = sink.deletes
    assert (stub.explanation, stub.source.get("actor")) == (None, None)


async def test_a_source_key_that_an_edit_dropped_is_sent_empty(workspace):
    mirror = mirror_of(workspace, sink := ScriptedSink())
    await workspace.give(Review(rating=1), **ZOE, source={"email": "zoe@example.com"})
    await mirror.drain()
    await workspace.give(Review(rating=2), **ZOE, source={})
    await workspace.give(Review(rating=3), **ZOE)
    await mirror.drain()
    assert [score.source["email"] for score in sink.sent] == ["zoe@example.com", ""]
    assert "email" not in next(iter(workspace.find_sync())).source
