"""Numbers as people and spreadsheets write them."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal

from scorewire.errors import InvalidValue

_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}", re.ASCII)
_PYTHONS = re.compile(r"[+-]?(\d++(\.\d*+)?|\.\d++)([eE][+-]?\d{1,3})?", re.ASCII)
_PLAIN = {
    **{ord(character) + 0xFEE0: character for character in "0123456789+-.,"},  # full width
    **{ord(separator): " " for separator in "\u00a0\u202f\u2009\u2019'"},
    0x2212: "-",
}
_FORMS = {
    mark: re.compile(
        rf"[+-]?(\d+|[1-9]\d{{0,2}}([ {group}]\d{{3}})+)?([{mark}]\d*)?([eE][+-]?\d{{1,3}})?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}


@dataclass(frozen=True)
class NumberFormat:
    """`mark` is the decimal mark: certain if the user named it, else what the delimiter hints."""

    mark: str
    certain: bool

    def read(self, cell: str | float, *, whole: bool = False) -> Decimal:
        """A number from JSON or a workbook has no notation to settle."""
        if isinstance(cell, str):
            cell = self.respelt(cell, whole=whole)
        if _PYTHONS.fullmatch(text := str(cell)) and math.isfinite(number := Decimal(text)):
            return number
        raise InvalidValue("is not a number; write one, or leave the cell empty")

    def respelt(self, text: str, *, whole: bool = False) -> str:
        """A number as Python spells it. Any other text stays as it is."""
        if text.isascii() and text.isdigit():
            return text
        plain = text.translate(_PLAIN)
        if not self.certain:
            self._refuse_ambiguous(plain, whole)
        for mark in self.mark if self.certain else (self.mark, *_FORMS):
            if _FORMS[mark].fullmatch(plain) and re.match(r"[+-]?[.,]?\d", plain):
                return re.sub(rf"[^\deE+\-{mark}]", "", plain).replace(mark, ".")
        if _PYTHONS.fullmatch(text):
            raise InvalidValue("is not a number with a decimal comma; correct it, or --decimal")
        return text

    def _refuse_ambiguous(self, plain: str, whole: bool) -> None:
        match = _AMBIGUOUS.fullmatch(plain)
        if match and (match[1] != self.mark or (whole and match[1] == ",")):
            raise InvalidValue(
                "may have a decimal mark or a thousands separator; "
                "name the decimal mark with --decimal point or --decimal comma"
            )
