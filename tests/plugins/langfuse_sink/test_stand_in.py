"""The stand-in agrees with what Langfuse's own validation code did."""

import json
from pathlib import Path

import httpx
import pytest

from tests.support import langfuse as stand_in

CASES = json.loads(Path(stand_in.__file__).with_name("langfuse-cases.json").read_text())


@pytest.fixture
def post(langfuse):
    auth = (langfuse.public_key, stand_in.SECRET_KEY)
    with httpx.Client(base_url=langfuse.url, auth=auth, verify=False) as client:
        yield lambda path, body: client.post(
            path, content=json.dumps(body), headers={"content-type": "application/json"}
        )


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_it_accepts_what_langfuse_accepts(langfuse, post, case):
    langfuse.takes_arrays = False  # as on the servers that the cases come from
    reply = post(case["endpoint"].removeprefix("POST "), case["body"])
    accepted = reply.is_success and not reply.json().get("errors")
    assert accepted == case["accepted"], case["why"]


@pytest.mark.parametrize(
    ("ties", "second_id", "second_time", "values"),
    [
        ("event id", "c", "01T10:00:00.001", [2]),
        ("event id", "a", "01T09:59:59.999", [1]),
        ("event id", "c", "01T10:00:00.0009", [1]),
        ("event id", "a", "01T10:00:00", [2]),
        ("upload time", "c", "01T10:00:00", [2]),
        ("upload time", "c", "02T10:00:00", [1, 2]),
    ],
)
def test_it_replaces_as_langfuse_does(langfuse, post, ties, second_id, second_time, values):
    langfuse.ties = ties
    for value, event_id, time in ((1, "b", "01T10:00:00"), (2, second_id, second_time)):
        body = {"id": "s", "name": "n", "traceId": "t", "value": value}
        event = {"id": event_id, "type": "score-create", "timestamp": f"2026-09-{time}Z"}
        post("/api/public/ingestion", {"batch": [event | {"body": body}]})
    assert [row["value"] for row in langfuse.rows] == values


def ingest(post, second, **fields):
    body = {"id": "s", "name": "n", "traceId": "t", "value": 1, **fields}
    event = {"id": f"e{second}", "type": "score-create", "body": body}
    reply = post(
        "/api/public/ingestion", {"batch": [event | {"timestamp": f"2026-09-01T10:00:0{second}Z"}]}
    )
    return [item["status"] for item in reply.json()["successes"] + reply.json()["errors"]]


@pytest.mark.parametrize(
    ("field", "first", "later", "kept"),
    [
        ("comment", "a", {}, "a"),
        ("comment", "a", {"comment": None}, None),
        ("observationId", "a", {"observationId": None}, None),
        ("source", "EVAL", {}, None),
        ("source", "EVAL", {"source": None}, "EVAL"),
        ("queueId", "a", {}, None),
        ("environment", "a", {"environment": "b"}, "a"),
        ("metadata", {"a": "x"}, {"metadata": {"b": "y"}}, {"a": "x", "b": "y"}),
    ],
)
def test_it_merges_fields_as_langfuse_does(langfuse, post, field, first, later, kept):
    ingest(post, 1, **{field: first})
    ingest(post, 2, **later)
    assert [row.get(field) for row in langfuse.rows] == [kept]


def test_a_score_that_fails_its_config_is_accepted_and_dropped(langfuse, post):
    config = langfuse.add_config(name="stars", dataType="NUMERIC", minValue=1, maxValue=5)["id"]
    for fields in (
        {"configId": "unknown"},
        {"configId": config, "value": 9},
        {"source": "ANNOTATION"},
    ):
        assert (ingest(post, 1, **fields), langfuse.rows) == ([201], [])
    ingest(post, 2, configId=config)
    assert [row["name"] for row in langfuse.rows] == ["stars"]


def test_it_lists_and_deletes_as_langfuse_does(langfuse, post):
    langfuse.seconds_per_delete = 120
    texts = {"a": "1.10", "b": "1e5", "c": "null", "d": "007", "__proto__": "x"}
    for score_id in "st":
        ingest(post, 1, id=score_id, metadata=texts)
    auth = (langfuse.public_key, stand_in.SECRET_KEY)
    with httpx.Client(base_url=f"{langfuse.url}/api/public", auth=auth, verify=False) as client:
        statuses = [client.delete(f"/scores/{name}").status_code for name in ("s", "t", "%00")]
        statuses += [client.get(path).status_code for path in ("/v2/scores", "/v3/scores?page=1")]
        [row] = client.get("/v3/scores?fields=details").json()["data"]
    assert statuses == [202, 202, 500, 404, 400]
    assert (row["id"], row["metadata"]) == ("t", {"a": 1.1, "b": 100_000, "c": None, "d": "007"})
