"""Sinks that go wrong in an outage, or in `fetch`, `as_stored`, `destination` or their lookback."""

import asyncio
import time
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime, timedelta

import pytest

from scorewire import InvalidValue, ScoresRejected, SinkUnavailable, TargetsMissing
from scorewire.testing import ContractViolation, check_score_sink
from scorewire.testing.sinks import outages
from tests.core.testing.right_sink import TRACE, Right, changed, fail

KEY = "sk-hunter2"


class Backend(dict):
    status = None

    @contextmanager
    def failing(self, status):
        self.status = status
        yield
        self.status = None


class Whole(Right):
    """Has every optional part, on a backend that rounds, trims, forgets and can fail."""

    lookback_days = 30

    def __init__(self, backend, project="a"):
        super().__init__(backend)
        self.project = project

    def ask(self, call):
        if self.held.status:
            self.failed(call, self.held.status)

    def failed(self, call, status):
        raise SinkUnavailable(f"it answered {status}")

    async def destination(self):
        self.ask("destination")
        return f"https://acme.test/{self.project}"

    def kept(self, score):
        value = round(score.value, 4) if score.data_type == "NUMERIC" else score.value
        return changed(
            score,
            value=value.strip()[:250] if isinstance(value, str) else value,
            explanation=score.explanation and score.explanation[:2000],
            session_id=None if score.trace_id else score.session_id,
        )

    as_stored = kept

    def stored(self, score, old):
        return self.kept(score)

    def before(self, scores):
        self.ask("edit" if any(score.revision for score in scores) else "record")

    def remove(self, score):
        self.ask("delete")
        super().remove(score)

    def visible(self, scores):
        oldest = datetime.now(UTC) - timedelta(days=30)
        return [s for s in scores if not s.timestamp or s.timestamp > oldest]

    def found(self, scores):
        return self.visible(self.held[score.id] for score in scores if score.id in self.held)

    async def fetch(self, scores):
        assert len(scores) <= 100
        self.ask("fetch")
        return iter(self.found(scores))

    async def read_scores(self, *, since=None):
        for number, score in enumerate(self.listed(self.visible(self.held.values()), since)):
            self.ask("later page" if number else "first page")
            yield score


async def check(sink_type, **options):
    backend = Backend()
    sink = sink_type(backend)
    usual = {
        "failing": backend.failing,
        "open_sink": lambda: sink_type(backend),
        "open_elsewhere": lambda: sink_type(Backend(), project="b"),
        "secrets": [KEY],
    }
    return await check_score_sink(sink, sink.recorded, trace_id=TRACE, **usual | options)


def whole(**parts):
    return type("Sink", (Whole,), parts)


def mistaking(wrong_call, wrong_status, error=None):
    """Takes one status of one call for success, or for this error."""

    def failed(self, call, status):
        if (call, status) != (wrong_call, wrong_status):
            raise SinkUnavailable("down")
        if error:
            raise error

    return whole(failed=failed)


def fetching(change):
    return whole(found=lambda self, scores: change(Whole.found(self, scores), scores))


def foretelling(change):
    return whole(as_stored=lambda self, score: changed(self.kept(score), **change(score)))


def answering(answer):
    async def method(self):
        return answer(self)

    return method


def ending_at(page):
    class Ends(Whole):
        def failed(self, call, status):
            raise EOFError if call == page else SinkUnavailable("down")

        async def read_scores(self, *, since=None):
            with suppress(EOFError):
                async for score in super().read_scores(since=since):
                    yield score

    return Ends


class MarksAsSentTooSoon(Whole):
    async def record(self, scores):
        unsent = [score for score in scores if score not in self.memory]
        if self.held.status:
            self.memory.update(dict.fromkeys(scores))
        await super().record(unsent)


class RemembersItsFirstProbe(Whole):
    def before(self, scores):
        if self.memory.setdefault("broken", self.held.status):
            raise SinkUnavailable("this server has no such route")
        super().before(scores)


class FetchesFromMemory(Whole):
    def stored(self, score, old):
        self.memory[score.id] = self.kept(score)
        return self.kept(score)

    def found(self, scores):
        return [self.memory.get(score.id, score) for score in super().found(scores)]


