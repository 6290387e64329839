"""A workspace and a mirror, against a Langfuse that has bad days."""

from datetime import UTC, datetime, timedelta

import pytest

from scorewire import ScorewireError, SinkUnavailable, get_sink, open_workspace
from tests.support.commands import scorewire
from tests.support.databases import back_up
from tests.support.samples import TRACE, Review, a_score, many_scores, quick_mirror
from tests.support.server import Reply
from tests.support.waiting import eventually, following

ANN = {"actor": "ann", "trace_id": TRACE}


@pytest.fixture
def database(tmp_path):
    return str(tmp_path / "scores.db")


@pytest.fixture
async def mirror(workspace, langfuse):
    async with get_sink(
        "langfuse", **langfuse.options, delete_delay=0, seconds_per_delete=0
    ) as sink:
        yield quick_mirror(workspace, sink)


async def test_scores_that_were_accepted_and_dropped_are_sent_again(workspace, mirror, langfuse):
    langfuse.drops = lambda body: body["value"] % 10 == 0 and langfuse.accepted.count(body) == 1
    await workspace.record(many_scores(250))
    async with following(mirror):
        await eventually(lambda: len(langfuse.values) == 250)
    assert len(langfuse.accepted) == 275


async def test_erased_text_that_lands_after_its_delete_is_deleted_again(
    workspace, mirror, langfuse
):
    langfuse.write_lag = 600
    await workspace.give(Review(rating=1, reason="private"), **ANN)
    await mirror.drain()
    await workspace.erase(actor="ann")
    async with following(mirror):
        await eventually(lambda: len(langfuse.deleted) >= 2)
        with langfuse.lock:
            langfuse.finish_queued_work()
            assert "private" in langfuse.values.values()
        await eventually(lambda: not langfuse.rows)


async def test_an_edit_after_an_unmarked_restore_wins(database, langfuse_sink, langfuse):
    async def rate(*ratings):
        with open_workspace(database) as workspace:
            for rating in ratings:
                await workspace.give(Review(rating=rating), **ANN)
                async with following(quick_mirror(workspace, langfuse_sink)):
                    await eventually(lambda r=rating: list(langfuse.values.values()) == [r])

    await rate(1)
    restore = back_up(database)
    await rate(2, 3)
    restore()
    await rate(5)


async def test_what_was_removed_before_a_cursors_first_run_costs_no_delete(
    workspace, mirror, langfuse
):
    langfuse.deletes_left = 50
    await workspace.record(many_scores(300))
    await workspace.remove(trace_id=TRACE)
    await workspace.record([a_score("kept")])

    async def is_settled():
        status = await mirror.status()
        return not (status.lag or status.pending or status.unconfirmed or status.last_error)

    await mirror.drain()
    async with following(mirror):
        await eventually(is_settled)
    assert (langfuse.values, langfuse.deleted) == ({"kept": 4}, [])


@pytest.mark.service  # slow
async def test_a_cursor_refuses_another_projects_keys(workspace, database, langfuse):
    staging = langfuse.add_project()
    await workspace.record(many_scores(10))
    command = ("mirror", "langfuse", "--once", "--workspace", database)
    scorewire(*command, *staging.arguments)
    refusal = scorewire(*command, *langfuse.arguments, status=1).stderr
    assert all(word in refusal for word in ("--cursor", "--rebind", staging.project_id))
    assert (len(staging.rows), langfuse.rows) == (10, [])


async def test_a_refusal_to_name_the_project_names_the_route(langfuse):
    sink = get_sink("langfuse", **langfuse.options | {"public_key": "pk-lf-other"})
    with pytest.raises(SinkUnavailable, match=r"answered 401.*GET /api/public/projects"):
        await sink.destination()


async def test_a_cursor_takes_a_rotated_key(workspace, mirror, langfuse):
    await mirror.drain()
    langfuse.public_key = "pk-lf-rotated"
    await workspace.record([a_score()])
    await quick_mirror(workspace, get_sink("langfuse", **langfuse.options)).drain()
    assert langfuse.values == {"s1": 4}
    with pytest.raises(ScorewireError, match="rebind"):
        await quick_mirror(
            workspace, get_sink("langfuse", **langfuse.add_project().options)
        ).drain()


@pytest.mark.parametrize("text", ["ann@example.com", '{"email": "ann@example.com"}'])
async def test_a_source_key_that_an_edit_drops_is_emptied(workspace, mirror, langfuse, text):
    for source in ({"email": text}, {}):
        await workspace.give(Review(rating=3), **ANN, source=source)
        await mirror.drain()
        assert ("ann@example.com" in str(langfuse.rows)) == bool(source)
    assert (await mirror.verify()).is_proved


@pytest.mark.parametrize(
    "change",
    [
        {"name": "review.stars"},
        {"traceId": "another"},
        {"metadata": {"actor": "bob"}},
        {"value": 0},
        {"comment": "a" * 100},
    ],
    ids=lambda change: next(iter(change)),
)
async def test_verify_sees_each_part_that_differs(workspace, mirror, langfuse, change):
    await workspace.record([a_score(value=0.004, explanation="a" * 400, source={"actor": "ann"})])
    await mirror.drain()
    assert (await mirror.verify()).is_proved
    langfuse.add_score(**langfuse.rows[0] | {"source": "API"} | change)
    assert (await mirror.verify()).different == 1


@pytest.mark.parametrize("why", ["the plan", "retention"])
async def test_scores_too_old_to_list_are_not_checkable_and_never_sent_again(
    workspace, langfuse, caplog, why
):
    setattr(langfuse, "listed_days" if why == "the plan" else "retention_days", 30)
    options = {"lookback_days": 30} if why == "the plan" else {}
    mirror = quick_mirror(
        workspace, get_sink("langfuse", **langfuse.options, **options, delete_delay=0)
    )
    times = [datetime.now(UTC) - timedelta(days=days + 0.5) for days in range(100)]
    await workspace.record([a_score(f"s{n}", timestamp=time) for n, time in enumerate(times)])
    for _ in range(2):
        await mirror.drain()
        found = await mirror.verify(repair=True)
    assert (found.checked, found.missing, found.not_checkable) == (30, 0, 70)
    assert (found.is_proved, len(langfuse.accepted)) == (False, 100)
    caplog.clear()
    await mirror.pull()
    assert [record.levelname for record in caplog.records] == ["WARNING"]


async def test_a_server_that_cannot_list_is_still_mirrored_to(workspace, mirror, langfuse):
    langfuse.fault = lambda request: "v3" in request.path and Reply(404, b"Not found")
    await workspace.give(Review(rating=1), **ANN)

    async def is_settled():
        status = await mirror.status()
        return not (status.lag or status.pending or status.unconfirmed or status.last_error)

    await mirror.drain()
    async with following(mirror):
        await eventually(is_settled)
        await workspace.erase(actor="ann")
        await eventually(lambda: not langfuse.rows)
