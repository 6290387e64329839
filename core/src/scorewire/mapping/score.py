"""The score: one value about one trace, span or session."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SkipValidation,
    ValidationInfo,
    model_validator,
)

from scorewire.mapping.checks import (
    NO_SOURCE,
    NO_TRACE_ID,
    checked_name,
    checked_number,
    checked_source,
    checked_text,
    checked_timestamp,
    real_session,
    real_span,
    target_as_given,
    trace_text,
    wrong_kind,
)
from scorewire.mapping.text import clean_text, explanation_text, plain_value

ScoreDataType = Literal["NUMERIC", "BOOLEAN", "CATEGORICAL", "TEXT"]
ScoreValue = bool | float | str
Confidence = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]
CleanText = Annotated[str, AfterValidator(clean_text)]
DATA_TYPES: tuple[ScoreDataType, ...] = get_args(ScoreDataType)

STORED = {"stored": True}
"""The validation context of what was stored earlier, whose ids stay as they were given."""

_PLACEHOLDER = ""


def _unless_stored(read: Callable[[object], str | None]) -> BeforeValidator:
    def validate(given: object, info: ValidationInfo) -> object:
        if given is None or info.context == STORED or isinstance(given, bytes):
            return given
        return read(given)

    return BeforeValidator(validate)


def _real_trace(trace_id: object) -> str | None:
    text = trace_text(trace_id)
    return _PLACEHOLDER if text in NO_TRACE_ID else text


class FrozenModel(BaseModel):
    # Deferring the validators keeps `import scorewire` quick.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Score(FrozenModel):
    """One value of one judgement. A backend keeps one score per `id`."""

    id: str
    name: str
    value: SkipValidation[ScoreValue]
    data_type: ScoreDataType
    trace_id: Annotated[str | None, _unless_stored(_real_trace)] = None
    span_id: Annotated[str | None, _unless_stored(real_span)] = None
    session_id: Annotated[str | None, _unless_stored(real_session)] = None
    timestamp: datetime | None = None
    evaluator: CleanText | None = None
    version: CleanText | None = None
    confidence: Confidence | None = None
    source: Mapping[str, str] = Field(default_factory=lambda: NO_SOURCE)
    revision: Annotated[int, Field(ge=0)] = 0
    explanation: Annotated[str | None, AfterValidator(explanation_text)] = None
    subject: CleanText | None = None

    @property
    def metadata(self) -> dict[str, str | float]:
        """The source, then the evaluator, its version and its confidence where they are set."""
        metadata: dict[str, str | float] = {**self.source}
        if self.evaluator is not None:
            metadata["evaluator"] = self.evaluator
        if self.version is not None:
            metadata["version"] = self.version
        if self.confidence is not None:
            metadata["confidence"] = self.confidence
        return metadata

    @model_validator(mode="after")
    def _check(self) -> Self:
        span_id = None if self.trace_id == _PLACEHOLDER else self.span_id
        trace_id, span_id, session_id = target_as_given(self.trace_id, span_id, self.session_id)
        self.__dict__.update(
            id=checked_name(self.id, "id"),
            name=checked_name(self.name, "name"),
            value=checked_value(self.value, self.data_type, f"a {self.data_type} score's value"),
            trace_id=trace_id,
            span_id=span_id,
            session_id=session_id,
            timestamp=checked_timestamp(self.timestamp),
            source=checked_source(self.source),
        )
        return self


def checked_value(value: object, data_type: ScoreDataType, what: str) -> ScoreValue:
    if data_type == "NUMERIC":
        return checked_number(value, what)
    if data_type != "BOOLEAN":
        return checked_text(value, what)
    if isinstance(value, bool) or isinstance(value := plain_value(value), bool):
        return value
    raise wrong_kind(value, what, "True or False")


_ALL_FIELDS = set(Score.model_fields)
# Each slot's own setter takes half the time of `object.__setattr__`.
_set_fields, _set_given, _set_extra, _set_private = (
    vars(BaseModel)[slot].__set__
    for slot in (
        "__dict__",
        "__pydantic_fields_set__",
        "__pydantic_extra__",
        "__pydantic_private__",
    )
)


def score_from_checked(fields: dict[str, Any]) -> Score:
    """A score from all its fields, each already checked, as unpickling would make it.

    The scores of one judgement share most fields, which are then checked once and not per score.
    """
    score = object.__new__(Score)
    _set_fields(score, fields)
    _set_given(score, _ALL_FIELDS)
    _set_extra(score, None)
    _set_private(score, None)
    return score


def stub_of(score: Score) -> Score:
    """All that a delete needs, and nothing that a person wrote."""
    blank = {"value": 0.0, "data_type": "NUMERIC", "source": NO_SOURCE}
    return score_from_checked(
        vars(score) | blank | dict.fromkeys(("confidence", "explanation", "subject"))
    )


def as_score(score: Any) -> Score:
    """Ours as it is; another library's score, such as evalr's, by its attributes."""
    if isinstance(score, Score):
        return score
    if not hasattr(score, "data_type"):
        raise TypeError("record() takes a list of Scores, such as scores(verdict) or [score]")
    return Score.model_validate(score, from_attributes=True)
