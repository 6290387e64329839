import logging
from datetime import UTC, datetime, timedelta

import pytest

from scorewire import Score, ScoreConfig, SinkUnavailable, get_config_store, get_sink
from tests.support.phoenix import Chat
from tests.support.samples import a_score

pytestmark = pytest.mark.service

MOMENT = datetime(2026, 9, 29, 9, 30, 0, 123_456, UTC)


@pytest.fixture
async def sink(chat):
    async with get_sink("phoenix", **chat.options) as opened:
        yield opened


async def read(sink, **since):
    return sorted([score async for score in sink.read_scores(**since)], key=lambda s: s.name)


def stub_of(score):
    kept = score.model_dump(include={"id", "name", "trace_id", "span_id", "session_id"})
    return Score(**kept, value=0, data_type="NUMERIC")


async def test_our_scores_come_back_as_they_were_sent(sink, chat):
    trace = {"trace_id": chat.trace_id, "timestamp": MOMENT}
    person = {"source": {"actor": "42", "workspace_id": "w"}, "explanation": "Clear"}
    judge = {"evaluator": "judge", "version": "1.10", "confidence": 0.5}
    sent = [
        a_score("a", name="a", value=False, data_type="BOOLEAN", span_id=chat.span_id, **trace),
        a_score("b", name="b", value="true", data_type="CATEGORICAL", **trace, **judge),
        a_score("c", name="c", value="Fine", data_type="TEXT", **trace, **person),
        a_score("d", name="d", value=0, trace_id=None, session_id=chat.session_id, **person),
    ]
    await sink.record(sent)
    assert await read(sink) == await read(sink, since=MOMENT) == sent
    assert await read(sink, since=MOMENT + timedelta(microseconds=1)) == sent[-1:]


async def test_an_edit_that_drops_the_explanation_clears_it(sink, chat):
    for explanation in ("Too long", None):
        await sink.record([a_score(trace_id=chat.trace_id, explanation=explanation)])
        assert [a["result"]["explanation"] for a in chat.annotations()] == [explanation]


async def test_every_page_of_targets_and_of_annotations_is_read(sink, chat, phoenix):
    chats = [Chat(phoenix, chat.project, f"{n} & {'é' * 40}") for n in range(130)]
    chat.export(*chats)
    sent = [a_score(f"t{n}", trace_id=other.trace_id) for n, other in enumerate(chats)]
    sent += [a_score(f"s{n}", trace_id=None, session_id=c.session_id) for n, c in enumerate(chats)]
    sent += [a_score(f"m{n}", trace_id=chat.trace_id, span_id=chat.span_id) for n in range(510)]
    await sink.record(sent)
    await sink.record([a_score("t0", trace_id=chat.trace_id)])
    assert sorted(score.id for score in await read(sink)) == sorted(score.id for score in sent)


async def test_others_annotations_keep_their_authors(sink, chat, caplog):
    before = datetime.now(UTC) - timedelta(seconds=2)
    chat.annotate("span", "a", identifier="user-7", score=2, explanation="Curt")
    chat.annotate("trace", "b", by="LLM", label="made up", score=1, metadata={"model": {"v": 4}})
    chat.annotate("session", "c", explanation="Went well")
    chat.annotate("trace", "empty")
    rating, verdict, remark = scores = await read(sink, since=before)
    assert (rating.value, rating.explanation, rating.source) == (2, "Curt", {"actor": "user-7"})
    assert (rating.trace_id, rating.span_id) == (chat.trace_id, chat.span_id)
    assert (verdict.value, verdict.data_type, verdict.evaluator) == ("made up", "CATEGORICAL", "b")
    assert verdict.source == {"model": '{"v": 4}', "score": "1.0"}
    assert (remark.value, remark.source) == ("Went well", {"actor": "anonymous"})
    assert all(before <= score.timestamp <= datetime.now(UTC) for score in scores)
    assert caplog.text.count("is skipped") == 1
    chat.annotate("span", "a", identifier="user-7", score=5)
    edited, *_ = await read(sink)
    assert (edited.id, edited.value) == (rating.id, 5)


@pytest.mark.parametrize("kind", ["span", "trace", "session"])
async def test_anothers_annotation_is_deleted_alone_from_its_stub(sink, chat, phoenix, kind):
    other = Chat(phoenix, chat.project)
    chat.export(other)
    for target in (chat, other):
        target.annotate(kind, "tone", score=1)
        target.annotate(kind, "tone", identifier="shared", score=2)
        target.note(kind, "A note")
    scores = await read(sink)
    assert len(scores) == 6
    while scores:
        await sink.delete(stub_of(scores.pop()))
        assert await read(sink) == scores


async def test_deleting_an_absent_annotation_takes_two_requests(sink, chat, caplog):
    await sink.delete(a_score(trace_id="f" * 32))
    caplog.set_level(logging.INFO, "httpx")
    await sink.delete(a_score(trace_id=chat.trace_id))
    assert caplog.text.count("HTTP Request") == 2


async def test_a_named_project_is_read_alone_and_otherwise_all_are(sink, chat, phoenix):
    elsewhere = Chat(phoenix).export()
    await sink.record([a_score("elsewhere", trace_id=elsewhere.trace_id)])
    assert await read(sink) == []
    everything = await read(get_sink("phoenix", base_url=phoenix))
    assert "elsewhere" in [score.id for score in everything]
    with pytest.raises(SinkUnavailable, match="no project 'typo'"):
        await read(get_sink("phoenix", base_url=phoenix, project="typo"))


async def test_configs_come_back_as_phoenix_holds_them(chat):
    configs = {
        ScoreConfig("u.a", "u", "a", "NUMERIC", "How good", minimum=0, maximum=5),
        ScoreConfig("u.b", "u", "b", "BOOLEAN"),
        ScoreConfig("u.c", "u", "c", "CATEGORICAL", categories=("true", "false")),
        ScoreConfig("u.d", "u", "d", "TEXT"),
    }
    async with get_config_store("phoenix", **chat.options) as store:
        for config in configs:
            await store.create(config)
        assert set(await store.configs()) == configs


async def test_as_stored_is_what_comes_back(sink, chat):
    odd = [
        {"value": 1 / 3, "explanation": "\0", "session_id": chat.session_id},
        {"value": " a\0b ", "data_type": "TEXT", "explanation": " c\0d "},
        {"value": "", "data_type": "CATEGORICAL", "source": {"actor": "e\0f", "email": ""}},
        {"value": "", "data_type": "TEXT", "span_id": chat.span_id},
        {"value": True, "data_type": "BOOLEAN"},
    ]
    sent = [
        a_score(f"s{number}", name=f" n{number}\0 ", trace_id=chat.trace_id, **fields)
        for number, fields in enumerate(odd)
    ]
    await sink.record(sent)
    assert await read(sink) == [sink.as_stored(score) for score in sent]
