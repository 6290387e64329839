"""The mirror and the real sinks, against backends that fail."""

import logging
import signal
import subprocess
import time

import pytest

from scorewire import Counts, SinkUnavailable, get_sink
from tests.support.otlp import partial_success
from tests.support.samples import Review, give_reviews, many_scores, quick_mirror
from tests.support.server import LOGIN_PAGE, RESET, SILENCE, TO_LOGIN, Reply, proxy_limit
from tests.support.waiting import caught_up, eventually, following, wait_until

OUTAGES = {
    "503": Reply(503, b"Service Unavailable"),
    "401": Reply(401, {"message": "Invalid credentials"}),
    "403": Reply(403, {"message": "Ingestion suspended"}),
    "no answer": RESET,
    "Timeout": SILENCE,
    "200 without confirming": LOGIN_PAGE,
    "302": TO_LOGIN,
}


@pytest.fixture(params=["langfuse", "otel"])
def backend(request):
    """A server, and a function that makes its sink."""
    if request.param == "langfuse":
        server = request.getfixturevalue("langfuse")
        return server, lambda **options: get_sink("langfuse", **server.options, **options)
    server = request.getfixturevalue("otlp")
    return server, lambda **options: get_sink("otel", endpoint=server.endpoint, **options)


@pytest.mark.parametrize("cause", OUTAGES)
async def test_an_outage_holds_the_cursor_and_loses_nothing(workspace, backend, caplog, cause):
    server, make_sink = backend
    ids = await give_reviews(workspace, 5)
    server.fault = OUTAGES[cause]
    mirror = quick_mirror(workspace, make_sink(timeout=0.3 if cause == "Timeout" else 30))
    async with following(mirror):
        await eventually(lambda: len(server.requests) >= 4)
        assert await workspace.cursor("test") == 0
        server.fault = None
        await caught_up(workspace)
    assert await mirror.set_aside() == []
    assert sorted(score.id for score in await server.recorded()) == sorted(ids)
    [warning] = [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert cause in warning.getMessage()


async def test_drain_gives_up_with_the_cause_and_the_next_one_delivers(workspace, langfuse):
    await give_reviews(workspace, 3)
    wrong_key = get_sink("langfuse", **langfuse.options | {"secret_key": "sk-wrong"})
    with pytest.raises(SinkUnavailable, match=r"no progress for 2 s.*401 \(check the keys\)"):
        await quick_mirror(workspace, wrong_key).drain(timeout=2)
    right_key = get_sink("langfuse", **langfuse.options)
    assert await quick_mirror(workspace, right_key).drain() == Counts(delivered=3)


@pytest.mark.service
async def test_ctrl_c_ends_a_mirror_whose_request_hangs(workspace, database, langfuse, processes):
    await give_reviews(workspace, 1)
    langfuse.fault = SILENCE
    options = langfuse.options | {"timeout": 3600}
    mirror = processes.worker("mirror", subprocess.PIPE, url=database, langfuse=options, lease=3600)
    wait_until(lambda: langfuse.requests)
    mirror.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in mirror.communicate(timeout=60)[1]
    langfuse.fault = None
    sink = get_sink("langfuse", **langfuse.options)
    assert (await quick_mirror(workspace, sink).drain()).delivered == 1


async def test_retry_after_is_honoured_even_by_the_next_sender(workspace, backend, caplog):
    server, make_sink = backend
    await give_reviews(workspace, 1)

    def writes():
        return [request for request in server.requests if request.method == "POST"]

    server.fault = lambda r: writes() == [r] and Reply(429, b"", {"Retry-After": 1})
    async with following(quick_mirror(workspace, make_sink())):
        await eventually(lambda: "429" in caplog.text)
    assert (await quick_mirror(workspace, make_sink()).drain()).delivered == 1
    refused, accepted = writes()
    assert accepted.at - refused.at >= 1


async def test_a_proxys_size_limit_makes_batches_smaller(workspace, backend):
    server, make_sink = backend
    server.fault = proxy_limit(100_000)
    await workspace.record(many_scores(1500, source={"note": "x" * 300}))
    assert await quick_mirror(workspace, make_sink()).drain() == Counts(delivered=1500)
    assert len(await server.recorded()) == 1500
    assert max(len(request.body) for request in server.requests) > 100_000


@pytest.mark.parametrize("has_ingestion", [True, False])
async def test_one_rejected_of_five_is_set_aside_with_the_reason(
    workspace, langfuse, langfuse_sink, has_ingestion
):
    langfuse.has_ingestion = has_ingestion
    langfuse.verdict = lambda body: body["id"] == "s3" and (400, "value out of range")
    await workspace.record(many_scores(5))
    mirror = quick_mirror(workspace, langfuse_sink)
    assert await mirror.drain() == Counts(delivered=4, set_aside=1)
    [entry] = await mirror.set_aside()
    assert (entry.score_id, "value out of range" in entry.reason) == ("s3", True)
    assert sorted(langfuse.values) == ["s0", "s1", "s2", "s4"]
    langfuse.verdict = lambda body: None
    assert await mirror.retry() == Counts(delivered=1)
    assert len(langfuse.values) == 5


async def test_an_item_that_failed_with_500_is_retried(workspace, langfuse, langfuse_sink):
    langfuse.verdict = lambda body: (
        len(langfuse.requests) < 3 and body["id"] == "s3" and (500, "oops")
    )
    await workspace.record(many_scores(5))
    assert await quick_mirror(workspace, langfuse_sink).drain() == Counts(delivered=5)
    assert len(langfuse.values) == 5


async def test_an_otlp_partial_success_is_never_reported_as_delivered(workspace, otlp):
    otlp.fault = partial_success(1, "too old")
    await workspace.record(many_scores(3))
    mirror = quick_mirror(workspace, get_sink("otel", endpoint=otlp.endpoint))
    assert await mirror.drain() == Counts(set_aside=3)
    assert "too old" in (await mirror.set_aside())[0].reason


@pytest.mark.service
async def test_ten_thousand_scores_reach_a_slow_receiver(workspace, otlp):
    otlp.fault = lambda _: time.sleep(0.05)
    await workspace.record(many_scores(10_000))
    mirror = quick_mirror(workspace, get_sink("otel", endpoint=otlp.endpoint))
    assert (await mirror.drain()).delivered == len(otlp.records) == 10_000


async def test_a_limit_on_deletes_holds_up_no_score(workspace, langfuse, langfuse_sink):
    langfuse.deletes_left = 50
    mirror = quick_mirror(workspace, langfuse_sink)
    await give_reviews(workspace, 60)
    await mirror.drain()
    for number in range(60):
        await workspace.withdraw(Review, actor="alice", session_id=f"session-{number}")
    assert await mirror.drain() == Counts(deleted=50, pending=10)
    async with following(mirror):
        new_ids = await give_reviews(workspace, 5, start=60)
        await eventually(lambda: len(langfuse.values) == 15)
        langfuse.deletes_left = 50
        await eventually(lambda: sorted(langfuse.values) == sorted(new_ids))
    refused, following_it = [r for r in langfuse.requests if r.method == "DELETE"][50:52]
    assert following_it.at - refused.at >= 1
