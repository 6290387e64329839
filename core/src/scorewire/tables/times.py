"""Times as people and spreadsheets write them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo

from scorewire.errors import InvalidValue

UNIX_FORMATS = {"unix": 1, "unix-ms": 1000}
_YEAR_FIRST = re.compile(
    r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)"
    r"(?:[T ]+(\d\d?)(:[\d:.,]+) ?(?:([+-][\d:]+)|(?![AP]M)([A-Z]{1,5}))?)?",
    re.ASCII | re.IGNORECASE,
)
_TIME_DIRECTIVE = re.compile(r"%[HIXc]")
_LITERAL_UTC = re.compile(r"(?<!%)(Z|UTC|GMT)$")
_WORD = re.compile(r"[A-Za-z]+")
_NUMBER = re.compile(r"\d{1,20}(\.\d*)?([Ee]\+?\d\d?)?", re.ASCII)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FAR_AS_SECONDS = 10**11  # the year 5138, or 1973 as milliseconds
_MAX_TEXT = 100


class TimeFormat:
    def __init__(self, date_format: str | None, zone: tzinfo | None) -> None:
        self._format = date_format
        self._pattern = None
        if date_format and date_format not in UNIX_FORMATS:
            self._pattern = _LITERAL_UTC.sub("%Z", date_format)
        self._zone = zone

    def read(self, text: str) -> datetime:
        if self._format in UNIX_FORMATS and _NUMBER.fullmatch(text):
            return _since_epoch(text, UNIX_FORMATS[self._format])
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
        if not self._pattern or len(text) > _MAX_TEXT:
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
            year, month, day, hour, rest, offset, zone_name = match.groups("")
            time = f"T{hour:0>2}{rest}{offset}" if hour else ""
            try:
                moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}{time}")
            except ValueError:
                raise InvalidValue("is not a date and time that exists; correct it") from None
            return moment, bool(hour), zone_name
        if self._format:
            raise InvalidValue(f"does not match --date-format {self._format}; correct either")
        examples = "unix or unix-ms" if _NUMBER.fullmatch(text) else "%d/%m/%Y or '%m/%d/%Y %H:%M'"
        raise InvalidValue(
            "is not an ISO date, such as 2026-04-03; say how to read it with --date-format, "
            f"such as {examples}"
        )


def _since_epoch(text: str, per_second: int) -> datetime:
    number = float(text)
    if re.fullmatch(r"\d(\.\d{0,8})?[Ee].*", text):
        raise InvalidValue("looks like a time that was rounded as a number; save it as text")
    if (number >= _FAR_AS_SECONDS) != (per_second > 1) or number >= _FAR_AS_SECONDS * 1000:
        raise InvalidValue(
            "is far from the present; --date-format unix reads seconds, and unix-ms milliseconds"
        )
    return _EPOCH + timedelta(milliseconds=number * (1000 // per_second))
