"""Turning each JSON document, or each row of a table, into rows with a jq program."""

import json
import re
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from itertools import chain
from tempfile import TemporaryFile
from typing import IO, TextIO

from scorewire.errors import InvalidFile
from scorewire.tables import jq_process
from scorewire.tables.objects import json_records
from scorewire.tables.records import Record, Table, lines_of

_MAX_DOCUMENT = 250_000_000
_CURE = "; make the --jq program give objects"


def words_of(program: str) -> list[str]:
    """Its names and strings, among which are the headers of the table that it reads."""
    return [*re.findall(r"\w+", program), *re.findall(r'"([^"]*)"', program)]


def reshape_documents(program: str, file: TextIO) -> Table:
    first = file.readline(_MAX_DOCUMENT + 1).removeprefix("\ufeff")
    if first.rstrip().endswith("}") and first.lstrip().startswith("{") and (second := file.read(1)):
        rest = iter(lambda: file.readline(_MAX_DOCUMENT + 1), "")
        lines = chain([first, second if second == "\n" else second + next(rest, "")], rest)
        return Table(_run(program, enumerate(lines, 1), "line"), typed=True)
    whole = first + file.read(max(_MAX_DOCUMENT + 1 - len(first), 0))
    return Table(_run(program, [(0, whole)], "result"), unit="result", typed=True)


def reshape_table(program: str, table: Table) -> Table:
    faulty: list[Record] = []

    def documents() -> Iterator[tuple[int, str]]:
        for record in table.records:
            row = {h: cell for h, cell in zip(record.headers, record.cells, strict=False) if h}
            if len(row) < len(record.headers) - record.headers.count(""):
                raise InvalidFile("two columns have one header, and --jq sees only one; rename it")
            if record.fault:
                faulty.append(record._replace(cells=()))
            else:  # a cell that cannot be read becomes an object, which no column accepts
                yield record.line, json.dumps(row, default=lambda why: {"unreadable": str(why)})

    return table._replace(
        records=chain(_run(program, documents(), table.unit), faulty), headers=None
    )


def _run(program: str, documents: Iterable[tuple[int, str]], unit: str) -> Iterator[Record]:
    if not find_spec("jq"):
        raise InvalidFile("to use --jq, run pip install 'scorewire[jq]'")
    with TemporaryFile() as given, TemporaryFile("w+", encoding="utf-8", newline="\n") as rows:
        for number, text in documents:
            if len(encoded := text.encode()) > _MAX_DOCUMENT:
                raise InvalidFile("a JSON document may hold 250 MB; split it, or write JSON Lines")
            given.writelines([b"%d %d\n" % (number, len(encoded)), encoded])
        given.seek(0)
        _call(program, given, rows, unit)
        rows.seek(0)
        numbered = (line.split("\t", 1) for line in lines_of(rows))
        yield from json_records(((int(number), text) for number, text in numbered), _CURE)


def _call(program: str, given: IO[bytes], rows: IO[str], unit: str) -> None:
    command = [sys.executable, "-P", jq_process.__file__, program]
    done = subprocess.run(command, stdin=given, stdout=rows, stderr=subprocess.PIPE, check=False)
    said = " ".join(done.stderr[:2000].decode(errors="replace").split())[:300]
    if done.returncode == jq_process.REFUSED:
        hint = "; for each item of an array, begin with .[] |" * ("index array with" in said)
        raise InvalidFile(f"--jq failed on {said.replace('{unit}', unit, 1)}{hint}")
    if said.startswith("Timeout") or -done.returncode == getattr(signal, "SIGPROF", None):
        raise InvalidFile(
            f"the --jq program did not end; it has {jq_process.SECONDS} s for a document or a row, "
            "and 1 s more for each MB"
        )
    if done.returncode:
        raise InvalidFile(f"the --jq program ran out of its 4 GB of memory, or crashed ({said})")
