"""Times as people and spreadsheets write them."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from scorewire.errors import InvalidValue

_YEAR_FIRST = re.compile(
    r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[T ]+(\d\d?)(:[\d:.,]+) ?(Z|UTC|GMT|[+-][\d:]+)?)?",
    re.ASCII | re.IGNORECASE,
)
_TIME_DIRECTIVE = re.compile(r"%[HIXc]")


@dataclass(frozen=True)
class TimeFormat:
    date_format: str | None
    zone: tzinfo | None

    def read(self, text: str) -> datetime:
        moment, has_time = self._parse(text)
        if moment.tzinfo is not None:
            return moment
        if not has_time:
            return moment.replace(tzinfo=self.zone or UTC)
        if self.zone is None:
            raise InvalidValue("has no time zone; name one with --timezone, such as UTC")
        moment = moment.replace(tzinfo=self.zone)
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise InvalidValue(
                f"is skipped or repeated when the clocks change in {self.zone}; "
                "add its offset, such as +01:00"
            )
        return moment

    def _parse(self, text: str) -> tuple[datetime, bool]:
        if self.date_format:
            with suppress(ValueError):
                moment = datetime.strptime(text, self.date_format)  # noqa: DTZ007 (zoned by read)
                return moment, bool(_TIME_DIRECTIVE.search(self.date_format))
        if match := _YEAR_FIRST.fullmatch(text):
            year, month, day, hour, rest, offset = match.groups("")
            offset = "Z" if offset.isalpha() else offset
            time = f"T{hour:0>2}{rest}{offset}" if hour else ""
            try:
                return datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}{time}"), bool(hour)
            except ValueError:
                raise InvalidValue("is not a date and time that exists; correct it") from None
        if self.date_format:
            raise InvalidValue(f"does not match --date-format {self.date_format}; correct either")
        raise InvalidValue(
            "is not an ISO date, such as 2026-04-03; say how to read it with --date-format, "
            "such as %d/%m/%Y or '%m/%d/%Y %H:%M'"
        )
