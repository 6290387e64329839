"""Changing or holding back scores on their way to one sink."""

import hmac
from collections.abc import Callable

from pydantic import ValidationError

from scorewire.errors import InvalidValue, first_problem
from scorewire.mapping.checks import FrozenDict
from scorewire.mapping.score import STORED, Score
from scorewire.mapping.text import MAX_TEXT, Uncut, score_text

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
        if "actor" not in score.source:
            return score
        pseudonym = hmac.digest(key, score.source["actor"].encode(), "sha256").hex()[:32]
        return score.model_copy(update={"source": FrozenDict(score.source, actor=pseudonym)})

    return with_pseudonym


def transformed(transform: Transform, score: Score) -> Score | None:
    """What a sink may see of the score. Its errors quote no text, since they are logged."""
    try:
        result = transform(score)
    except Exception as error:
        raise InvalidValue(f"the transform raised {type(error).__name__}") from error
    if result is None:
        return None
    if not isinstance(result, Score):
        raise InvalidValue(f"the transform returned a {type(result).__name__}, not a Score or None")
    if changed := [name for name in _FIXED if getattr(result, name) != getattr(score, name)]:
        raise InvalidValue(f"the transform changed the score's {changed[0]}, which must stay")
    fields = {name: getattr(result, name) for name in Score.model_fields}
    was_long = type(score.value) is str and len(score.value) > MAX_TEXT  # as `record` allows
    if isinstance(result.value, str) and (isinstance(score.value, Uncut) or not was_long):
        fields["value"] = score_text(result.value)
    try:
        return Score.model_validate(fields, context=STORED)  # `model_copy` checks nothing
    except ValidationError as error:
        raise InvalidValue(f"the transform's score is not valid: {first_problem(error)}") from None