class FetchesOnlyItsOwn(FetchesFromMemory):
    def found(self, scores):
        return [score for score in super().found(scores) if score.id in self.memory]


class FetchesTheDeleted(Whole):
    def remove(self, score):
        self.memory[score.id] = self.held.pop(score.id, None)

    def found(self, scores):
        return [*super().found(scores), *filter(None, (self.memory.get(s.id) for s in scores))]


class SearchesOnePage(Whole):
    def found(self, scores):
        page = set(list(self.held)[:1000])
        return super().found(score for score in scores if score.id in page)


def echo(found, asked):
    return [score for score in asked if score.id in {each.id for each in found}]


def by_actor(found, asked):
    actors = {score.id: score.source.get("actor") for score in asked}
    return [score for score in found if score.source.get("actor") == actors[score.id]]


def missing_trace_raises(found, asked):
    return fail(OSError("404")) if {s.trace_id for s in asked} - {TRACE, None} else found


WRONG = [
    *(
        (rf"answers {status}, {name}.* as if all were well", mistaking(call, status))
        for call, name, status in [
            ("record", "record", 401),
            ("record", "record", 429),
            ("record", "record", 503),
            ("edit", ".* of an edit", 429),
            ("delete", "delete", 401),
            ("fetch", "fetch", 503),
        ]
    ),
    ("401, record.* blames the scores", mistaking("record", 401, ScoresRejected({"a": "4xx"}))),
    ("429, delete.* raised TargetsMissing", mistaking("delete", 429, TargetsMissing({"a": "?"}))),
    ("503, read_scores.* NotImplementedError", mistaking("first page", 503, NotImplementedError())),
    ("401, read_scores.* as if all were well", ending_at("first page")),
    ("if a later page fails", ending_at("later page")),
    (
        "^errors are logged .* its OSError in an outage shows a secret",
        mistaking("record", 401, OSError(f"bad key {KEY}")),
    ),
    ("no longer answers 401.* holds 0", MarksAsSentTooSoon),
    ("no longer answers 503.* no such route", RemembersItsFirstProbe),
    (r"fetch\(\) must be async", whole(fetch=lambda self, scores: self.found(scores))),
    (r"fetch\(\) must be async.* holds 0", fetching(lambda found, asked: [])),
    ("not asked for", whole(found=lambda self, scores: self.held.values())),
    (r"fetch\(\) must leave the event", fetching(lambda found, _: time.sleep(0.05) or found)),
    ("must return nothing", fetching(lambda found, asked: asked)),
    ("must return nothing", FetchesTheDeleted),
    ("must return nothing.* 404", fetching(missing_trace_raises)),
    (r"fetch\(\) must return each score once", fetching(lambda found, _: found[:50])),
    (
        r"fetch\(\) must give each score's explanation",
        fetching(lambda found, _: [changed(score, explanation=None) for score in found]),
    ),
    (r"fetch\(\) must need only", type("Sink", (fetching(echo),), {"as_stored": lambda _, s: s})),
    (r"fetch\(\) must need only", fetching(by_actor)),
    ("score_from_row", fetching(lambda found, _: [s for s in found if s.trace_id or s.session_id])),
    ("on whichever page", SearchesOnePage),
    ("a second sink's fetch", FetchesOnlyItsOwn),
    ("must ask the backend", FetchesFromMemory),
    ("seconds_per_fetch must be", whole(seconds_per_fetch=-1)),
    ("a plain method", whole(as_stored=lambda self, score: dict(score))),
    ("the same id", foretelling(lambda s: {"id": s.id.upper()})),
    ("the value 0.33", foretelling(lambda s: {"value": s.value} if s.value == 1 / 3 else {})),
    ("the value ' a b", foretelling(lambda s: {"value": s.value} if s.value == " a b\n" else {})),
    ("the explanation .*characters", foretelling(lambda s: {"explanation": s.explanation})),
    ("the session_id", foretelling(lambda s: {"session_id": s.session_id})),
    ("the name", foretelling(lambda s: {"name": s.name[:200]})),
    ("the actor", foretelling(lambda s: {"source": {}})),
    (
        r"exactly what read_scores\(\) returns",
        whole(listed=lambda _, ss, since: [changed(s, name=s.name[:200]) for s in ss]),
    ),
    ("destination must be text.* a int", whole(destination=7)),
    ("destination must be text.* empty", whole(destination="")),
    ("destination must be text.* not async", whole(destination=lambda self: "acme")),
    ("destination must leave", whole(destination=answering(lambda _: time.sleep(0.05) or "a"))),
    ("must hold no secret", whole(destination=f"https://acme.test?key={KEY}")),
    ("a URL with a password", whole(destination="https://me:other@acme.test")),
    ("repr must show no secret", whole(__repr__=lambda self: f"Sink({KEY})")),
    ("must have another destination", whole(destination="acme")),
    ("destination must stay the same", whole(destination=property(object.__repr__))),
    (
        "destination must raise or stay",
        whole(destination=answering(lambda self: "?" if self.held.status else self.project)),
    ),
    ("lookback_days must be", whole(lookback_days="30")),
    ("lookback_days must be", whole(lookback_days=0)),
    (r"fetch\(\) must return each", whole(lookback_days=60)),
    (
        "set lookback_days",
        whole(
            lookback_days=None,
            found=lambda self, ss: filter(None, (self.held.get(s.id) for s in ss)),
        ),
    ),
    (
        "lookback_days must raise or stay",
        whole(lookback_days=answering(lambda self: None if self.held.status else 30)),
    ),
]


