"""Ids as they go into a spreadsheet, and the one spelling under which they pair."""

import re

import polars as pl

IDS = ("trace_id", "span_id", "session_id", "subject")
SHEET_SESSION = "scorewire-sample"
"""Feedback needs a target, so a sheet gives this session to an item that has only a subject."""

_FORMULA = "[\\s\0]*[=+\\-@\uff1d\uff0b\uff0d\uff20]"
# Import takes these for ids that were mangled as numbers.
_MANGLED = r"[0-9]+\.0$|[0-9](?:[.,][0-9]+)?[Ee]\+[0-9]+$"
_RISKY_TEXT = re.compile(f"[\t\r\n]|'*{_FORMULA}")
_RISKY_ID = re.compile(f"'*(?:{_FORMULA}|{_MANGLED})")


def text_cell(text: str) -> str:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    return f"'{text}" if _RISKY_TEXT.match(text) else text


def id_cell(text: str) -> str:
    return f"'{text}" if _RISKY_ID.match(text) else text


def canonical(ids: pl.DataFrame) -> pl.DataFrame:
    """The ids without what a sheet or MLflow adds to them, and null where they are empty.

    Some spreadsheets keep the apostrophe of `id_cell` when they save, and some drop it.
    """
    plain = pl.col(IDS).str.replace(f"^'+({_FORMULA}|{_MANGLED})", "$1").str.strip_chars()
    return (
        ids.select(plain)
        .with_columns(
            pl.col("trace_id").str.strip_prefix("tr-"),
            pl.col("session_id").replace(SHEET_SESSION, ""),
        )
        .select(pl.when(pl.col(name) != "").then(pl.col(name)) for name in IDS)
    )
