"""Times as people and spreadsheets write them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from scorewire.errors import InvalidValue

_UNIX = datetime(1970, 1, 1, tzinfo=UTC)
COUNTS = {
    "unix": (_UNIX, timedelta(seconds=1)),
    "unix-ms": (_UNIX, timedelta(milliseconds=1)),
    "excel": (datetime(1899, 12, 30), timedelta(days=1)),  # noqa: DTZ001 (a spreadsheet has no zone)
}
"""The formats that count time: from when, and in which unit."""
_YEARS = range(1980, 2200)  # no count falls within these years in two of the formats
_YEAR_FIRST = re.compile(
    r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)"
    r"(?:[T ]+(\d\d?)(:[\d:.,]+)[ \u202f]?([AP]M)? ?(?:([+-][\d:]+)|([A-Z]{1,5}))?)?",
    re.ASCII | re.IGNORECASE,
)
# In a zone's name, as in Etc/GMT+1, the sign means the opposite.
_GMT_OFFSET = re.compile(r" ?(?<!/)(GMT|UTC) ?([+-])([01]?\d)(?::?([0-5]\d))?(?!\d)( \(.*\))?")
_TIME_DIRECTIVE = re.compile(r"%[HIXc]")
_LITERAL_UTC = re.compile(r"(?<!%)(Z|UTC|GMT)$")
_WORD = re.compile(r"[A-Za-z]+")
_NUMBER = re.compile(r"\d{1,20}([.,]\d*)?([Ee]\+?\d\d?)?", re.ASCII)
_MAX_TEXT = 100


class TimeFormat:
    def __init__(self, date_format: str | None, zone: tzinfo | None) -> None:
        self._format = date_format
        self._pattern = None
        if date_format and date_format not in COUNTS:
            self._pattern = _LITERAL_UTC.sub("%Z", date_format)
        self._zone = zone

    def read(self, text: str) -> datetime:
        if len(text) > _MAX_TEXT:
            raise InvalidValue("is too long for a time; correct it")
        if _NUMBER.fullmatch(text) and not self._pattern:
            moment, has_time, zone_name = self._counted(text)
        elif offset := _GMT_OFFSET.search(text):
            return self._at_offset(text, offset)
        else:
            moment, has_time, zone_name = self._by_pattern(text) or self._year_first(text)
        if moment.tzinfo is not None:
            return moment
        if zone_name:
            return self._in_named_zone(moment, zone_name.upper())
        if not has_time:
            return moment.replace(tzinfo=self._zone or UTC)
        if self._zone is None:
            raise InvalidValue("has no time zone; name one with --timezone, such as UTC")
        moment = moment.replace(tzinfo=self._zone)
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise InvalidValue(
                f"is skipped or repeated when the clocks change in {self._zone}; "
                "add its offset, such as +01:00"
            )
        return moment

    def _counted(self, text: str) -> tuple[datetime, bool, str]:
        if re.fullmatch(r"\d([.,]\d{0,8})?[Ee].*", text):
            raise InvalidValue("looks like a time that was rounded as a number; save it as text")
        number = float(text.replace(",", "."))
        for name, (start, unit) in COUNTS.items():
            with suppress(OverflowError):
                if (moment := start + number * unit).year not in _YEARS:
                    continue
                if name != self._format:
                    what = "is a number"
                    if self._format in COUNTS:
                        what = f"is not within {_YEARS[0]} to {_YEARS[-1]} as {self._format}"
                    raise InvalidValue(
                        f"{what}; if it is {moment:%Y-%m-%d}, give --date-format {name}"
                    )
                if name == "excel":  # its fraction is no more exact than this
                    moment = (moment + timedelta(seconds=0.5)).replace(microsecond=0)
                return moment, not number.is_integer(), ""
        raise InvalidValue(
            "is far from the present as a count of seconds, milliseconds or days; write it as an "
            "ISO date, or give its pattern in --date-format, such as %Y%m%d"
        )

    def _at_offset(self, text: str, found: re.Match[str]) -> datetime:
        """`GMT+1`, which the pattern may give as `GMT%z`, `%z` or `%Z`, or leave out."""
        name, sign, hours, minutes, _ = found.groups("00")
        offset = f"{sign}{hours:0>2}{minutes}"
        before, after = text[: found.start()], text[found.end() :]
        zones = (f" {name}{offset}", f" {offset}", f" {name}", found[0], "")
        readings = (self._by_pattern(before + zone + after) for zone in zones)
        moment, _, _ = next(filter(None, readings), None) or self._year_first(before + after)
        ahead = timedelta(hours=int(hours), minutes=int(minutes))
        return moment.replace(tzinfo=timezone(-ahead if sign == "-" else ahead))

    def _in_named_zone(self, moment: datetime, name: str) -> datetime:
        """Zones share names, as Chicago and Shanghai do CST, so only the user's zone can tell."""
        if name in ("Z", "UTC", "GMT"):
            return moment.replace(tzinfo=UTC)
        for fold in (0, 1):
            zoned = moment.replace(tzinfo=self._zone, fold=fold)
            if (zoned.tzname() or "").upper() == name:
                return zoned
        other = f", which {self._zone} is not in at that time" if self._zone else ""
        raise InvalidValue(
            f"is in the zone {name}{other}; name the place with --timezone, "
            "such as America/Los_Angeles, or write an offset"
        )

    def _by_pattern(self, text: str) -> tuple[datetime, bool, str] | None:
        if not self._pattern:
            return None
        readings = [(text, "")]
        if "%Z" in self._pattern:
            # strptime knows only this machine's zones, and forgets which one it read.
            words = reversed(list(_WORD.finditer(text)))
            readings = [(f"{text[: w.start()]}UTC{text[w.end() :]}", w[0]) for w in words]
        for candidate, zone_name in readings:
            with suppress(ValueError):
                moment = datetime.strptime(candidate, self._pattern)  # noqa: DTZ007 (read zones it)
                return moment, bool(_TIME_DIRECTIVE.search(self._pattern)), zone_name
        return None

    def _year_first(self, text: str) -> tuple[datetime, bool, str]:
        if match := _YEAR_FIRST.fullmatch(text):
            year, month, day, hour, rest, half, offset, zone_name = match.groups("")
            if half and int(hour) <= 12:
                hour = str(int(hour) % 12 + 12 * (half.upper() == "PM"))
            time = f"T{hour:0>2}{rest}{offset}" if hour else ""
            try:
                moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}{time}")
            except ValueError:
                raise InvalidValue("is not a date and time that exists; correct it") from None
            return moment, bool(hour), zone_name
        if self._format:
            raise InvalidValue(f"does not match --date-format {self._format}; correct either")
        raise InvalidValue(
            "is not an ISO date, such as 2026-04-03; say how to read it with --date-format, "
            "such as %d/%m/%Y or '%m/%d/%Y %H:%M'"
        )
