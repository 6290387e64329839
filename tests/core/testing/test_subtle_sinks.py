"""Sinks that pass the plainest rules and still lose scores, and right ones that look odd."""

import asyncio
import gc
import time
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from urllib.parse import unquote

import pytest

from scorewire import Score, ScoresRejected, TargetsMissing, run_blocking
from scorewire.testing import ContractViolation, check_score_config_store, check_score_sink
from tests.core.testing.right_sink import TRACE, Right, changed, fail

pytestmark = pytest.mark.filterwarnings("ignore:.*outages were not checked")


async def check(sink, **options):
    options |= {"trace_id": TRACE, "open_sink": lambda: type(sink)(sink.held)}
    await check_score_sink(sink, sink.recorded, **options)


def sink_with(**parts):
    return type("Sink", (Right,), parts)


def keyed(key):
    return sink_with(key=lambda self, score: key(score.id))


def keyed_by(key):
    return sink_with(key=lambda self, score: key(score))


def name_and_target(score):
    return score.name, score.trace_id, score.span_id, score.session_id


def storing(stored):
    return sink_with(stored=lambda self, score, old: stored(score, old))


def dropping(condition):
    return storing(lambda score, old: None if condition(score) else score)


def with_text(change):
    return storing(lambda s, old: changed(s, value=change(s.value)) if s.data_type == "TEXT" else s)


def deleting_if(condition):
    return sink_with(remove=lambda self, s: condition(self, s) and Right.remove(self, s))


def listing(change):
    return sink_with(listed=lambda self, scores, since: change(Right.listed(self, scores, since)))


def listing_each(change):
    return listing(lambda scores: [changed(score, **change(score)) for score in scores])


def listing_since(keep):
    return sink_with(
        listed=lambda self, scores, since: [
            s for s in scores if not since or (s.timestamp and keep(s.timestamp, since))
        ]
    )


def refusing(refusal):
    def before(self, scores):
        if homeless := [s for s in scores if not (s.trace_id or s.session_id)]:
            raise refusal(scores, homeless)

    return sink_with(before=before)


def limited_to(limit, **parts):
    return sink_with(before=lambda _, scores: len(scores) > limit and fail(OSError("413")), **parts)


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


class SkipsWhatItHasSent(Right):
    def stored(self, score, old):
        if (score.id, score.value) not in self.memory:
            self.memory[score.id, score.value] = True
            return score
        return None


class SkipsWhatItSentLast(Right):
    def stored(self, score, old):
        content = score.value, score.explanation
        last, self.memory[score.id] = self.memory.get(score.id), content
        return None if old and last == content else score


class KeepsTombstones(Right):
    def remove(self, score):
        self.memory[score.id] = super().remove(score)

    def stored(self, score, old):
        return None if score.id in self.memory else score


class MapsIdsInMemory(Right):
    def key(self, score):
        return self.memory.setdefault(score.id, object())


class DeletesByName(Right):
    def remove(self, score):
        for other in list(self.held.values()):
            if name_and_target(other) == name_and_target(score):
                super().remove(other)


class DeletesOnlyItsOwn(Right):
    def before(self, scores):
        self.memory.update({score.id: True for score in scores})

    def remove(self, score):
        if score.id in self.memory:
            super().remove(score)


class ListsOnlyItsOwn(DeletesOnlyItsOwn):
    def listed(self, scores, since):
        return [score for score in super().listed(scores, since) if score.id in self.memory]


class ListsTheDeleted(Right):
    def remove(self, score):
        if score.id in self.held:
            self.memory[score.id] = self.held.pop(score.id)

    def listed(self, scores, since):
        return super().listed(list((self.memory | self.held).values()), since)


class ListsFirstValues(Right):
    def stored(self, score, old):
        self.memory.setdefault(score.id, score)
        return score

    def listed(self, scores, since):
        return super().listed([self.memory[score.id] for score in scores], since)


class TruncatesOnOpening(Right):
    def __init__(self, held=None):
        super().__init__(held)
        self.held.clear()


class WipesOnClosing(Right):
    async def aclose(self):
        self.held.clear()


class SharesOneSource(Right):
    async def record(self, scores):
        source = {key: text for score in scores for key, text in score.source.items()}
        await super().record([changed(s, source=source) if s.timestamp else s for s in scores])


class TakesTheFirstTrace(Right):
    async def record(self, scores):
        trace_id = next((score.trace_id for score in scores if score.trace_id), None)
        await super().record([changed(s, trace_id=s.trace_id and trace_id) for s in scores])


class EmptiesItsBatch(Right):
    async def record(self, scores):
        await super().record(scores)
        scores.clear()


class RecordsLater(Right):
    async def record(self, scores):
        self.task = asyncio.create_task(super().record(scores))