@pytest.mark.parametrize(("rule", "sink_type"), WRONG, ids=[rule for rule, _ in WRONG])
async def test_a_wrong_sink_breaks_its_rule(rule, sink_type):
    with pytest.raises(ContractViolation, match=rule):
        await check(sink_type)


class WaitsOutRateLimits(Whole):
    async def read_scores(self, *, since=None):
        while self.held.status == 429:
            await asyncio.sleep(0.01)
        async for score in super().read_scores(since=since):
            yield score


class HasAQuota(Whole):
    """Refuses the first call after an outage, as one that obeys Retry-After does."""

    def ask(self, call):
        if self.held.status:
            self.memory["limited"] = True
            raise SinkUnavailable("down", retry_after=0)
        if self.memory.pop("limited", False):
            raise SinkUnavailable("not yet", retry_after=0)


@pytest.mark.parametrize(
    "sink_type",
    [
        Whole,
        WaitsOutRateLimits,
        HasAQuota,
        whole(lookback_days=answering(lambda self: self.ask("lookback") or 0.5)),
        whole(failed=lambda *_: fail(TimeoutError())),
    ],
)
@pytest.mark.filterwarnings("error")
async def test_a_right_sink_passes_with_nothing_unchecked(sink_type):
    result = await check(sink_type)
    assert (result.unchecked, str(result)) == ((), "The sink keeps the contract.")


async def test_what_was_not_checked_is_said_aloud():
    with pytest.warns(UserWarning, match=r"Whole: outages were not checked \(pass failing=\)"):
        result = await check(Whole, failing=None, open_sink=None, open_elsewhere=None)
    assert len(result.unchecked) == 3
    assert "but outages were not checked" in str(result)


async def test_failing_may_be_async_and_its_outage_ends_after_a_violation():
    sink = mistaking("delete", 429)(backend := Backend())

    @asynccontextmanager
    async def failing(status):
        with backend.failing(status):
            yield

    with pytest.raises(ContractViolation, match="429, delete"):
        await check_score_sink(sink, sink.recorded, failing=failing)
    assert backend.status is None


async def test_a_write_that_waits_for_the_outage_to_end_breaks_its_rule(monkeypatch):
    class Retries(Whole):
        async def record(self, scores):
            while self.held.status:
                await asyncio.sleep(0.01)
            await super().record(scores)

    monkeypatch.setattr(outages, "_LONGEST_CALL", 0.05)
    with pytest.raises(ContractViolation, match="leave retrying to the mirror"):
        await check(Retries)


@pytest.mark.parametrize("secrets", [KEY, [""]])
async def test_secrets_must_be_a_list_of_keys(secrets):
    with pytest.raises(InvalidValue, match="a list of keys"):
        await check(Whole, secrets=secrets)
