"""A sheet's rows as items: what each is about, and what raters may see of it."""

import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from scorewire import InvalidValue, score_configs
from scorewire.cli import read_table
from scorewire_server.feedback_types import name_of
from scorewire_server.tokens import Grant, checked_grant

MAX_ITEMS = 10_000
_NAMING = ("trace_id", "span_id", "session_id", "key")
_NOT_AN_ID = re.compile(r"\d([.,]\d+)?[Ee]\+\d+|#?N/A|NA|NaN|nan|#[A-Z]+[!?]")
# `sample` and `export` put an apostrophe before a cell that a spreadsheet would run as a formula.
_GUARDED = re.compile("'+([\t\r\n]|[\\s\0]*[-=+@\uff0d\uff1d\uff0b\uff20])")
# A table with one of these columns holds judgements, as an export does.
_RATER_COLUMNS = {"actor", "evaluator"}
_JUDGEMENT_COLUMNS = {"value", "number", "explanation", "confidence"}
_JUDGES_WORDS = re.compile("judge|score|verdict", re.IGNORECASE)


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
    rows = _rows(path)
    filled = {name: None for row in rows for name, cell in row.items() if cell.strip()}
    columns = [name for name in filled if name not in _NAMING]
    hidden = _rating_columns(columns, feedback_type)
    shown = [name for name in columns if name not in hidden]
    items: dict[tuple[str | None, ...], Item] = {}
    for number, row in enumerate(rows, 1):
        trace_id, span_id, session_id, key = (row.get(name, "").strip() or None for name in _NAMING)
        try:
            grant = checked_grant(
                name_of(feedback_type), "-", trace_id, span_id, session_id, key, None
            )
        except InvalidValue as error:
            raise InvalidValue(f"{path}, item {number}: {error}") from None
        cells = {_unguarded(name): row[name] for name in shown if row.get(name)}
        if items.setdefault(grant.target, Item(grant, cells)).cells != cells:
            raise InvalidValue(
                f"{path}, item {number}: an earlier item has the same target, so one rating would "
                "replace the other; tell them apart in a column named key"
            )
    return Sheet(list(items.values()), shown, hidden)


def _rows(path: Path) -> list[dict[str, str]]:
    filled = (row for row in read_table(path) if any(cell.strip() for cell in row.values()))
    rows = list(islice(filled, MAX_ITEMS + 1))
    if not rows:
        raise InvalidValue(f"{path} has no items")
    if len(rows) > MAX_ITEMS:
        raise InvalidValue(f"{path} has over {MAX_ITEMS:,} items; split it, or draw a sample")
    for name in _NAMING:
        ids = [text for row in rows if (text := row.get(name, "").strip())]
        if damaged := _damaged(ids):
            raise InvalidValue(
                f"{path}: the {name} {damaged[:40]} is not the id that was meant; save the column "
                "as text, and leave a cell empty where there is no id"
            )
    return [{name: _unguarded(cell) for name, cell in row.items()} for row in rows]


def _damaged(ids: list[str]) -> str | None:
    """An id that a spreadsheet or pandas has changed. A rating on it would pair with nothing."""
    are_whole = all(text.removesuffix(".0").isdecimal() for text in ids)
    changed = (t for t in ids if _NOT_AN_ID.fullmatch(t) or (are_whole and t.endswith(".0")))
    return next(changed, None)


def _unguarded(cell: str) -> str:
    return cell[1:] if _GUARDED.match(cell) else cell


def _rating_columns(columns: list[str], feedback_type: type[BaseModel]) -> list[str]:
    """Those named for a field or a score, or for a judge, as in `judge_score`."""
    names = {
        name
        for field, info in feedback_type.model_fields.items()
        for name in (field, f"{name_of(feedback_type)}.{field}", info.alias, info.title)
    }
    names.update(name for each in score_configs(feedback_type) for name in (each.name, each.field))
    ratings = {_loosely(name) for name in names if name}
    # `sample` renames an item's column that would be taken for a field.
    ratings |= {f"item{name}" for name in ratings}
    if any(_loosely(column) in _RATER_COLUMNS for column in columns):
        ratings |= _RATER_COLUMNS | _JUDGEMENT_COLUMNS
    return [name for name in columns if _loosely(name) in ratings or _JUDGES_WORDS.search(name)]


def _loosely(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
