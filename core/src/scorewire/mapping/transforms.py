"""Changing or holding back scores on their way to one sink."""

import hmac
import inspect
from collections.abc import Callable, Sequence
from functools import partial

from pydantic import ValidationError

from scorewire.errors import InvalidValue, first_problem
from scorewire.mapping.checks import FrozenDict
from scorewire.mapping.score import STORED, Score

Transform = Callable[[Score], Score | None]

_FIXED = ("id", "trace_id", "span_id", "session_id")


def without_text(score: Score) -> Score | None:
    """Drops TEXT scores, and the explanations of the others."""
    if score.data_type == "TEXT":
        return None
    return score.model_copy(update={"explanation": None}) if score.explanation else score


def pseudonyms(secret: str | bytes) -> Transform:
    """A transform that replaces the actor with a hash, which only this secret reproduces."""
    if not isinstance(secret, str | bytes) or not secret.strip():
        raise InvalidValue("pseudonyms() needs a secret, such as one from secrets.token_hex()")
    key = secret.encode(errors="surrogateescape") if isinstance(secret, str) else secret

    def with_pseudonym(score: Score) -> Score:
        if not score.source.get("actor"):
            return score
        pseudonym = hmac.digest(key, score.source["actor"].encode(), "sha256").hex()[:32]
        return score.model_copy(update={"source": FrozenDict(score.source, actor=pseudonym)})

    with_pseudonym.__qualname__ = "pseudonyms"
    return with_pseudonym


def checked_transforms(given: Transform | Sequence[Transform] | None) -> tuple[Transform, ...]:
    transforms = () if given is None else tuple(given) if isinstance(given, Sequence) else (given,)
    if any(not callable(each) or inspect.iscoroutinefunction(each) for each in transforms):
        raise TypeError(
            "transform must be a plain function from a Score to a Score or None, or a list of them"
        )
    return transforms


def name_of(transform: Transform) -> str:
    """The name by which a cursor remembers a transform."""
    while isinstance(transform, partial):
        transform = transform.func
    named = transform if hasattr(transform, "__qualname__") else type(transform)
    # Our own go by their public names, which outlast a move of this file.
    module = "scorewire" if named.__module__ == __name__ else named.__module__
    return f"{module}:{named.__qualname__}"


def transformed(transforms: Sequence[Transform], score: Score) -> Score | None:
    """What a sink may see of the score. Errors quote no text, because they are logged."""
    for transform in transforms:
        try:
            result = transform(score)
        except Exception as error:
            raise InvalidValue(f"the transform raised {type(error).__name__}") from error
        if result is None:
            return None
        score = _checked(result, score)
    return score


def _checked(result: object, original: Score) -> Score:
    if result is original:
        return original
    if not isinstance(result, Score):
        raise InvalidValue(f"the transform returned a {type(result).__name__}, not a Score or None")
    if changed := [name for name in _FIXED if getattr(result, name) != getattr(original, name)]:
        raise InvalidValue(f"the transform changed the score's {changed[0]}, which must stay")
    fields = {name: getattr(result, name) for name in Score.model_fields}
    try:
        return Score.model_validate(fields, context=STORED)  # `model_copy` checks nothing
    except ValidationError as error:
        raise InvalidValue(f"the transform's score is not valid: {first_problem(error)}") from None
