"""The routes, called in process."""

import json
import time

import httpx
import pytest
from fastapi import FastAPI
from hypothesis import example, given, settings
from hypothesis import strategies as st
from starlette.applications import Starlette

from scorewire import InvalidValue
from scorewire_server import create_app
from tests.plugins.server.models import Stars, Survey, Thumbs
from tests.plugins.server.serving import SECRET, STARS, bearer, values

SURVEY = "/v1/feedback/served/survey%20%C3%A9"
BACK_END = {"scope": "scores", "type": None, "sub": None, "trace_id": None}


def score(n, **changes):
    usual = {"name": "judge.ok", "value": True, "data_type": "BOOLEAN", "trace_id": f"t{n}"}
    return {"id": f"s{n}", **usual, "evaluator": "judge", **changes}


async def test_give_read_edit_and_withdraw(client, workspace):
    ada = bearer(session_id="chat", key="answer", source={"model": "small"})
    assert (await client.get(STARS, headers=ada)).status_code == 404
    reply = await client.put(STARS, json={"rating": 2, "comment": "Zu spät"}, headers=ada)
    assert reply.json() == {"rating": 2, "comment": "Zu spät"}
    naming = {"actor": "ada", "trace_id": "t1", "key": "answer"}
    assert await workspace.get(Stars, **naming) == Stars(rating=2, comment="Zu spät")

    await client.put(STARS, json={"rating": 5}, headers=ada)
    head = await workspace.head_seq()
    await client.put(STARS, json={"rating": 5}, headers=ada)
    reply = await client.get(STARS, params={"rating": 1}, headers=ada)
    assert (reply.json()["rating"], reply.headers["cache-control"]) == (5, "no-store")
    assert "set-cookie" not in reply.headers
    assert await workspace.head_seq() == head
    [stored] = workspace.find_sync(session_id="chat")
    assert (stored.value, stored.source["model"], stored.source["actor"]) == (5, "small", "ada")

    assert (await client.get(STARS, headers=bearer(sub="bo", key="answer"))).status_code == 404
    assert [(await client.delete(STARS, headers=ada)).status_code for _ in "12"] == [204, 404]
    assert values(workspace) == {}


async def test_a_wrong_method_or_route_is_refused_in_the_usual_form(client):
    posted = await client.post(STARS, json={"rating": 2}, headers=bearer())
    assert (posted.status_code, "PUT" in posted.headers["allow"]) == (405, True)
    assert posted.json()["detail"] == "this route takes DELETE, GET, HEAD, PUT"
    assert (await client.get("/v2")).json() == {"detail": "Not Found", "fields": {}}


async def test_a_reply_can_be_sent_back_despite_aliases_and_computed_fields(client):
    ada = bearer(type=Survey.feedback_type)
    await client.put(SURVEY, json={"recommend": 9, "tone": "warm", "theNote": "a"}, headers=ada)
    read = (await client.get(SURVEY, headers=ada)).json()
    assert read["note"] == "a"
    assert (await client.put(SURVEY, json=read, headers=ada)).json() == read


@pytest.mark.parametrize("name", ["actor", "trace_id", "key", "source", "timestamp"])
async def test_a_request_cannot_change_what_the_token_binds(client, workspace, name):
    reply = await client.put(STARS, json={"rating": 1, name: "other"}, headers=bearer())
    assert (reply.status_code, list(reply.json()["fields"])) == (422, [name])
    await client.put(STARS, json={"rating": 1}, params={name: "other"}, headers=bearer())
    [stored] = workspace.find_sync(actor="ada", trace_id="t1")
    assert "other" not in repr(stored)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b'{"recommend": 11, "tone": "warm"}', "recommend: Input should be less"),
        (b'{"recommend": 1}', "tone: Field required"),
        (b'{"recommend": 1, "tone": "warm", "rubric": {"clear": true}}', "rubric.depth"),
        (b'{"recommend": 1, "tone": "warm", "share": NaN}', "share"),
        (b'{"recommend": 1, "tone": "warm", "price": "1e999"}', "price"),
        (b'{"recommend": 1, "tone": "warm", "note": 7}', "a validator of Survey"),
        (b'{"recommend": 1, "tone": "warm", "note": "\\ud800"}', "Invalid JSON"),
        (b'{"recommend": %s}' % (b"9" * 9000), "Invalid JSON"),
        (b"[" * 60_000, "Invalid JSON"),
        (b"\xff\xfe{}", "Invalid JSON"),
        (b"", "Invalid JSON"),
        (b"null", "should be an object"),
    ],
    ids=lambda part: repr(part[:60]),
)
async def test_a_bad_body_is_refused_by_field(client, workspace, body, words):
    reply = await client.put(SURVEY, content=body, headers=bearer(type=Survey.feedback_type))
    assert (reply.status_code, words in reply.json()["detail"]) == (422, True)
    assert await workspace.head_seq() == 0


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)
SCORE_FIELDS = "id name value data_type trace_id span_id timestamp source revision confidence"


