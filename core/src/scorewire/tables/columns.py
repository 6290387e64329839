"""Which header of a file feeds which field or part of the target."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence

from scorewire.errors import InvalidFile, InvalidValue
from scorewire.mapping.fields import ModelField

OWN_COLUMNS = ("actor", "trace_id", "span_id", "session_id", "key", "timestamp")


def loosely(text: str) -> str:
    """The same for `Trace ID`, `traceId` and `trace_id`."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(c for c in folded if c.isprintable() and c not in " _-")


class Columns:
    def __init__(self, fields: Sequence[ModelField], renamed: Mapping[str, str]) -> None:
        """`renamed` gives the header of each column that the file calls something else."""
        self._spellings = {name: [name] for name in OWN_COLUMNS}
        self._spellings |= {field.name: [field.name, *field.aliases] for field in fields}
        if unknown := [name for name in renamed if name not in self._spellings]:
            raise InvalidValue(
                f"there is no column {unknown[0]!r} to fill; in NAME=HEADER, "
                f"NAME is one of {', '.join(self._spellings)}"
            )
        self._spellings |= {name: [header] for name, header in renamed.items()}
        self._exact: dict[str, list[str]] = defaultdict(list)
        self._loose: dict[str, list[str]] = defaultdict(list)
        for name, spellings in self._spellings.items():
            for spelling in set(spellings):
                self._exact[spelling].append(name)
            for spelling in set(map(loosely, spellings)):
                self._loose[spelling].append(name)

    def header_for(self, name: str) -> str:
        return self._spellings[name][0]

    def count_known(self, cells: Sequence[str]) -> int:
        return len({loosely(cell) for cell in cells if len(cell) < 1000} & self._loose.keys())

    def locate(self, headers: Sequence[str]) -> dict[str, int]:
        """The position of each column that these headers have."""
        positions: dict[str, int] = {}
        for position, header in enumerate(headers):
            for name in self._names_of(header.strip()):
                if name in positions:
                    raise InvalidFile(
                        f"the columns {headers[positions[name]]!r} and {header!r} are both "
                        f"{name}; rename or remove one"
                    )
                positions[name] = position
        return positions

    def _names_of(self, header: str) -> list[str]:
        names = self._exact.get(header) or self._loose.get(loosely(header), [])
        if header not in self._exact and len({self.header_for(name) for name in names}) > 1:
            raise InvalidFile(
                f"the column {header!r} may be {' or '.join(names)}; spell it exactly"
            )
        return names
