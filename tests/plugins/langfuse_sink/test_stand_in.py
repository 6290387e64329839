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
