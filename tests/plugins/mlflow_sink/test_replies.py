"""Replies that a healthy server of today never gives, from a few lines that imitate MLflow."""

import json
from datetime import UTC, datetime

import pytest

from scorewire import (
    ScoreConfig,
    ScoresRejected,
    SinkUnavailable,
    TargetsMissing,
    get_config_store,
    get_sink,
)
from tests.support.samples import SPAN, TRACE, a_score
from tests.support.server import LOGIN_PAGE, RESET, TO_LOGIN, LoopbackServer, Reply

HTML = {"Content-Type": "text/html"}
DENIED = Reply(403, b"Permission denied", HTML)
ABSENT = Reply(404, {"error_code": "RESOURCE_DOES_NOT_EXIST", "message": "Not found"})
ASSESSMENTS = f"/api/3.0/mlflow/traces/tr-{TRACE}/assessments"
FULL = a_score(span_id=SPAN, explanation="Why.", timestamp=datetime(2026, 1, 2, tzinfo=UTC))


class Echo(LoopbackServer):
    """Answers a write with what was sent, after `garble`."""

    def __init__(self):
        super().__init__()
        self.garble = dict

    def handle(self, request):
        if request.path.endswith("/experiments/search"):
            return Reply(200, {"experiments": [{"experiment_id": "0"}]})
        if request.method == "GET":
            return Reply(200, {"trace": {"trace_info": {"trace_id": f"tr-{TRACE}"}}})
        if request.method == "DELETE" or request.path.endswith("/traces/search"):
            return Reply(200, {})
        return Reply(200, {"assessment": self.garble(json.loads(request.body)["assessment"])})

    @property
    def writes(self):
        return [(r.method, r.path) for r in self.requests if "/assessments" in r.path]


@pytest.fixture
def server():
    with Echo() as started:
        yield started


@pytest.fixture
async def sink(server):
    async with get_sink("mlflow", base_url=server.url, token="t0ken-secret") as opened:
        yield opened


@pytest.mark.parametrize("revision", [0, 1])
@pytest.mark.parametrize(
    "damage",
    [
        {"feedback": {"value": None}},
        {"feedback": {"value": True}},
        {"metadata": {}},
        {"rationale": ""},
        {"span_id": None},
        {"assessment_name": "review"},
        {"source": {"source_type": "SOURCE_TYPE_UNSPECIFIED"}},
        {"create_time": "2026-05-05T00:00:00Z"},
    ],
    ids=str,
)
async def test_a_200_that_lost_a_field_is_undone_and_refused(server, sink, damage, revision):
    server.garble = lambda sent: sent | damage
    with pytest.raises(ScoresRejected, match=f"s1: MLflow did not keep its {next(iter(damage))}$"):
        await sink.record([FULL.model_copy(update={"revision": revision, "value": 1.0})])
    assert server.writes[-1] == ("DELETE", f"{ASSESSMENTS}/s1")


async def test_a_store_that_chooses_its_own_ids_is_an_outage(server, sink):
    server.garble = lambda sent: sent | {"assessment_id": "a-1"}
    with pytest.raises(SinkUnavailable, match="--backend-store-uri"):
        await sink.record([FULL])
    assert server.writes[-1] == ("DELETE", f"{ASSESSMENTS}/a-1")


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [
        (500, "INTERNAL_ERROR", "Failed to create assessment due to a constraint violation."),
        (400, "BAD_REQUEST", "(sqlite3.IntegrityError) UNIQUE constraint failed"),
        (400, "BAD_REQUEST", "(pymysql.err.IntegrityError) (1062, Duplicate entry)"),
    ],
)
async def test_each_versions_conflict_leads_to_an_update(server, sink, status, code, message):
    conflict = Reply(status, {"error_code": code, "message": message})
    server.fault = lambda request: conflict if request.method == "POST" else None
    await sink.record([FULL])
    assert server.writes == [("POST", ASSESSMENTS), ("PATCH", f"{ASSESSMENTS}/s1")]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (LOGIN_PAGE, "without confirming"),
        (Reply(200, {"ok": True}), "without confirming"),
        (TO_LOGIN, "302"),
        (RESET, "no answer"),
        (Reply(400, b"<html>Plain HTTP to a TLS port</html>", HTML), "400"),
        (Reply(400, {"error_code": "BAD_REQUEST", "message": "no such column"}), "no such column"),
        (Reply(401, b"Bad token t0ken-secret"), r"Bad token \*\*\*"),
        (Reply(403, b"<html>Forbidden</html>", HTML), "403"),
        (Reply(403, b"Invalid Host header - possible DNS rebinding"), "ALLOWED_HOSTS"),
        (Reply(404, b"<html>Not Found</html>", HTML), "version 3.2 or later"),
        (Reply(500, {"error_code": "FEATURE_DISABLED"}), "FEATURE_DISABLED"),
    ],
)
async def test_only_mlflows_own_replies_settle_anything(server, sink, reply, cause):
    server.fault = lambda request: None if "/experiments/" in request.path else reply
    on_session = a_score(trace_id=None, session_id="chat-7")
    for call in (
        sink.record([FULL]),
        sink.record([a_score(revision=1)]),
        sink.record([on_session]),
        sink.delete(FULL),
        sink.delete(on_session),
        sink.delete(a_score("mlflow:a-1")),
        anext(sink.read_scores()),
    ):
        with pytest.raises(SinkUnavailable, match=cause):
            await call


