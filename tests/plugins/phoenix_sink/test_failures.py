"""What needs no Phoenix: settings, and replies that are not Phoenix's."""

import pytest

from scorewire import ScoresRejected, SinkUnavailable, get_sink
from tests.support.samples import a_score
from tests.support.server import LOGIN_PAGE, RESET, TO_LOGIN, LoopbackServer, Reply


@pytest.fixture
def server():
    with LoopbackServer() as started:
        yield started


@pytest.mark.parametrize(
    "fault", [LOGIN_PAGE, TO_LOGIN, RESET, Reply(404, b"Not Found"), Reply(200, {"data": []})]
)
async def test_anything_but_phoenixs_confirmation_is_an_outage(server, fault):
    server.fault = fault
    sink = get_sink("phoenix", base_url=server.url)
    with pytest.raises(SinkUnavailable):
        await sink.record([a_score()])
    with pytest.raises(SinkUnavailable):
        await sink.delete(a_score())


async def test_a_confirmation_of_only_some_scores_is_an_outage(server):
    server.fault = Reply(200, {"data": [{"id": "one"}]})
    with pytest.raises(SinkUnavailable):
        await get_sink("phoenix", base_url=server.url).record([a_score(id="a"), a_score(id="b")])


async def test_a_score_without_a_target_is_rejected_before_any_request(server):
    with pytest.raises(ScoresRejected, match="needs a target"):
        await get_sink("phoenix", base_url=server.url).record([a_score(trace_id=None)])
    assert server.requests == []


async def test_phoenixs_variables_apply_and_the_key_stays_secret(server, monkeypatch):
    monkeypatch.setenv("PHOENIX_COLLECTOR_ENDPOINT", f"{server.url}/v1/traces")
    monkeypatch.setenv("PHOENIX_API_KEY", "hunter2")
    monkeypatch.setenv("PHOENIX_PROJECT_NAME", "chat")
    server.fault = Reply(401, b"Invalid token hunter2")
    sink = get_sink("phoenix")
    with pytest.raises(SinkUnavailable, match=r"Invalid token \*\*\*"):
        await sink.record([a_score()])
    [request] = server.requests
    assert (request.path, request.query) == ("/v1/trace_annotations", {"sync": "true"})
    assert request.headers["authorization"] == "Bearer hunter2"
    assert repr(sink) == f"PhoenixScoreSink(base_url='{server.url}', project='chat')"
