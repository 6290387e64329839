"""One deliberately wrong sink or store for each rule."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from scorewire.testing import ContractViolation, check_score_config_store, check_score_sink

pytestmark = pytest.mark.filterwarnings("ignore:.*outages were not checked")


class Minimal:
    def __init__(self):
        self.held = {}

    async def record(self, scores):
        self.held.update({score.id: score for score in scores})

    async def recorded(self):
        return list(self.held.values())


def altering(change):
    """A sink that stores each score with the fields that `change` returns for it."""

    class Altering(Minimal):
        async def record(self, scores):
            await super().record([s.model_copy(update=change(s) or {}) for s in scores])

    return Altering


def selecting(select):
    class Selecting(Minimal):
        async def record(self, scores):
            await super().record(select(self.held, scores))

    return Selecting


def deleting(delete):
    class Deleting(Minimal):
        async def delete(self, score):
            delete(self.held, score)

    return Deleting


class NotAsync(Minimal):
    def record(self, scores):
        pass


class BrokenFlush(Minimal):
    async def flush(self):
        raise IndexError("pop from empty list")


class Queued(Minimal):
    queue = ()

    async def record(self, scores):
        self.queue += tuple(scores)

    async def flush(self):
        await super().record(self.queue)
        self.queue = ()


class NeverFlushes(Queued):
    async def flush(self):
        pass


class Appends(Minimal):
    async def record(self, scores):
        self.held.update({object(): score for score in scores})


class Forgets(Minimal):
    async def record(self, scores):
        self.held = {score.id: score for score in scores}


class NegativeDelay(deleting(lambda held, score: held.pop(score.id, None))):
    delete_delay = -1


def retyped(data_type, value):
    return altering(lambda s: s.data_type == data_type and {"value": value(s.value)})


WRONG_SINKS = {
    "must be async": NotAsync,
    "take an empty batch": selecting(lambda held, scores: [scores[0], *scores]),
    r"flush\(\) must be async, and work": BrokenFlush,
    "the backend must hold every score": NeverFlushes,
    "a NUMERIC score": retyped("NUMERIC", abs),
    "a BOOLEAN score": altering(lambda s: s.data_type == "BOOLEAN" and {"data_type": "NUMERIC"}),
    "a CATEGORICAL score": retyped("CATEGORICAL", str.upper),
    "a TEXT score": retyped("TEXT", lambda text: text[:5]),
    "every Unicode character": retyped("TEXT", lambda t: t.encode("ascii", "ignore").decode()),
    "stay on its trace": altering(lambda s: {"trace_id": None}),
    "stay on its span": altering(lambda s: {"span_id": None}),
    "stay on its session": altering(lambda s: {"session_id": None}),
    "keep its timestamp": altering(lambda s: {"timestamp": datetime.now(UTC)}),
    "keep its metadata": altering(lambda s: {"confidence": None}),
    "must leave one score": Appends,
    "must replace the earlier one": selecting(lambda held, ss: [s for s in ss if s.id not in held]),
    "the last value of an id must win": selecting(lambda held, scores: scores[::-1]),
    "must arrive whole, with max_batch": selecting(lambda held, scores: scores[:1000]),
    "delete_delay must be": NegativeDelay,
    "must remove the score": deleting(lambda held, score: None),
    "must remove no other score": deleting(lambda held, score: held.clear()),
    "that the backend does not hold": deleting(lambda held, score: held.pop(score.id)),
    "leave earlier scores as they are": Forgets,
}


@pytest.mark.parametrize("sink_type", [Minimal, Queued])
async def test_a_right_sink_passes(sink_type):
    sink = sink_type()
    await check_score_sink(sink, sink.recorded)
    kinds = Counter(score.data_type for score in sink.held.values())
    assert (len(kinds), kinds["NUMERIC"] > 1000) == (4, True)


@pytest.mark.parametrize("rule", WRONG_SINKS)
async def test_a_wrong_sink_breaks_its_rule(rule):
    sink = WRONG_SINKS[rule]()
    with pytest.raises(ContractViolation, match=rule):
        await check_score_sink(sink, sink.recorded)


@pytest.mark.parametrize(
    ("rule", "part"),
    [
        ("keep its timestamp", "timestamp"),
        ("keep its metadata", "metadata"),
        ("stay on its span", "span_id"),
        ("stay on its session", "session_id"),
        ("a TEXT score", "TEXT"),
    ],
)
async def test_what_a_backend_cannot_keep_is_excused(rule, part):
    sink = WRONG_SINKS[rule]()
    await check_score_sink(sink, sink.recorded, cannot_keep=[part])
    with pytest.raises(ValueError, match="cannot_keep takes"):
        await check_score_sink(sink, sink.recorded, cannot_keep=["value"])


@pytest.mark.parametrize(("item", "said"), [(None, "one is None"), ({}, "one is a dict")])
async def test_a_wrong_recorded_is_not_blamed_on_the_sink(item, said):
    async def recorded():
        return [item]

    with pytest.raises(ContractViolation, match=rf"^the recorded\(\) that you pass .* {said}"):
        await check_score_sink(Minimal(), recorded)


class Store:
    def __init__(self, listed=list, refused=None):
        self.created, self.listed, self.refused = [], listed, refused

    async def names(self):
        return self.listed(self.created)

    async def create(self, config):
        if config.data_type == self.refused:
            raise NotImplementedError
        self.created.append(config.name)


@pytest.mark.parametrize(
    ("rule", "store"),
    [
        ("collection of strings", Store(listed=",".join)),
        ("collection of strings", Store(listed=lambda names: [1])),
        ("must take a TEXT config", Store(refused="TEXT")),
        ("must list every config", Store(listed=lambda names: names[:2])),
    ],
)
async def test_a_wrong_store_breaks_its_rule(rule, store):
    await check_score_config_store(Store())
    with pytest.raises(ContractViolation, match=rule):
        await check_score_config_store(store)