async def test_a_403_is_a_missing_trace_only_if_the_trace_cannot_be_read(server, sink):
    server.fault = lambda request: DENIED if "/assessments" in request.path else None
    for call in (sink.record([FULL]), sink.delete(FULL)):
        with pytest.raises(SinkUnavailable, match="grant it edit rights"):
            await call
    server.fault = lambda request: DENIED if "/traces/" in request.path else None
    with pytest.raises(TargetsMissing):
        await sink.record([FULL])
    await sink.delete(FULL)


@pytest.mark.parametrize("reply", [ABSENT, DENIED])
async def test_a_wrong_workspace_or_account_is_no_missing_trace(server, sink, reply):
    server.fault = reply
    for call in (sink.record([FULL]), sink.delete(FULL)):
        with pytest.raises(SinkUnavailable):
            await call


@pytest.mark.parametrize(
    "reply",
    [Reply(400, {"error_code": "INVALID_PARAMETER_VALUE"}), Reply(413, b"<html></html>", HTML)],
)
async def test_a_refusal_names_its_score_alone(server, sink, reply):
    server.fault = lambda request: reply if b"bad" in request.body else None
    with pytest.raises(ScoresRejected) as caught:
        await sink.record([a_score("bad"), FULL])
    assert (list(caught.value.reasons), len(server.writes)) == (["bad"], 2)


@pytest.mark.parametrize(
    ("fields", "cure"),
    [
        ({"trace_id": None}, "needs a target"),
        ({"trace_id": "trace:/catalog.schema/1", "session_id": "chat-7"}, "32 hex digits"),
        ({"trace_id": ".."}, "32 hex digits"),
        ({"trace_id": None, "session_id": "s" * 251}, "at most 250"),
        ({"name": "n" * 251}, "at most 250"),
    ],
)
async def test_a_score_that_has_no_place_is_refused_unsent(server, sink, fields, cure):
    with pytest.raises(ScoresRejected, match=cure):
        await sink.record([a_score(**fields)])
    assert server.requests == []


async def test_what_is_sent_fits_postgresql_and_mysql(server, sink):
    fields = {"name": "a\0b", "explanation": "c\0d", "source": {"actor": "\0" + "e" * 300}}
    await sink.record([a_score(key, **fields) for key in ("x" * 51, "Case", "case", "a/b", "a\0")])
    sent = [json.loads(request.body)["assessment"] for request in server.requests]
    assert {(a["assessment_name"], a["rationale"], a["source"]["source_id"]) for a in sent} == {
        ("ab", "cd", "e" * 250)
    }
    ids = {assessment["assessment_id"].lower() for assessment in sent}
    assert len(ids) == 5
    assert all(len(key) <= 50 and key.replace("-", "").isalnum() for key in ids)


async def test_a_listing_waits_out_a_rate_limit_but_a_write_does_not(server, sink):
    answers = iter([limited := Reply(429, b"", {"Retry-After": "0"}), None, limited, None, limited])
    server.fault = lambda _: next(answers, None)
    assert [score async for score in sink.read_scores()] == []
    with pytest.raises(SinkUnavailable, match="429"):
        await sink.record([FULL])


async def test_a_server_without_label_schemas_is_named_as_the_cause(server):
    server.fault = Reply(404, b"<html>Not Found</html>", HTML)
    async with get_config_store("mlflow", base_url=server.url) as store:
        for call in (store.names(), store.create(ScoreConfig("r.note", "r", "note", "TEXT"))):
            with pytest.raises(SinkUnavailable, match=r"version 3\.14 or later"):
                await call


async def test_another_vendors_span_id_is_rejected_by_name(server, sink):
    with pytest.raises(ScoresRejected, match="16 hex digits") as caught:
        await sink.record([a_score("datadog", span_id="12345"), a_score(span_id=SPAN)])
    assert (list(caught.value.reasons), len(server.writes)) == (["datadog"], 1)


async def test_the_destination_tells_apart_workspaces_and_rebuilt_servers(server):
    async def destination(created=1, **options):
        server.fault = Reply(200, {"experiment": {"experiment_id": "1", "creation_time": created}})
        return await get_sink("mlflow", base_url=server.url + "/", **options).destination()

    assert await destination(token="a-key") == server.url
    assert await destination(mlflow_workspace="default") == server.url
    assert await destination(mlflow_workspace="team") == f"{server.url}, workspace team"
    assert await destination(experiment="chat") == await destination(experiment_id="1")
    assert await destination(experiment="chat") != await destination(2, experiment="chat")
