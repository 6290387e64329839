"""The sink's requests beside those of LangSmith's own SDK, for the same feedback."""

import json
from datetime import UTC, datetime

import pytest

from scorewire import get_sink
from tests.support.langsmith import API_KEY, RUN
from tests.support.samples import SPAN, TRACE, a_score

ID = "6f1c1d0e-3b7a-5c55-9a11-0d2e4f6a8b9c"
WORKSPACE = "11111111-2222-4333-8444-555555555555"


@pytest.fixture
def sdk(langsmith):
    from langsmith import Client  # slow to import

    client = Client(
        api_url=langsmith.url, api_key=API_KEY, workspace_id=WORKSPACE, auto_batch_tracing=False
    )
    yield client
    client.close()


@pytest.fixture
async def sink(langsmith):
    async with get_sink("langsmith", **langsmith.options, workspace_id=WORKSPACE) as opened:
        yield opened


def last(langsmith, method, path=""):
    """The latest such request, without the two times, which the SDK cannot be told."""
    request = [r for r in langsmith.requests if r.method == method and r.path.startswith(path)][-1]
    body = json.loads(request.body or "{}")
    for time in {"created_at", "modified_at"} & body.keys():
        body[time] = datetime.fromisoformat(body[time]).tzinfo
    keys = {name: request.headers[name] for name in ("x-api-key", "x-tenant-id")}
    content_type = request.headers["content-type"] if body else None
    return request.path, keys, content_type, json.dumps(body, sort_keys=True, default=str)


async def test_each_kind_of_score_is_created_as_the_sdk_creates_it(langsmith, sink, sdk):
    from langsmith.integrations.otel import langsmith_run_id_from_otel_span_id

    span_run = langsmith_run_id_from_otel_span_id(int(SPAN, 16))
    for ours, theirs in [
        ({"value": 2 / 3}, {"score": 2 / 3}),
        ({"value": 0, "explanation": "Größe"}, {"score": 0.0, "comment": "Größe"}),
        ({"value": False, "data_type": "BOOLEAN"}, {"score": False}),
        ({"value": "warm", "data_type": "CATEGORICAL"}, {"value": "warm"}),
        ({"value": "Too long.", "data_type": "TEXT"}, {"value": "Too long."}),
        ({"value": 173_711.25}, {"value": 173_711.25}),
        ({"evaluator": "judge"}, {"score": 4.0, "feedback_source_type": "model"}),
        ({"trace_id": TRACE, "span_id": SPAN}, {"score": 4.0, "run_id": span_run}),
        ({"span_id": ID}, {"score": 4.0, "run_id": ID, "trace_id": RUN}),
        ({"trace_id": None, "session_id": "c7"}, {"score": 4.0, "run_id": None, "thread_id": "c7"}),
    ]:
        await sink.record([a_score(ID, **{"trace_id": RUN} | ours)])
        sent = last(langsmith, "POST")
        [row] = langsmith.rows
        langsmith.rows.clear()
        sdk.create_feedback(
            **{"run_id": RUN} | theirs,
            key="review.rating",
            feedback_id=ID,
            session_id=langsmith.projects["chat"],
            source_info=row["feedback_source"]["metadata"],
            extend_trace_retention=False,
        )
        assert sent == last(langsmith, "POST")
        langsmith.rows.clear()


async def test_looking_up_editing_and_deleting_are_as_the_sdk_does_them(langsmith, sink, sdk):
    await sink.record([a_score(ID, trace_id=RUN, explanation="Why.")])
    assert str(sdk.read_project(project_name="chat").id) == langsmith.projects["chat"]
    ours, theirs = (r.query for r in langsmith.requests if r.path == "/sessions")
    assert ours == {name: text.lower() for name, text in theirs.items()}

    await sink.record([a_score(ID, trace_id=RUN, value=1 / 3, revision=1)])
    sent = last(langsmith, "PATCH"), last(langsmith, "GET", "/feedback/")
    sdk.update_feedback(ID, score=1 / 3, value=None, comment=None)
    assert sdk.read_feedback(ID).score == 0.3333
    assert sent == (last(langsmith, "PATCH"), last(langsmith, "GET", "/feedback/"))

    await sink.delete(a_score(ID, trace_id=RUN))
    sent = last(langsmith, "DELETE")
    langsmith.add(id=ID)
    sdk.delete_feedback(ID)
    assert sent == last(langsmith, "DELETE")


async def test_each_reads_what_the_other_wrote(langsmith, sink, sdk):
    time = datetime(2026, 1, 2, tzinfo=UTC)
    await sink.record([a_score(ID, trace_id=RUN, timestamp=time, explanation="Why.")])
    [read] = sdk.list_feedback(run_ids=[RUN], feedback_key=["review.rating"])
    assert (str(read.id), read.score, read.comment) == (ID, 4, "Why.")
    assert read.created_at.replace(tzinfo=UTC) == time

    made = sdk.create_feedback(RUN, "tone", value="warm", session_id=langsmith.projects["chat"])
    found = {score.id: (score.value, score.timestamp) async for score in sink.read_scores()}
    assert found == {ID: (4, time), f"langsmith:{made.id}": ("warm", made.created_at)}


async def test_several_runs_are_listed_as_the_sdk_lists_them(langsmith, sink, sdk):
    await sink.fetch([a_score(run, trace_id=run) for run in (RUN, ID)])
    list(sdk.list_feedback(run_ids=[RUN, ID]))
    ours, theirs = (r.query["run"] for r in langsmith.requests if r.path == "/feedback")
    assert ours == theirs == f"{RUN} {ID}"


@pytest.mark.parametrize("api_path", ["", "/api/v1"])
async def test_a_profile_and_an_agent_lead_where_they_lead_the_sdk(
    langsmith, profiles, monkeypatch, api_path
):
    from langsmith import Client, agent_address

    mine = {"api_url": langsmith.url + api_path, "api_key_env": "KEY", "workspace_id": WORKSPACE}
    profiles.write_text(json.dumps({"current_profile": "mine", "profiles": {"mine": mine}}))
    monkeypatch.setenv("KEY", API_KEY)
    monkeypatch.setenv("LANGSMITH_AGENT_ID", "support")
    monkeypatch.setenv("LANGSMITH_AGENT_ENVIRONMENT", "production")
    async with get_sink("langsmith") as sink:
        assert langsmith.url in repr(sink)
        await sink.record([a_score(trace_id=RUN)])
    ours = last(langsmith, "GET", "/api/v1/sessions/resolutions")
    for part in ("ID", "ENVIRONMENT"):  # the SDK would remember them for later tests
        monkeypatch.delenv(f"LANGSMITH_AGENT_{part}")
    sdk = Client(auto_batch_tracing=False)
    assert sdk.api_url.startswith(langsmith.url)
    resolved = await sdk.sessions.resolve(**agent_address("support", "production"))
    sdk.close()
    assert ours == last(langsmith, "GET", "/api/v1/sessions/resolutions")
    assert langsmith.rows[0]["session_id"] == resolved.session_id == langsmith.projects["other"]
