from datetime import UTC, datetime

import pytest

from scorewire import InvalidOption, ScoresRejected, SinkUnavailable, TargetsMissing, get_sink
from tests.support.langsmith import API_KEY, RUN
from tests.support.samples import SPAN, TRACE, a_score, many_scores
from tests.support.server import LOGIN_PAGE, RESET, TO_LOGIN, Reply

TIME = datetime(2026, 1, 2, 3, 4, 5, 678901, tzinfo=UTC)
HTML = {"Content-Type": "text/html"}


async def listed(sink, **options):
    return [score async for score in sink.read_scores(**options)]


@pytest.mark.parametrize(
    ("fields", "cure"),
    [
        ({"trace_id": TRACE}, "give a span_id too"),
        ({"trace_id": TRACE, "session_id": "chat-7"}, "give a span_id too"),
        ({"trace_id": RUN, "span_id": "12345"}, "give 16 hex digits"),
        ({"trace_id": None}, "needs a target"),
        ({"trace_id": None, "session_id": "a\0"}, "no NUL"),
        ({"trace_id": RUN, "value": "", "data_type": "TEXT"}, "no empty text"),
    ],
)
async def test_a_score_that_has_no_place_is_refused_by_name(langsmith, sink, fields, cure):
    with pytest.raises(ScoresRejected, match=cure) as caught:
        await sink.record([a_score("bad", **fields), a_score(trace_id=RUN.upper())])
    assert (type(caught.value), list(caught.value.reasons)) == (ScoresRejected, ["bad"])
    assert [row["run_id"] for row in langsmith.rows] == [RUN]


async def test_ours_come_back_whole(sink):
    parts = {"timestamp": TIME, "explanation": "Why.", "subject": "reply-2"}
    scores = [
        a_score("a/1", span_id=SPAN, source={"actor": "ann", "workspace_id": "w"}, **parts),
        a_score("b", trace_id=RUN, evaluator="judge", version="1", confidence=0.5, **parts),
        a_score("c", trace_id=None, session_id="chat", value=True, data_type="BOOLEAN", **parts),
        a_score("d", trace_id=RUN, value=-1e12, **parts),
    ]
    await sink.record(scores)
    assert sorted(await listed(sink), key=lambda score: score.id) == scores


async def test_a_label_that_comes_back_as_a_number_is_still_text(langsmith, sink):
    await sink.record([a_score(trace_id=RUN, value="1", data_type="CATEGORICAL")])
    langsmith.rows[0]["value"] = 1
    assert [score.value for score in await listed(sink)] == ["1"]


@pytest.mark.parametrize(
    "change",
    [
        {"name": "review.stars"},
        {"value": True, "data_type": "BOOLEAN"},
        {"span_id": SPAN},
        {"source": {"actor": "ann", "email": ""}},
        {"source": {"actor": "pseudonym", "email": "ann@example.com"}},
    ],
    ids=str,
)
async def test_what_no_update_can_change_is_replaced(langsmith, sink, change):
    first = {"trace_id": RUN, "timestamp": TIME}
    first["source"] = {"actor": "ann", "email": "ann@example.com"}
    await sink.record([a_score(**first)])
    await sink.record([changed := a_score(**first | change)])
    assert await langsmith.recorded() == [changed]


async def test_others_feedback_is_read_with_its_author_and_can_be_deleted(langsmith, sink, caplog):
    ann = {"feedback_source": {"type": "app", "user_name": "Ann", "user_id": RUN}}
    span_run = f"00000000-0000-0000-{SPAN[:4]}-{SPAN[4:]}"
    common = {"created_at": TIME.isoformat()}
    rows = [
        langsmith.add(score=0, comment="Wrong.", **ann, **common),
        langsmith.add(score=2, value="good", run_id=span_run, trace_id=RUN, **ann, **common),
        langsmith.add(comment="A note.", run_id=None, feedback_thread_id="chat", **ann, **common),
        langsmith.add(score=0.5, feedback_source={"type": "auto_eval"}, **common),
    ]
    unfit = langsmith.add(value={"a": 1})
    elsewhere = langsmith.add(score=1, session_id=langsmith.projects["other"])
    person = {"source": {"actor": "Ann"}}
    expected = [
        {"value": 0, "explanation": "Wrong.", **person},
        {"value": "good", "data_type": "CATEGORICAL", "span_id": SPAN, **person},
        {"value": "A note.", "data_type": "TEXT", "trace_id": None, "session_id": "chat", **person},
        {"value": 0.5, "evaluator": "helpful"},
    ]
    found = await listed(sink)
    assert found == [
        a_score(
            f"langsmith:{row['id']}", name="helpful", timestamp=TIME, **{"trace_id": RUN} | rest
        )
        for row, rest in zip(rows, expected, strict=True)
    ]
    assert unfit["id"] in caplog.text
    for score in found:
        await sink.delete(a_score(score.id))
    assert langsmith.rows == [unfit, elsewhere]


