"""The feedback type of the import tests, as a user's own module."""

from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal

from pydantic import Field

from scorewire import Feedback


class Tone(Enum):
    WARM = "warm"
    COLD = "kühl"


class Survey(Feedback):
    rating: Annotated[int, Field(ge=1, le=5000)]
    share: float | None = None
    cost: Decimal | None = None
    resolved: bool | None = None
    tone: Tone | None = None
    grade: Literal["A", "A-", 4, None] = None
    reason: str | None = None
    tags: list[str] = Field(default_factory=list)
