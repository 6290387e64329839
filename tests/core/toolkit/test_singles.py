import asyncio

import pytest

from scorewire import ScoresRejected, SinkUnavailable, TargetsMissing, record_each
from tests.support.samples import a_score, many_scores


async def test_the_last_score_of_each_id_is_sent_with_so_many_in_flight():
    sent, flying, most = [], set(), 0

    async def send(score):
        nonlocal most
        flying.add(score.id)
        most = max(most, len(flying))
        await asyncio.sleep(0)
        flying.remove(score.id)
        sent.append(score.value)

    await record_each([*many_scores(10), a_score("s0", value=99)], send, concurrency=3)
    assert (sent, most) == ([99, *range(1, 10)], 3)


async def test_a_refusal_holds_up_no_other_and_outranks_a_missing_target():
    errors = {"s0": TargetsMissing, "s1": ScoresRejected, "s2": ScoresRejected}
    sent = []

    async def send(score):
        if score.id in errors:
            raise errors[score.id]({score.id: "why"})
        sent.append(score.id)

    with pytest.raises(ScoresRejected) as caught:
        await record_each(many_scores(4), send)
    assert (type(caught.value), list(caught.value.reasons)) == (ScoresRejected, ["s1", "s2"])
    assert sent == ["s3"]
    with pytest.raises(TargetsMissing, match="s0: why"):
        await record_each(many_scores(1), send)


async def test_an_outage_begins_no_more_and_waits_for_those_in_flight():
    finished = []

    async def send(score):
        await asyncio.sleep(0.01 if score.id == "s1" else 0)
        if score.id == "s0":
            raise SinkUnavailable("down")
        finished.append(score.id)
        raise ScoresRejected({score.id: "why"})

    with pytest.raises(SinkUnavailable):
        await record_each(many_scores(10), send, concurrency=2)
    assert finished == ["s1"]
