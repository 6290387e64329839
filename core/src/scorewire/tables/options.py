"""What the user says about a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import Literal

from pydantic import BaseModel


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    encoding: str = "utf-8"
    quoting: Literal["csv", "none"] | None = None
    sheet: str | None = None
    jq: str | None = None


@dataclass(frozen=True, kw_only=True)
class ImportOptions(FileOptions):
    feedback_type: type[BaseModel]
    workspace_id: str
    actor: str | None
    evaluator: tuple[str, str] | None
    """The name and version of the evaluator, if the rows are verdicts."""
    renamed: Mapping[str, Sequence[str]]
    """The header of each column that the file calls something else. A key may have several."""
    sources: Mapping[str, str]
    long: tuple[str, str] | None
    """The headers of the fields' names and of their values, if each row holds one field."""
    missing: frozenset[str]
    """Texts that stand for an empty cell."""
    decimal_mark: str | None
    date_format: str | None
    zone: tzinfo | None
