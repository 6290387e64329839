"""The webhook sink, against the receiver that docs/webhook.md shows and its project's verifier."""

import json
import logging
import re
import sqlite3
import traceback
from base64 import b64encode
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import partial

import pytest
from standardwebhooks import WebhookVerificationError

from scorewire import (
    FeedbackMirror,
    InvalidOption,
    Score,
    ScoresRejected,
    SinkUnavailable,
    get_sink,
)
from scorewire.testing import check_score_sink
from tests.support.processes import ROOT
from tests.support.samples import SPAN, TRACE, Review, a_score
from tests.support.server import RESET, LoopbackServer, Reply, proxy_limit

SECRET = "whsec_" + b64encode(bytes(range(224, 256))).decode()
OTHER_SECRET = "whsec_" + b64encode(bytes(32)).decode()
TOKEN = "t0ken-in-the-path"


class Receiver(LoopbackServer):
    def __init__(self):
        super().__init__()
        [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/webhook.md").read_text(), re.S)
        exec(code, names := {})
        self.receive = names["receive"]

    def handle(self, request):
        try:
            self.receive(request.body, request.headers)
        except WebhookVerificationError:
            return Reply(400, b"bad signature")
        return Reply(204)

    @property
    def messages(self):
        return [json.loads(request.body) for request in self.requests]

    async def recorded(self):
        with closing(sqlite3.connect("received.db")) as db:
            rows = db.execute("SELECT score FROM scores WHERE score NOT NULL").fetchall()
        return [Score.model_validate_json(score) for (score,) in rows]

    @contextmanager
    def failing(self, status):
        self.fault = Reply(status)
        yield
        self.fault = None


@pytest.fixture
def receiver(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Receiver() as server:
        monkeypatch.setenv("SCOREWIRE_WEBHOOK_SECRET", SECRET)
        monkeypatch.setenv("SCOREWIRE_WEBHOOK_URL", f"{server.url}/hooks/{TOKEN}?code=c0de-1")
        yield server


@pytest.fixture
async def sink(receiver):
    async with get_sink("webhook") as opened:
        yield opened


async def test_it_keeps_the_contract(receiver, sink):
    result = await check_score_sink(
        sink,
        receiver.recorded,
        failing=receiver.failing,
        open_sink=partial(get_sink, "webhook"),
        open_elsewhere=partial(get_sink, "webhook", url=f"{receiver.url}/hooks/other?code=c0de-1"),
        secrets=[SECRET.removeprefix("whsec_"), TOKEN, "c0de-1"],
    )
    assert result.unchecked == ()


async def test_a_mirror_posts_feedback_its_edit_and_its_withdrawal(receiver, sink, workspace):
    mirror = FeedbackMirror(workspace, sink, cursor="webhook")
    for rating in (2, 5):
        await workspace.give(Review(rating=rating), actor="ann", trace_id=TRACE)
        await mirror.drain()
        assert [score.value for score in await receiver.recorded()] == [rating]
    await workspace.withdraw(Review, actor="ann", trace_id=TRACE)
    await mirror.drain()
    assert await receiver.recorded() == []
    assert [message["data"][0]["revision"] for message in receiver.messages] == [0, 1, 2]


async def test_a_message_has_whole_scores_and_a_delete_no_value(receiver, sink):
    score = a_score(span_id=SPAN, timestamp=datetime(2026, 1, 2, tzinfo=UTC), explanation="Größe")
    before = datetime.now(UTC)
    await sink.record([score])
    await sink.delete(score.model_copy(update={"revision": 1}))
    recorded, deleted = receiver.messages
    assert before <= datetime.fromisoformat(recorded.pop("timestamp")) <= datetime.now(UTC)
    assert recorded == {"type": "scores.recorded", "data": [json.loads(score.model_dump_json())]}
    stub = {"id": score.id, "name": score.name, "timestamp": "2026-01-02T00:00:00Z", "revision": 1}
    target = {"trace_id": TRACE, "span_id": SPAN, "session_id": None}
    assert (deleted["type"], deleted["data"]) == ("scores.deleted", [stub | target])
    request = receiver.requests[0]
    assert (request.path, request.query) == (f"/hooks/{TOKEN}", {"code": "c0de-1"})
    assert request.headers["content-type"] == "application/json"


async def test_the_receiver_ends_right_when_messages_come_late(receiver, sink):
    await sink.record([a_score("edited", value=1), a_score("removed")])
    await sink.record([a_score("edited", value=2, revision=1)])
    await sink.delete(a_score("removed", revision=1))
    receiver.handle(receiver.requests[0])
    assert [(score.id, score.value) for score in await receiver.recorded()] == [("edited", 2)]


async def test_only_a_repeat_has_the_same_webhook_id(receiver, sink):
    for score in (a_score(), a_score(), a_score(revision=1)):
        await sink.record([score])
    await sink.delete(a_score())
    first, repeat, *others = (request.headers["webhook-id"] for request in receiver.requests)
    assert first == repeat
    assert len({first, *others}) == 3


async def test_a_wrong_secret_is_an_outage(receiver):
    async with get_sink("webhook", secret=OTHER_SECRET) as sink:
        with pytest.raises(SinkUnavailable, match="400: bad signature"):
            await sink.record([a_score()])


@pytest.mark.parametrize("secret", [SECRET.removeprefix("whsec_"), SECRET[:-1], f" {SECRET}\n"])
async def test_a_secret_may_lack_its_prefix_or_padding(receiver, secret):
    async with get_sink("webhook", secret=secret) as sink:
        await sink.record([a_score()])
    assert await receiver.recorded() == [a_score()]


@pytest.mark.parametrize("status", [301, 302, 307, 308, 404, 410, 422, 500])
async def test_any_other_status_is_an_outage_and_no_redirect_is_followed(receiver, sink, status):
    receiver.fault = Reply(status, b"", {"Location": "/login", "Retry-After": "7"})
    with pytest.raises(SinkUnavailable, match=str(status)) as raised:
        await sink.record([a_score()])
    assert (len(receiver.requests), raised.value.retry_after) == (1, 7)


async def test_a_message_that_is_too_large_is_split(receiver, sink):
    receiver.fault = proxy_limit(1000)
    scores = [a_score(f"s{number}") for number in range(60)]
    with pytest.raises(ScoresRejected, match="413") as raised:
        await sink.record([a_score("long", explanation="a" * 1000), *scores])
    assert (list(raised.value.reasons), await receiver.recorded()) == (["long"], scores)


async def test_no_message_holds_more_than_max_batch(receiver):
    async with get_sink("webhook", max_batch="2") as sink:
        await sink.record([a_score(name) for name in "abcde"])
    assert [len(message["data"]) for message in receiver.messages] == [2, 2, 1]


@pytest.mark.parametrize("fault", [RESET, Reply(404, f"Cannot POST /hooks/{TOKEN}".encode())])
async def test_a_token_in_the_url_reaches_no_error_or_log(receiver, sink, caplog, fault):
    caplog.set_level(logging.DEBUG)
    receiver.fault = fault
    with pytest.raises(SinkUnavailable, match=receiver.url) as raised:
        await sink.record([a_score()])
    shown = "".join(traceback.format_exception(raised.value)) + caplog.text
    assert [secret for secret in (TOKEN, "c0de-1") if secret in shown] == []


def test_the_destination_follows_the_url_and_not_its_credentials(receiver):
    def destination(url, **options):
        return get_sink("webhook", url=url, **options).destination

    url = receiver.url
    assert destination(url) == destination(f"{url}/", secret=OTHER_SECRET)
    assert destination(url) == destination(url.replace("//", "//me:hunter2@"))
    assert len({destination(url + rest) for rest in ("", "/a", "/a?to=b", "/a?to=c")}) == 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"url": " "}, "needs the option url, or SCOREWIRE_WEBHOOK_URL"),
        ({"url": "hunter2"}, "URL must look like"),
        ({"secret": ""}, "needs the option secret, or SCOREWIRE_WEBHOOK_SECRET; make one"),
        ({"secret": "whsec_hunter2A"}, "24 or more random bytes; make one"),
        ({"secret": "hunter2 é" * 8}, "must be whsec_ and the base64"),
        ({"max_batch": "0"}, "1 or more"),
    ],
)
def test_a_bad_option_is_refused_with_its_cure(receiver, options, cause):
    with pytest.raises(InvalidOption, match=cause) as raised:
        get_sink("webhook", **options)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))
