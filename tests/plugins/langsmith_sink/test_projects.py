"""Which server and project the sink means, and what it says is stored there."""

import json
from datetime import UTC, datetime
from uuid import uuid4

import pytest

from scorewire import InvalidOption, SinkUnavailable, get_sink
from tests.support.langsmith import API_KEY, RUN, LangSmithStandIn
from tests.support.samples import SPAN, a_score
from tests.support.server import Reply

NOW = datetime.now(UTC)


def rows_by_project(langsmith):
    names = {project_id: name for name, project_id in langsmith.projects.items()}
    return sorted((names[row["session_id"]], row["score"]) for row in langsmith.rows)


async def test_the_destination_is_the_project_and_not_its_name(langsmith, sink):
    first = await sink.destination()
    assert first == f"{langsmith.url}/sessions/{langsmith.projects['chat']}"
    options = langsmith.options | {"base_url": f"{langsmith.url}/api/v1/"}
    assert await get_sink("langsmith", **options).destination() == first
    langsmith.projects["chat"] = str(uuid4())
    assert await sink.destination() != first


async def test_each_project_has_its_own_copy_of_a_score(langsmith, sink):
    def score(value):
        return a_score(value=value, trace_id=None, session_id="chat-7", timestamp=NOW)

    async with get_sink("langsmith", **langsmith.options | {"project": "other"}) as second:
        await sink.record([score(1)])
        assert await second.fetch([score(1)]) == []
        await second.delete(score(1))
        await second.record([score(2)])
        assert rows_by_project(langsmith) == [("chat", 1), ("other", 2)]
        await sink.delete(score(1))
        await second.record([score(3)])
        assert rows_by_project(langsmith) == [("other", 3)]
        assert (
            await second.fetch([score(3)]) == [s async for s in second.read_scores()] == [score(3)]
        )
        await second.delete(score(3))
    assert langsmith.rows == []


@pytest.mark.parametrize(
    ("retention", "options", "days"),
    [
        ({}, {}, None),
        ({"trace_tier": "shortlived", "longlived_ttl_days": 90}, {}, 14),
        ({"trace_tier": "shortlived"}, {"extend_retention": "true"}, 180),
        ({"trace_tier": "longlived", "longlived_ttl_days": 90}, {}, 90),
        ({"trace_tier": "shortlived"}, {"lookback_days": "30"}, 30),
        ({"trace_tier": "shortlived"}, {"lookback_days": "inf"}, None),
    ],
)
async def test_it_sees_as_far_back_as_traces_are_kept(langsmith, retention, options, days):
    langsmith.retention = retention
    async with get_sink("langsmith", **langsmith.options | options) as sink:
        assert await sink.lookback_days() == days
        await sink.record([a_score(trace_id=RUN)])
    assert langsmith.bodies("POST")[0]["extend_trace_retention"] == ("extend_retention" in options)


async def test_scores_on_many_runs_are_fetched_together(langsmith, sink):
    scores = [a_score(f"s{n}", trace_id=str(uuid4()), timestamp=NOW) for n in range(12)]
    await sink.record([*scores[:10], a_score("another", trace_id=scores[0].trace_id)])
    langsmith.requests.clear()
    assert await sink.fetch([*scores, a_score("on no run")]) == scores[:10]
    assert len(langsmith.requests) == 1
    langsmith.fault = Reply(429, {"detail": "Rate limit exceeded"}, {"Retry-After": "7"})
    with pytest.raises(SinkUnavailable) as raised:
        await sink.fetch(scores)
    assert (raised.value.retry_after, len(langsmith.requests)) == (7, 2)


@pytest.mark.parametrize(
    "fields",
    [
        *({"value": value} for value in (1 / 3, 0.00004, 123_456.789012, 99_999.99996)),
        {"value": False, "data_type": "BOOLEAN", "explanation": "\0"},
        {"value": "a\0b", "data_type": "TEXT", "name": "c\0d", "source": {"actor": "e\0f"}},
        {"span_id": SPAN, "session_id": "chat-7"},
        {"span_id": str(uuid4()).upper()},
    ],
    ids=lambda fields: "-".join(fields),
)
async def test_as_stored_is_what_comes_back(sink, fields):
    await sink.record([score := a_score(trace_id=RUN, timestamp=NOW, **fields)])
    assert await sink.fetch([score]) == [sink.as_stored(score)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_profiles_key_goes_to_no_other_server(langsmith, profiles, encoding):
    with LangSmithStandIn() as its_own:
        profile = {"api_url": its_own.url, "api_key": API_KEY}
        profiles.write_text(json.dumps({"profiles": {"default": profile}}), encoding)
        with pytest.raises(SinkUnavailable, match="403"):
            await get_sink("langsmith", base_url=langsmith.url, project="chat").destination()
        found = await get_sink("langsmith", base_url=its_own.url, project="chat").destination()
    assert found.startswith(its_own.url)
    assert "x-api-key" not in langsmith.requests[0].headers


@pytest.mark.parametrize(
    ("variables", "saved", "message"),
    [
        ({"PROFILE": "eu"}, '{"profiles": {}}', "no profile 'eu'"),
        ({}, f'{{"profiles": {{"default": {{"api_key": "{API_KEY}"', "cannot be read"),
        ({"AGENT_ID": "support"}, "{}", "set both"),
        ({"AGENT_ID": "support", "AGENT_ENVIRONMENT": "local", "PROJECT": "a"}, "{}", "or else"),
    ],
)
def test_unclear_settings_are_refused(langsmith, profiles, monkeypatch, variables, saved, message):
    profiles.write_text(saved)
    for name, value in variables.items():
        monkeypatch.setenv(f"LANGSMITH_{name}", value)
    with pytest.raises(InvalidOption, match=message) as raised:
        get_sink("langsmith", base_url=langsmith.url)
    assert API_KEY not in str(raised.value)


async def test_an_unknown_agent_is_an_outage_and_not_the_default_project(langsmith, monkeypatch):
    monkeypatch.setenv("LANGSMITH_AGENT_ID", "support")
    monkeypatch.setenv("LANGSMITH_AGENT_ENVIRONMENT", "staging")
    with pytest.raises(SinkUnavailable, match="no agent 'support' in 'staging'"):
        await get_sink("langsmith", base_url=langsmith.url, api_key=API_KEY).destination()
