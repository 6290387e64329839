"""A sheet's rows as items: what each is about, and what raters may see of it."""

import re
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from scorewire import InvalidValue, score_configs
from scorewire.cli import read_table
from scorewire_server.feedback_types import name_of
from scorewire_server.tokens import Grant, checked_grant

MAX_ITEMS = 10_000
_NAMING = ("trace_id", "span_id", "session_id", "key")
# A table with one of these columns holds judgements, as an export does.
_RATER_COLUMNS = {"actor", "evaluator"}
_JUDGEMENT_COLUMNS = {"value", "number", "explanation", "confidence"}


class Item(NamedTuple):
    grant: Grant
    """Its actor is a stand-in, which `for_rater` replaces."""
    cells: dict[str, str]

    def for_rater(self, rater: str) -> Grant:
        return self.grant._replace(actor=rater)


class Sheet(NamedTuple):
    items: list[Item]
    shown: list[str]
    hidden: list[str]
    """The columns that hold someone's rating, which would sway a rater."""


def read_sheet(path: Path, feedback_type: type[BaseModel]) -> Sheet:
    type_name = name_of(feedback_type)
    items: dict[tuple[str | None, ...], Item] = {}
    rows = (row for row in read_table(path) if any(cell.strip() for cell in row.values()))
    for number, row in enumerate(rows, 1):
        if number > MAX_ITEMS:
            raise InvalidValue(f"{path} has over {MAX_ITEMS:,} items; split it, or draw a sample")
        trace_id, span_id, session_id, key = (row.pop(name, "").strip() or None for name in _NAMING)
        try:
            grant = checked_grant(type_name, "-", trace_id, span_id, session_id, key, None)
        except InvalidValue as error:
            raise InvalidValue(f"{path}, item {number}: {error}") from None
        if items.setdefault(grant.target, Item(grant, row)).cells != row:
            raise InvalidValue(
                f"{path}, item {number}: an earlier item has the same target, so one rating would "
                "replace the other; tell them apart in a column named key"
            )
    if not items:
        raise InvalidValue(f"{path} has no items")
    filled = {name: None for item in items.values() for name, cell in item.cells.items() if cell}
    hidden = _rating_columns(list(filled), feedback_type)
    shown = [name for name in filled if name not in hidden]
    for item in items.values():
        for name in hidden:
            item.cells.pop(name, None)
    return Sheet(list(items.values()), shown, hidden)


def _rating_columns(columns: list[str], feedback_type: type[BaseModel]) -> list[str]:
    """Those named for a field or a score, or for a judge, as in `judge_score`."""
    names = {
        name
        for field, info in feedback_type.model_fields.items()
        for name in (field, f"{name_of(feedback_type)}.{field}", info.alias, info.title)
    }
    names.update(name for each in score_configs(feedback_type) for name in (each.name, each.field))
    ratings = {"".join(_words(name)) for name in names if name}
    if any("".join(_words(column)) in _RATER_COLUMNS for column in columns):
        ratings |= _RATER_COLUMNS | _JUDGEMENT_COLUMNS
    return [name for name in columns if "".join(_words(name)) in ratings or "judge" in _words(name)]


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())