async def test_a_score_pulled_from_another_langsmith_is_ours_here(langsmith, sink):
    await sink.record([copy := a_score(f"langsmith:{RUN}", trace_id=RUN, timestamp=TIME)])
    assert await listed(sink) == [copy]
    await sink.delete(copy)
    assert langsmith.rows == []


@pytest.mark.parametrize("change", [-120, -30, 30, 120])
async def test_a_listing_has_each_row_once_though_others_shift_its_pages(langsmith, sink, change):
    rows = [langsmith.add(score=1, created_at=TIME.isoformat()) for _ in range(350)]
    found = []
    async for score in sink.read_scores():
        found.append(score.id.removeprefix("langsmith:"))
        if len(found) == 150:
            del langsmith.rows[: max(0, -change)]
            for _ in range(change):
                langsmith.add(score=1)
    assert len(found) == len(set(found))
    assert {row["id"] for row in rows} <= set(found)


async def test_a_listing_that_fails_halfway_raises(langsmith, sink):
    for _ in range(150):
        langsmith.add(score=1)
    langsmith.fault = lambda request: LOGIN_PAGE if int(request.query.get("offset", 0)) else None
    with pytest.raises(SinkUnavailable, match="without confirming"):
        await listed(sink)


async def test_only_langsmiths_own_replies_settle_a_score(langsmith, sink):
    await sink.record([held := a_score("held", trace_id=RUN)])
    for reply in [
        LOGIN_PAGE,
        TO_LOGIN,
        RESET,
        Reply(400, b"<html>Plain HTTP to a TLS port</html>", HTML),
        Reply(404, b"<html>Not found</html>", HTML),
        Reply(401, {"detail": f"Invalid token {API_KEY}"}),
        Reply(500, {"detail": "Internal server error"}),
    ]:
        for method, call in [
            ("GET", lambda: sink.delete(held)),
            ("POST", lambda: sink.record([a_score(trace_id=RUN)])),
            ("PATCH", lambda: sink.record([held])),
            ("DELETE", lambda: sink.delete(held)),
        ]:
            langsmith.fault = lambda r, m=method, reply=reply: reply if r.method == m else None
            with pytest.raises(SinkUnavailable) as caught:
                await call()
            assert API_KEY not in str(caught.value)


async def test_a_wrong_url_is_not_taken_for_a_deleted_score(langsmith):
    async with get_sink(
        "langsmith", **langsmith.options | {"base_url": langsmith.url + "/v9"}
    ) as sink:
        with pytest.raises(SinkUnavailable, match="404"):
            await sink.delete(a_score(trace_id=RUN))


async def test_a_project_that_is_missing_or_made_again(langsmith, sink):
    await sink.record(many_scores(1, trace_id=RUN))
    del langsmith.projects["chat"]
    with pytest.raises(TargetsMissing):
        await sink.record([a_score("new", trace_id=RUN)])
    with pytest.raises(SinkUnavailable, match=r"no project 'chat'.*LANGSMITH_PROJECT"):
        await sink.record([a_score("new", trace_id=RUN)])
    langsmith.projects["chat"] = RUN
    await sink.record([a_score("new", trace_id=RUN)])
    assert langsmith.rows[-1]["session_id"] == RUN


@pytest.mark.parametrize("prefix", ["LANGSMITH", "LANGCHAIN"])
async def test_the_usual_variables_apply(langsmith, monkeypatch, prefix):
    settings = {"ENDPOINT": langsmith.url, "API_KEY": f'"{API_KEY}"\n', "PROJECT": "other"}
    for name, value in (settings | {"WORKSPACE_ID": RUN}).items():
        monkeypatch.setenv(f"{prefix}_{name}", value)
    async with get_sink("langsmith", concurrency="2") as sink:
        await sink.record([a_score(trace_id=RUN)])
    assert langsmith.rows[0]["session_id"] == langsmith.projects["other"]
    assert langsmith.requests[-1].headers["x-tenant-id"] == RUN
    assert (sink.max_batch, sink.concurrency, API_KEY in repr(sink)) == (1, 2, False)


@pytest.mark.parametrize(
    "option",
    [{"concurrency": 0}, {"patience": -1}, {"delete_delay": "inf"}, {"lookback_days": "0"}],
)
def test_an_unusable_option_is_named(langsmith, option):
    with pytest.raises(InvalidOption, match=next(iter(option))):
        get_sink("langsmith", **langsmith.options | option)


def test_the_cloud_needs_a_key():
    with pytest.raises(InvalidOption, match="LANGSMITH_API_KEY"):
        get_sink("langsmith")
