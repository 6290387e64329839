"""The rules for odd scores. A sink may refuse each by name, but never lose or garble one."""

import math
from datetime import timedelta, timezone
from typing import Any
from uuid import uuid4

from scorewire.mapping.text import MAX_TEXT
from scorewire.testing.rules import brief, require, rule
from scorewire.testing.sinks.trial import Trial, edited, this_second

_STORED_OR_REFUSED = "must be stored, or refused by name"
_NUMBERS = (0.8125, 1 / 3, 123_456.5, -1e12)
_TEXTS = ("", "true", "null", "007", "1.10", '{"a": 1}', "<b>&amp; %s {0} %41", "a\u2028b\r\nc\td")


async def ids(trial: Trial) -> None:
    name = f"check.id_{uuid4().hex[:8]}"
    for difference, pairs in _twin_ids().items():
        with rule(f"scores whose ids differ only {difference} {_STORED_OR_REFUSED}"):
            twins = [
                trial.score(id=score_id, name=name, value=number)
                for number, score_id in enumerate(sum(pairs, ()), start=len(trial.aliases))
            ]
            trial.aliases |= {(name, s.value): s.id for s in twins}
            taken = await trial.offer(twins)
        with rule(f"an edit must tell apart ids that differ only {difference}"):
            changed = [edited(s, value=-1 - float(s.value)) for s in twins[1::2] if s in taken]
            trial.aliases |= {(name, s.value): s.id for s in changed}
            await trial.send(changed)
            await trial.compare([trial.expected[s.id] for s in taken], "value")
        if hasattr(trial.sink, "delete"):
            with rule(f"delete() must tell apart ids that differ only {difference}"):
                for score in twins[::2]:
                    if score in taken:
                        await trial.delete(score)
                    else:  # a mirror also deletes what was refused, in case it got through
                        await trial.delete_or_refuse(score)
                await trial.compare_all()


async def targets(trial: Trial) -> None:
    absent: dict[str, dict[str, Any]] = {
        "whose trace is missing": {"trace_id": uuid4().hex},
        "whose span is missing": {"trace_id": uuid4().hex, "span_id": uuid4().hex[:16]},
        "whose trace id is not hex": {"trace_id": f"run/{uuid4()}?é"},
        "whose span id is a UUID": {"span_id": str(uuid4())},
        "whose span id is decimal": {"span_id": str(uuid4().int % 10**9 + 10**14)},
        "without a target": {"trace_id": None},
    }
    if trial.keeps("session_id"):
        absent["whose session is missing"] = {"trace_id": None, "session_id": f"é/'{uuid4()}"}
    for which, target in absent.items():
        with rule(f"a score {which} {_STORED_OR_REFUSED}"):
            taken = await trial.offer([trial.score(**target)])
        if which == "whose trace is missing":
            with rule("a score must stay on its trace when its batch has another"):
                await trial.compare(taken, "trace_id")
        if "span id" in which:
            with rule(f"a score {which} must stay on that span, or be refused by name"):
                await trial.compare(taken, "span_id")
        if hasattr(trial.sink, "delete"):
            with rule(f"delete() of a score {which} must succeed, or refuse it by name"):
                await trial.delete_or_refuse(trial.score(**target))


async def values(trial: Trial) -> None:
    with rule(f"a large or a fine number {_STORED_OR_REFUSED}"):
        taken = await trial.offer([trial.score(value=number) for number in _NUMBERS])
        held = await trial.held()
        for score in taken:
            kept = held[score.id][0].value
            is_close = math.isclose(float(kept), float(score.value), rel_tol=1e-6, abs_tol=1e-3)
            require(is_close, f"{score.value} came back as {brief(kept)}")
    for kind in filter(trial.keeps, ("CATEGORICAL", "TEXT")):
        with rule(f"a {kind} value that is empty or looks like code {_STORED_OR_REFUSED}"):
            taken = await trial.offer([trial.score(value=t, data_type=kind) for t in _TEXTS])
            await trial.compare(taken, "value", "data_type")
        with rule(f"a {kind} value that is long or holds NUL {_STORED_OR_REFUSED}"):
            texts = ("a" * MAX_TEXT, "a" + "😀" * (MAX_TEXT - 1), "a\0b", " a b\n")
            await trial.offer([trial.score(value=text, data_type=kind) for text in texts])


async def other_parts(trial: Trial) -> None:
    with rule(f"a score with a long or an odd name {_STORED_OR_REFUSED}"):
        names = (f"check.{'long_' * 60}", "check.A b/c?d#e%f'g")
        await trial.offer([trial.score(name=name) for name in names])
    with rule(f"a score with an odd explanation or actor {_STORED_OR_REFUSED}"):
        scores = [trial.score(explanation=text) for text in (" a b\n", "a\0b")]
        scores.append(trial.score(source={"actor": "Zoë O'Neil " * 30}))
        if trial.keeps("TEXT"):
            scores.append(trial.score(value="Text.", data_type="TEXT", explanation="Why."))
        await trial.offer(scores)
    with rule(f"a score from last year {_STORED_OR_REFUSED}"):
        old = (this_second() - timedelta(days=400)).astimezone(timezone(timedelta(hours=-11)))
        await trial.compare(await trial.offer([trial.score(timestamp=old)]), "timestamp")
    with rule(f"a score whose source has keys like a score's fields {_STORED_OR_REFUSED}"):
        source = dict.fromkeys(("id", "name", "value", "trace_id"), "the user's")
        taken = await trial.offer([trial.score(source=source)])
        await trial.compare(taken, "name", "value", "trace_id", "metadata")


def _twin_ids() -> dict[str, list[tuple[str, str]]]:
    """Pairs of ids that a careless sink takes for one. The first of each is then deleted."""

    def twins(*pairs: tuple[str, str]) -> list[tuple[str, str]]:
        stems = [uuid4().hex for _ in pairs]
        return [(a.format(stem), b.format(stem)) for stem, (a, b) in zip(stems, pairs, strict=True)]

    fillers = ("".join(uuid4().hex for _ in range(count)) for count in (2, 20, 120))
    return {
        "near the end of a long text": twins(*((f"{{}}{f}a.", f"{{}}{f}b.") for f in fillers)),
        "after or before a /, ? or #": twins(
            ("{}/a", "{}/b"), ("a/{}", "b/{}"), ("{}?a", "{}"), ("{}#a", "{}"), ("{}", "{}/a")
        ),
        "in case, accents or punctuation": twins(
            ("{}A", "{}a"), ("{}é", "{}è"), ("{}_a", "{}:a"), ("{}%41", "{}A"), ("{} a", "{}+a")
        ),
    }
