"""The types that the tests serve, which is also a file for `--types`."""

from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal

from pydantic import BaseModel, Field, computed_field, field_validator

from scorewire import Feedback, Scored


class Stars(Feedback, name="served_stars"):
    rating: Annotated[int, Field(ge=1, le=5)]
    comment: str | None = None


class Thumbs(Feedback, name="served_thumbs"):
    helpful: bool | None = None
    comment: str | None = None


class Grade(Feedback, name="served_grade"):
    grade: Literal["N/A", 0, 1, 2]


class Tone(Enum):
    WARM = "warm"
    CURT = "<b>curt</b>"


class Rubric(BaseModel):
    clear: bool
    depth: Annotated[int, Field(gt=0, lt=4)]


class Survey(Feedback, name="served/survey é"):
    recommend: Annotated[int, Field(ge=0, le=10, description="Would you recommend us?")]
    tone: Tone
    problems: Annotated[set[Literal["wrong", "too_slow"]], Scored()] = Field(default_factory=set)
    accuracy: Annotated[int, Field(ge=0, le=3)] | Literal["N/A"] | None = None
    rubric: Annotated[Rubric | None, Scored()] = None
    share: Annotated[float, Field(ge=0, le=1)] | None = None
    price: Decimal | None = None
    links: list[str] = Field(default_factory=list)
    extra: dict[str, int] | None = None
    note: Annotated[str | None, Field(alias="theNote", max_length=20)] = None

    @field_validator("note", mode="before")
    @classmethod
    def _strip(cls, note):
        return note and note.strip()

    @computed_field
    @property
    def promoter(self) -> bool:
        return self.recommend > 8
