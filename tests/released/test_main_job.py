"""All that worked on plugins written against Scorewire 0.1 still does. This passes on 0.1 too."""

import asyncio
import json
from contextlib import suppress

import pytest

from scorewire import (
    FORMAT_VERSION,
    Feedback,
    FeedbackMirror,
    Score,
    SinkUnavailable,
    Timings,
    Workspace,
    get_config_store,
    get_sink,
    open_workspace,
    sync_score_configs,
)
from scorewire.testing import check_score_config_store, check_score_sink
from tests.released.released_storage import scorewire_storage

QUICK = Timings(poll=0.01, first_retry=0.01, longest_retry=0.05)


class Stars(Feedback, name="released_stars"):
    stars: int
    note: str | None = None


def judged(value):
    fields = {"name": "judge.fit", "data_type": "NUMERIC", "session_id": "chat", "evaluator": "e"}
    return Score(id="judged", value=value, **fields)


async def values(sink):
    return sorted(str(score.value) for score in await sink.recorded())


def test_the_format_that_released_storages_stamp_is_unchanged():
    assert FORMAT_VERSION == 1


async def test_an_override_of_a_blocking_method_serves_its_async_twin_too(shelf):
    class Pseudonymous(Workspace):
        def give_sync(self, feedback, *, actor, key, **others):
            return super().give_sync(Stars(**feedback), actor=actor[::-1], key=key, **others)

        def withdraw_sync(self, feedback_type, *, actor, **others):
            return super().withdraw_sync(feedback_type, actor=actor[::-1], **others)

    storage = scorewire_storage(shelf)
    storage.open(create=True)
    with Pseudonymous(storage) as workspace:
        given = await workspace.give({"stars": 1}, actor="ann", session_id="chat")
        withdrawn = await workspace.withdraw(Stars, actor="ann", session_id="chat")
    assert (given.actor, withdrawn.actor) == ("nna", "nna")


async def test_giving_editing_withdrawing_and_recording_reach_the_sink(workspace, sink, shelf):
    await workspace.give(Stars(stars=1, note="slow\0"), actor="ann", session_id="chat")
    workspace.give_sync(Stars(stars=2), actor="bob", session_id="chat")
    await workspace.record([judged(0.5)])
    await FeedbackMirror(workspace, sink, cursor="drawer").drain()
    assert await values(sink) == ["0.5", "1.0", "2.0", "slow\0"]

    with open_workspace(shelf, create=False) as reopened:
        await reopened.give(Stars(stars=5), actor="ann", session_id="chat")
        await reopened.withdraw(Stars, actor="bob", session_id="chat")
        await reopened.record([judged(0)])
        counts = await FeedbackMirror(reopened, sink, cursor="drawer").drain()
    assert (counts.delivered, counts.deleted, counts.pending) == (2, 2, 0)
    assert await values(sink) == ["0.0", "5.0"]
    assert await workspace.cursor("drawer") == await workspace.head_seq() == 6


async def test_a_follower_sees_what_another_connection_gives(workspace, sink, shelf):
    mirror = FeedbackMirror(workspace, sink, cursor="drawer", timings=QUICK)
    following = asyncio.create_task(mirror.follow())
    with open_workspace(shelf) as other:
        async with asyncio.timeout(60):
            for stars in (1, 2):
                await other.give(Stars(stars=stars), actor="ann", session_id="chat")
                while await values(sink) != [f"{stars}.0"]:
                    await asyncio.sleep(0.01)
    assert following.cancel()
    with suppress(asyncio.CancelledError):
        await following


async def test_an_outage_holds_the_cursor(workspace, sink):
    mirror = FeedbackMirror(workspace, sink, cursor="drawer", timings=QUICK)
    await workspace.record([judged(1)])
    sink.folder.rmdir()
    with pytest.raises(SinkUnavailable, match="the drawer is gone"):
        await mirror.drain(timeout=1)
    assert await workspace.cursor("drawer") == 0
    sink.folder.mkdir()
    assert (await mirror.drain()).delivered == 1


async def test_the_commands_mirror_report_retry_export_and_copy(workspace, sink, command, tmp_path):
    await workspace.give(Stars(stars=3, note="fine"), actor="ann", session_id="chat")
    await workspace.record([judged(0.5)])
    folder = f"folder={sink.folder}"
    command("mirror", "drawer", "--once", "-o", folder, "-o", "refuse=judge.fit", status=1)
    assert await values(sink) == ["3.0", "fine"]
    [cursor] = json.loads(command("status", "--json").stdout)["cursors"]
    assert (cursor["lag"], cursor["pending"], cursor["set_aside"]) == (0, 0, 1)

    exported = command("export", "--format", "jsonl").stdout
    assert [json.loads(line)["value"] for line in exported.splitlines()] == [3, "fine", 0.5]
    sqlite, second_shelf = tmp_path / "copy.db", f"shelf://{tmp_path / 'second.db'}"
    command("copy", f"shelf://{tmp_path / 'shelf.db'}", sqlite)
    command("copy", sqlite, second_shelf)
    assert command("export", "--format", "jsonl", "--workspace", second_shelf).stdout == exported

    command("retry", "drawer", "-o", folder, "--workspace", second_shelf)
    assert await values(sink) == ["0.5", "3.0", "fine"]


async def test_the_sink_and_the_store_keep_the_contract(sink):
    await check_score_sink(sink, sink.recorded)
    await check_score_config_store(store := get_config_store("drawer"))
    assert len(await sync_score_configs(store, [Stars])) == 2
    assert await sync_score_configs(store, [Stars]) == []


async def test_a_workspace_on_the_storage_keeps_the_sink_contract(workspace):
    mirror = FeedbackMirror(workspace, memory := get_sink("memory"), cursor="memory")

    async def standing():
        await mirror.drain()
        return memory.scores.values()

    await check_score_sink(workspace, standing)
