"""A cursor knows where it sends, and through which transforms."""

import pytest

from scorewire import Counts, InvalidValue, SinkUnavailable, pseudonyms, without_text
from tests.core.mirror.sinks import mirror_of
from tests.support.backends import ReadableSink
from tests.support.samples import Review, give_reviews
from tests.support.waiting import eventually, following

WITHOUT_TEXT = ("--transform", "scorewire:without_text")
PSEUDONYMS = ("--transform", "scorewire:pseudonyms")
SECRET = {"SCOREWIRE_PSEUDONYM_SECRET": "s3cret"}


def sink_at(destination):
    sink = ReadableSink()
    sink.destination = destination
    return sink


async def give_text(workspace, session_id="s"):
    await workspace.give(Review(rating=1, reason="private"), actor="zoe", session_id=session_id)


@pytest.mark.parametrize("method", ["drain", "follow", "retry", "verify", "pull"])
async def test_another_destination_is_refused_with_both_cures(workspace, method):
    await give_reviews(workspace, 1)
    await mirror_of(workspace, staging := sink_at("staging")).drain()
    await workspace.erase(actor="alice")
    production = sink_at("production")
    with pytest.raises(InvalidValue) as refusal:
        await getattr(mirror_of(workspace, production), method)()
    for word in ("staging", "production", "cursor", "rebind"):
        assert word in str(refusal.value)
    assert production.deletes == []
    assert (await mirror_of(workspace, staging).drain(), staging.held) == (Counts(deleted=1), {})


async def test_a_refused_run_moves_nothing(workspace):
    await give_reviews(workspace, 1)
    await mirror_of(workspace, staging := sink_at("staging")).drain()
    await give_reviews(workspace, 1, start=1)
    with pytest.raises(InvalidValue):
        await mirror_of(workspace, sink_at("production")).drain(after_seq=2)
    assert await mirror_of(workspace, staging).drain() == Counts(delivered=1)


async def test_rebind_keeps_the_position(workspace):
    await give_reviews(workspace, 2)
    await mirror_of(workspace, sink_at("old")).drain()
    await give_reviews(workspace, 1, start=2)
    await (moved := mirror_of(workspace, sink_at("new"))).rebind()
    assert await moved.drain() == Counts(delivered=1)
    with pytest.raises(InvalidValue, match="rebind"):
        await mirror_of(workspace, sink_at("old")).drain()


async def test_the_command_refuses_and_rebinds(workspace, command):
    await give_reviews(workspace, 1)
    once = ("mirror", "test", "--once")
    command(*once, sink=sink_at("staging"))
    said = command(*once, sink=sink_at("production"), status=1)
    assert ("--cursor" in said, "--rebind" in said) == (True, True)
    assert "Delivered 1 score" in command(*once, "--cursor", "b", sink=sink_at("production"))
    assert "Delivered 0 scores" in command(*once, "--rebind", sink=sink_at("production"))


async def test_nothing_is_sent_until_the_destination_has_answered(workspace):
    asked, is_down = [], True

    async def destination():
        asked.append(1)
        if is_down:
            raise OSError("unreachable, with half a character: \ud83d")
        return "production"

    await give_reviews(workspace, 1)
    mirror = mirror_of(workspace, sink := sink_at(destination))
    with pytest.raises(SinkUnavailable, match="unreachable"):
        await mirror.drain(timeout=1)
    asked.clear()
    async with following(mirror):
        await eventually(lambda: len(asked) > 2)
        assert sink.sent == []
        is_down = False
        await eventually(lambda: sink.held)


async def test_a_cursor_without_a_destination_adopts_the_first(workspace):
    await give_reviews(workspace, 1)
    await mirror_of(workspace, ReadableSink()).drain()
    assert await mirror_of(workspace, sink_at("first")).drain() == Counts()
    with pytest.raises(InvalidValue, match="first"):
        await mirror_of(workspace, sink_at("second")).drain()


@pytest.mark.parametrize("method", ["drain", "follow", "retry", "verify"])
@pytest.mark.parametrize("transform", [None, pseudonyms("a")], ids=["none", "another"])
async def test_a_run_without_the_cursors_transform_is_refused(workspace, method, transform):
    await mirror_of(workspace, sink := ReadableSink(), transform=without_text).drain()
    await give_text(workspace)
    with pytest.raises(InvalidValue, match="without_text"):
        await getattr(mirror_of(workspace, sink, transform=transform), method)()
    assert sink.sent == []


async def test_a_transform_may_be_added_and_is_then_required(workspace):
    sink, both = ReadableSink(), [without_text, pseudonyms("a")]
    await mirror_of(workspace, sink, transform=without_text).drain()
    await give_text(workspace)
    await mirror_of(workspace, sink, transform=both).drain()
    [score] = sink.sent
    assert (score.value, score.source["actor"] == "zoe") == (1, False)
    fewer = mirror_of(workspace, sink, transform=without_text)
    with pytest.raises(InvalidValue, match="pseudonyms"):
        await fewer.drain()
    await fewer.rebind()
    assert await fewer.drain() == Counts()


async def test_the_command_and_python_name_a_transform_alike(workspace, command):
    await give_text(workspace)
    sink, once = ReadableSink(), ("mirror", "test", "--once")
    command(*once, *WITHOUT_TEXT, *PSEUDONYMS, sink=sink, env=SECRET)
    await mirror_of(workspace, sink, transform=[without_text, pseudonyms("s3cret")]).drain()
    await give_text(workspace, "later")
    for forgetful in (once, ("retry", "test"), ("verify", "test", "--repair")):
        said = command(*forgetful, *PSEUDONYMS, sink=sink, env=SECRET, status=1)
        assert "without_text" in said
    assert "private" not in sink.values
    command(*once, "--no-transform", sink=sink)
    assert "private" in sink.values
