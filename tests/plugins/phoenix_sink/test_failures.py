"""What needs no Phoenix: settings, and replies that are not Phoenix's."""

import json

import pytest

from scorewire import ScoresRejected, SinkUnavailable, get_config_store, get_sink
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


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (Reply(400), SinkUnavailable),
        (Reply(400, b"Client sent an HTTP request to an HTTPS server.\n"), SinkUnavailable),
        (Reply(422, {"message": "Unprocessable"}), SinkUnavailable),
        (Reply(400, b"No", {"X-Phoenix-Server-Version": "20.26.1"}), ScoresRejected),
        (Reply(422, {"detail": [{"msg": "No"}]}), ScoresRejected),
    ],
)
async def test_only_a_refusal_in_phoenixs_own_form_rejects_a_score(server, fault, error):
    server.fault = fault
    with pytest.raises(error):
        await get_sink("phoenix", base_url=server.url).record([a_score()])


@pytest.mark.parametrize(
    "odd", [a_score("x" * 4000), a_score("a\0"), a_score("odd", trace_id="t\0")], ids=range(3)
)
async def test_what_fails_phoenix_on_postgresql_is_cleaned_or_refused_by_name(server, odd):
    def as_on_postgresql(request):
        if request.path == "/graphql":  # as behind a gateway that does not pass it
            return Reply(404, b"Not Found")
        if b"\\u0000" in request.body or b"x" * 3000 in request.body:
            is_last = request.headers["connection"] == "close"
            return Reply(500, b"Internal Server Error") if is_last else RESET
        stored.extend(annotations := json.loads(request.body)["data"])
        return Reply(200, {"data": annotations})

    stored, server.fault = [], as_on_postgresql
    sink = get_sink("phoenix", base_url=server.url)
    with pytest.raises(ScoresRejected, match="PostgreSQL") as raised:
        await sink.record([a_score(explanation="a\0b", source={"c\0": "d\0"}), odd])
    assert list(raised.value.reasons) == [odd.id]
    assert [(a["result"]["explanation"], a["metadata"]["c"]) for a in stored] == [("ab", "d")]
    server.fault = Reply(500, b"Internal Server Error")
    with pytest.raises(SinkUnavailable):
        await sink.record([a_score()])


async def test_an_old_server_is_named_as_the_cause(server):
    def as_version_13(request):
        if request.path == "/v1/projects":
            return Reply(200, {"data": [{"name": "default", "id": "p"}]})
        return Reply(404, b"Not Found", {"X-Phoenix-Server-Version": "13.2.0"})

    server.fault = as_version_13
    sink = get_sink("phoenix", base_url=server.url)
    with pytest.raises(SinkUnavailable, match=r"version 13\.2, too old for deleting.*15\.4"):
        await sink.delete(a_score())
    with pytest.raises(SinkUnavailable, match=r"too old for reading.*13\.15"):
        await anext(sink.read_scores())
    with pytest.raises(SinkUnavailable, match=r"too old for a project's configs.*17\.16"):
        await get_config_store("phoenix", base_url=server.url).names()


@pytest.mark.parametrize(
    ("variables", "path"),
    [
        ({"PHOENIX_HOST": "{url}/phoenix"}, "/phoenix"),
        ({"PHOENIX_HOST": "127.0.0.1:{port}"}, ""),
        ({"PHOENIX_HOST": "0.0.0.0", "PHOENIX_PORT": "{port}"}, ""),
        ({"PHOENIX_COLLECTOR_ENDPOINT": "{url}/s/team//v1/traces/?tenant=a"}, "/s/team"),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "{url}/otel/v1/traces"}, "/otel"),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "{url}/collector", "PHOENIX_HOST": "{url}"}, ""),
    ],
)
async def test_the_server_is_found_by_its_variables(server, monkeypatch, variables, path):
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(url=server.url, port=server.url.split(":")[-1]))
    server.fault = Reply(200, {"data": [{"id": "one"}]})
    sink = get_sink("phoenix")
    assert server.url in repr(sink)
    await sink.record([a_score()])
    assert server.requests[0].path == f"{path}/v1/trace_annotations"


async def test_reading_waits_out_rate_limits_and_never_ends_early(server):
    def as_phoenix(request):
        if len(server.requests) % 2:
            return Reply(429, b"", {"Retry-After": 0})
        if request.path == "/v1/projects":
            return Reply(200, {"data": [{"name": "default", "id": "p"}]})
        if request.path.endswith("/traces"):
            return Reply(200, {"data": [{"trace_id": "t", "spans": []}]})
        return Reply(200, {"data": []}) if request.path.endswith("/sessions") else Reply(500)

    server.fault = as_phoenix
    with pytest.raises(SinkUnavailable, match="answered 500"):
        await anext(get_sink("phoenix", base_url=server.url).read_scores())


def test_the_destination_is_the_server_with_its_path(server):
    url = server.url.replace("//", "//user:hunter2@") + "/s/team/v1/traces?key=hunter2"
    sink = get_sink("phoenix", base_url=url, project="chat", api_key="hunter2")
    assert sink.destination == f"{server.url}/s/team"


async def test_the_projects_of_experiments_and_their_evaluators_are_read_too(server):
    server.fault = Reply(200, {"data": []})
    assert [score async for score in get_sink("phoenix", base_url=server.url).read_scores()] == []
    [request] = server.requests
    kinds = ("experiment", "dataset_evaluator")
    assert [request.query[f"include_{kind}_projects"] for kind in kinds] == ["true", "true"]