class RewritesEverything(Right):
    async def record(self, scores):
        held = dict(self.held)
        await asyncio.sleep(0)
        self.held.clear()
        self.held.update(held | {score.id: score for score in scores})


class SharesOneBuffer(Right):
    concurrency = 4

    async def record(self, scores):
        self.buffer = scores
        await asyncio.sleep(0)
        await super().record(self.buffer)


class BlocksInDelete(Right):
    async def delete(self, score):
        if score.id in self.held:
            time.sleep(0.05)
        self.remove(score)


class ReturnsAList(Right):
    async def read_scores(self, *, since=None):
        return list(self.held.values())


def is_on_first_page(sink, score):
    return score.id in list(sink.held)[:1000]


def has_its_value(sink, score):
    return score.id in sink.held and sink.held[score.id].data_type == score.data_type


WRONG = [
    ("max_batch must be", sink_with(max_batch=0)),
    ("concurrency must be", sink_with(concurrency="8")),
    ("seconds_per_delete must be", sink_with(seconds_per_delete=-1)),
    ("leaked a CancelledError", sink_with(before=lambda *_: fail(asyncio.CancelledError()))),
    ("changed the list", EmptiesItsBatch),
    ("must hold every score", RecordsLater),
    ("one trace .* one value per target and name. Give each", keyed_by(name_and_target)),
    ("only 2 of 3", keyed_by(lambda s: (*name_and_target(s), s.source.get("actor")))),
    ("one session must all", keyed_by(lambda s: s.id if s.trace_id else name_and_target(s))),
    ("withdrawal deleted another's .* one value per target and name", DeletesByName),
    ("keep its metadata", storing(lambda s, old: changed(s, confidence=s.confidence or None))),
    (
        "with a session as well",
        storing(lambda s, old: changed(s, trace_id=None) if s.session_id else s),
    ),
    ("of a mixed batch", SharesOneSource),
    ("earlier revisions never came", storing(lambda s, old: s if old or not s.revision else None)),
    ("0 or False", storing(lambda s, old: old if old and s.value is False else s)),
    ("0 or False", storing(lambda s, old: old if old and repr(s.value) == "0.0" else s)),
    (
        "0 or False",
        storing(lambda s, old: old if old and (old.revision, s.revision) == (9, 10) else s),
    ),
    ("an edit on a span", storing(lambda s, old: old if old and s.span_id else s)),
    ("an edit on a session", storing(lambda s, old: old if old and not s.trace_id else s)),
    ("back to an earlier value", SkipsWhatItHasSent),
    ("leave the score its metadata", storing(lambda s, old: changed(s, source={}) if old else s)),
    (
        "its own explanation",
        storing(lambda s, old: changed(s, explanation=None) if s.data_type == "BOOLEAN" else s),
    ),
    ("explanation alone", storing(lambda s, old: old if old and old.value == s.value else s)),
    (
        "must clear the earlier",
        storing(lambda s, old: changed(s, explanation=s.explanation or (old and old.explanation))),
    ),
    ("a long explanation", dropping(lambda s: len(s.explanation or "") > 5000)),
    (r"delete\(\) on a span", deleting_if(lambda sink, s: not s.span_id)),
    (r"delete\(\) on a session", deleting_if(lambda sink, s: s.trace_id)),
    ("every revision", deleting_if(lambda sink, s: s.revision < 2)),
    ("need only a score's id", deleting_if(has_its_value)),
    ("recorded after its delete", KeepsTombstones),
    ("end of a long text", keyed(lambda text: text[:50])),
    ("end of a long text", keyed(lambda text: text[:1000])),
    ("end of a long text", dropping(lambda s: len(s.id) > 255)),
    ("after or before a /", keyed(lambda text: text.partition("/")[0])),
    ("after or before a /", keyed(lambda text: text.rpartition("/")[2])),
    (r"delete\(\) must tell apart", deleting_if(lambda sink, s: "/" not in s.id)),
    ("an edit must tell apart", storing(lambda s, old: old if old and "/" in s.id else s)),
    ("in case, accents", keyed(str.lower)),
    ("in case, accents", keyed(unquote)),
    ("in case, accents", keyed(lambda text: text.encode("ascii", "replace"))),
    ("whose trace is missing", dropping(lambda s: s.trace_id not in (TRACE, None))),
    ("its batch has another", TakesTheFirstTrace),
    ("is not hex", storing(lambda s, old: bytes.fromhex(s.trace_id or "00") and s)),
    ("span id is a UUID", storing(lambda s, old: bytes.fromhex(s.span_id or "00") and s)),
    (
        "decimal must stay on that span",
        storing(lambda s, _: changed(s, span_id=s.span_id and s.span_id.zfill(16))),
    ),
    ("without a target", dropping(lambda s: not (s.trace_id or s.session_id))),
    ("without a target .* raised ValueError", refusing(lambda *_: ValueError("no target"))),
    ("name only ids", refusing(lambda *_: ScoresRejected({}))),
    ("name only ids", refusing(lambda scores, bad: ScoresRejected({bad[0].name: "no"}))),
    (
        "an ordinary one .* NUMERIC value 1.0",
        refusing(lambda scores, bad: ScoresRejected({s.id: "no" for s in scores})),
    ),
    (
        "whose session is missing",
        dropping(lambda s: s.session_id and not s.session_id.startswith("session-")),
    ),
    (
        r"delete\(\) of a score whose trace is missing",
        deleting_if(lambda sink, s: s.trace_id in (TRACE, None) or fail(OSError("404"))),
    ),
    (
        "a fine number",
        storing(lambda s, old: changed(s, value=round(s.value, 1)) if s.value == 1 / 3 else s),
    ),
    ("empty or looks like code", dropping(lambda s: s.value == "")),
    ("empty or looks like code", with_text(lambda text: text.lstrip("0"))),
    ("holds NUL", with_text(lambda text: fail(OSError("500")) if "\0" in text else text)),
    ("an odd explanation", dropping(lambda s: "\0" in (s.explanation or ""))),
    ("an odd name", dropping(lambda s: len(s.name) > 250)),
    (
        "from last year",
        dropping(lambda s: s.timestamp and (datetime.now(UTC) - s.timestamp).days > 90),
    ),
    ("like a score's fields", storing(lambda s, _: changed(s, name=s.source.get("name", s.name)))),
    (r"had 250 scores.* set max_batch to its limit \(it is 250\)", limited_to(100, max_batch=250)),
    (r"set max_batch to its limit \(it is None\)", limited_to(10)),
    (
        r"not positive.* It was sent the NUMERIC value -2.5 \(name='check.score'[^)]*\)$",
        storing(
            lambda s, _: fail(ScoresRejected({s.id: "not positive"})) if s.value == -2.5 else s
        ),
    ),
    ("4 calls in flight", SharesOneBuffer),
    ("when they run at once", RewritesEverything),
    (
        "1,100 scores must arrive",
        sink_with(max_batch=1, before=lambda self, _: 1 / (300 - len(self.held))),
    ),
    (
        "an edit must find its score among many",
        sink_with(stored=lambda self, s, old: old if old and not is_on_first_page(self, s) else s),
    ),
    (r"delete\(\) must find its score among many", deleting_if(is_on_first_page)),
    ("blocked the event loop", sink_with(before=lambda self, scores: time.sleep(0.05))),
    ("blocked the event loop", sink_with(before=lambda self, scores: scores and compute(0.05))),
    ("an edit must leave the event", storing(lambda s, old: (old and time.sleep(0.05)) or s)),
    ("1,100 .* blocked", sink_with(before=lambda _, scores: time.sleep(len(scores) // 1000 * 0.4))),
    ("async iterator.* blocked", listing(lambda scores: time.sleep(0.05) or scores)),
    (r"delete\(\) must leave the event loop free", BlocksInDelete),
    ("must be an async iterator", ReturnsAList),
    ("it gave a dict", listing(lambda scores: map(dict, scores))),
    ("after its first page", listing(lambda scores: scores[:1000])),
    ("after its first page", type("Sink", (listing(lambda ss: ss[:1000]),), {"max_batch": 1})),
    ("holds 2 with the id", listing(lambda scores: scores[:100] + scores[99:])),
    ("score_from_row", listing(lambda scores: [s for s in scores if s.trace_id or s.session_id])),
    ("or change their ids", listing_each(lambda s: {"id": s.id.replace("/", "_")})),
    ("each current score once.* the deleted", ListsTheDeleted),
    ("each current score once.* its value", ListsFirstValues),
    ("data type and target", listing_each(lambda s: {"span_id": None})),
    ("data type and target", listing_each(lambda s: {"session_id": None})),
    ("each score's explanation", listing_each(lambda s: {"explanation": None})),
    ("each score's timestamp", listing_each(lambda s: {"timestamp": datetime.now(UTC)})),
    ("the actor gave None", listing_each(lambda s: {"source": {}})),
    ("its evaluator", listing_each(lambda s: {"evaluator": s.evaluator or "default"})),
    ("that moment included", listing_since(lambda time, since: time > since)),
    ("that moment included", listing_since(lambda time, since: time >= since.replace(tzinfo=UTC))),
    ("leave out the scores dated earlier", listing_since(lambda time, since: True)),
    ("a second sink must replace", MapsIdsInMemory),
    ("a second sink must delete", DeletesOnlyItsOwn),
    ("a second sink's read_scores", ListsOnlyItsOwn),
    ("a second sink's read_scores", TruncatesOnOpening),
    ("what a second has recorded since", SkipsWhatItSentLast),
    ("closing a second sink", WipesOnClosing),
]


@pytest.mark.filterwarnings("ignore:coroutine .*read_scores.* was never awaited")
@pytest.mark.parametrize(("rule", "sink_type"), WRONG, ids=[rule for rule, _ in WRONG])
async def test_a_subtly_wrong_sink_breaks_its_rule(rule, sink_type):
    with pytest.raises(ContractViolation, match=rule):
        await check(sink_type())


class Picky(Right):
    """Refuses whatever is odd, and names only the first such score of a call."""

    def before(self, scores):
        for score in scores:
            if score.trace_id not in (TRACE, None):
                raise TargetsMissing({score.id: "no such trace"})
            if len(score.id) != 36 or score.value == "" or not (score.trace_id or score.session_id):
                raise ScoresRejected({score.id: "odd"})

    async def delete(self, score):
        self.before([score])
        self.remove(score)


class Lossy(Right):
    """Rounds, cuts and dates edits later, as backends make a sink do."""

    def stored(self, score, old):
        value = round(score.value, 4) if score.data_type == "NUMERIC" else score.value
        return changed(
            score,
            value=value[:250].replace("\0", "") if isinstance(value, str) else value,
            explanation=score.explanation and score.explanation[:100],
            timestamp=score.timestamp and score.timestamp + timedelta(milliseconds=score.revision),
        )


class HashesOddIds:
    def __init__(self, held=None):
        self.held = {} if held is None else held

    async def record(self, scores):
        for score in scores:
            key = score.id if len(score.id) == 36 else sha256(score.id.encode()).hexdigest()
            self.held[key] = Score(**{**dict(score), "id": key})

    async def recorded(self):
        return self.held.values()


@pytest.mark.parametrize(
    "sink_type",
    [Right, Picky, Lossy, HashesOddIds, storing(lambda s, old: changed(s, explanation=None))],
)
async def test_a_right_sink_passes(sink_type):
    await check(sink_type())


async def test_a_sink_of_one_request_per_score_is_called_within_its_limits():
    sizes, in_flight, peaks = Counter(), [], set()

    class OneByOne(Right):
        max_batch, concurrency = 1, 8

        async def record(self, scores):
            sizes[len(scores)] += 1
            assert not {score.id for score in scores} & set(in_flight)
            in_flight.extend(score.id for score in scores)
            peaks.add(len(in_flight))
            await asyncio.sleep(0)
            await super().record(scores)
            for score in scores:
                in_flight.remove(score.id)

    await check(OneByOne())
    assert (max(sizes), max(peaks)) == (1, 8)
    assert 1100 < sizes[1] < 1600


async def test_busy_threads_are_not_taken_for_a_blocked_loop():
    class Busy(Right):
        async def record(self, scores):
            if len(scores) > 1000:
                workers = [asyncio.create_task(run_blocking(compute, 0.1)) for _ in range(4)]
                await asyncio.sleep(0)
                for _ in range(40):
                    time.sleep(0)  # hands the GIL over, as any system call does
                await asyncio.gather(*workers)
            await super().record(scores)

    sink = Busy()
    await check(sink)
    assert len(sink.held) < 2000, "the large batch was tried again"
    assert gc.isenabled()


async def test_cancelling_the_check_is_no_violation():
    class Hangs(Right):
        async def record(self, scores):
            await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(check(Hangs()), 0.01)


class Store:
    def __init__(self, listed):
        self.created, self.listed = [], listed

    async def names(self):
        return [config.name for config in self.created]

    async def create(self, config):
        self.created.append(config)

    async def configs(self):
        return self.listed(self.created)


def each(**fields):
    return lambda configs: [replace(config, **fields) for config in configs]


@pytest.mark.parametrize(
    "listed",
    [
        iter,
        lambda configs: [config.name for config in configs],
        lambda configs: configs[:4],
        each(maximum=None),
        each(categories=()),
        each(data_type="NUMERIC"),
    ],
)
async def test_a_store_that_lists_its_configs_wrongly_breaks_the_rule(listed):
    with pytest.raises(ContractViolation, match=r"configs\(\) must return"):
        await check_score_config_store(Store(listed))


async def test_a_store_may_lack_descriptions_and_a_type_for_booleans():
    def as_labels(configs):
        labels = {"data_type": "CATEGORICAL", "categories": ("true", "false")}
        return [replace(c, **labels) if c.data_type == "BOOLEAN" else c for c in configs]

    await check_score_config_store(Store(each(description=None)))
    await check_score_config_store(Store(as_labels))