@settings(max_examples=100)
@given(st.sampled_from(SCORE_FIELDS.split()), st.sampled_from([*Survey.model_fields]), ANY_JSON)
@example("revision", "extra", 2**70)
async def test_no_json_is_a_server_error(client, score_field, field, value):
    body = json.dumps({"recommend": 1, "tone": "warm", field: value})
    reply = await client.put(SURVEY, content=body, headers=bearer(type=Survey.feedback_type))
    assert reply.status_code in (200, 422, 429)
    body = json.dumps([score(1) | {score_field: value}])
    reply = await client.post("/v1/scores", content=body, headers=bearer(**BACK_END))
    assert reply.status_code in (200, 422)


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize(
    ("method", "route", "claims", "kilobytes"),
    [("PUT", STARS, {}, 64), ("POST", "/v1/scores", BACK_END, 5 * 1024)],
)
async def test_a_large_body_is_refused_unread(client, method, route, claims, kilobytes, declared):
    content = b'{"rating": 1}' if method == "PUT" else b"[]"
    reply = await client.request(
        method, route, content=content.ljust(kilobytes * 1024), headers=bearer(**claims)
    )
    assert reply.status_code == 200
    read = []

    async def chunks():
        for n in range(2 * kilobytes):
            read.append(n)
            yield b" " * 1024

    length = {"Content-Length": str(2048 * kilobytes)} if declared else {}
    reply = await client.request(method, route, content=chunks(), headers=bearer(**claims) | length)
    assert (reply.status_code, len(read)) == (413, 0 if declared else kilobytes + 1)


async def test_a_batch_of_scores_is_stored_whole_or_not_at_all(client, workspace):
    async def post(scores):
        return await client.post("/v1/scores", json=scores, headers=bearer(**BACK_END))

    assert (await post([score(n) for n in range(1001)])).status_code == 413
    reply = await post([score(0), score(1, confidence=2)])
    assert (reply.status_code, list(reply.json()["fields"])) == (422, ["1.confidence"])
    assert await workspace.head_seq() == 0
    assert (await post([score(n) for n in range(1000)])).json() == {"accepted": 1000}
    assert len(list(workspace.find_sync(evaluator="judge"))) == 1000


async def test_one_person_writes_one_target_sixty_times_a_minute(client, workspace, monkeypatch):
    async def put(rating, **claims):
        return await client.put(STARS, json={"rating": rating}, headers=bearer(**claims))

    assert {(await put(1 + n % 2, jti=str(n))).status_code for n in range(60)} == {200}
    refused = await put(5, session_id="the same feedback")
    assert (refused.status_code, 0 < int(refused.headers["retry-after"]) <= 60) == (429, True)
    assert (await client.delete(STARS, headers=bearer())).status_code == 429
    assert (await client.get(STARS, headers=bearer())).json()["rating"] == 2
    assert [
        (await put(3, **other)).status_code for other in ({"sub": "bo"}, {"trace_id": "t2"})
    ] == [200, 200]
    clock = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + int(refused.headers["retry-after"]))
    assert (await put(5)).status_code == 200


async def test_an_outage_is_a_503_that_is_logged_once(client, workspace, caplog):
    assert (await client.get("/healthz")).json() == {"status": "ok"}
    workspace.close()
    for reply in [
        await client.put(STARS, json={"rating": 1}, headers=bearer()),
        await client.get(STARS, headers=bearer()),
        await client.delete(STARS, headers=bearer()),
        await client.post("/v1/scores", json=[score(1)], headers=bearer(**BACK_END)),
        await client.get("/healthz"),
    ]:
        assert (reply.status_code, reply.headers["retry-after"]) == (503, "5")
    assert caplog.text.count("answering 503") == 1


@pytest.mark.parametrize(
    ("origins", "allowed"), [([], False), (["HTTPS://App.example:443/", "http://a:1"], True)]
)
async def test_only_named_origins_are_allowed(workspace, client_of, origins, allowed):
    client = client_of(create_app(workspace, secret=SECRET, types=[Stars], origins=origins))
    for origin in ("https://app.example", "https://app.example.org", "http://app.example", "null"):
        asking = {"Origin": origin, "Access-Control-Request-Method": "PUT"}
        for reply in [
            await client.options(STARS, headers=asking),
            await client.get(STARS, headers={"Origin": origin}),
        ]:
            expected = origin if allowed and origin == "https://app.example" else None
            assert reply.headers.get("access-control-allow-origin") == expected
            assert "access-control-allow-credentials" not in reply.headers


@pytest.mark.parametrize("origin", ["*", "app.example", "https://*.example", "https://a/chat"])
def test_an_origin_that_could_never_match_is_refused(workspace, origin):
    with pytest.raises(InvalidValue, match="a scheme and a host"):
        create_app(workspace, secret=SECRET, types=[Stars], origins=[origin])


@pytest.mark.parametrize("framework", [FastAPI, Starlette])
async def test_it_mounts_and_describes_each_type(workspace, framework):
    app = framework()
    app.mount("/votes", create_app(workspace, secret=SECRET, types=[Stars, Thumbs]))
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test/votes")
    assert (await client.put(STARS, json={"rating": 3}, headers=bearer())).status_code == 200
    assert (await client.put(STARS, json={"rating": 3})).status_code == 401
    unserved = await client.get(SURVEY, headers=bearer(type=Survey.feedback_type))
    assert "only ['served_stars', 'served_thumbs']" in unserved.json()["detail"]

    document = (await client.get("/openapi.json")).json()
    assert document["servers"] == [{"url": "/votes"}]
    body = document["paths"][STARS]["put"]["requestBody"]["content"]["application/json"]
    assert body["schema"] == {"$ref": "#/components/schemas/Stars"}
    assert document["components"]["schemas"]["Stars"]["properties"]["rating"]["maximum"] == 5
    assert set(document["paths"]) == {STARS, "/v1/feedback/served_thumbs", "/v1/scores", "/healthz"}
