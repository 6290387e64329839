"""The process that runs a jq program. Nothing else can stop one that never ends.

It is run as a script, with the program as its argument. It reads documents, each after a line
with its number and its length, and writes a line for each row: that number, a tab and the JSON.
"""

import faulthandler
import signal
import sys
from contextlib import suppress
from typing import Any, BinaryIO

SECONDS = 10
"""Of processor time for one document, and one more for each of its megabytes."""
MAX_ROWS = 1_000_000
MAX_MEMORY = 4_000_000_000
REFUSED = 3


def main(program: str, output: BinaryIO) -> None:
    import jq  # type: ignore[import-not-found,unused-ignore]

    with suppress(ImportError, ValueError):  # Windows has no such limit, and macOS refuses it
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    where = "the program"
    try:
        jq.compile(program)  # alone, so that a mistake is shown in the user's own text
        # As text, since the binding would round a long integer, such as a trace id, to a float.
        rows_of = jq.compile(f'({program}\n) | if type == "array" then .[] else . end | tojson')
        while heading := sys.stdin.buffer.readline():
            number, length = map(int, heading.split())
            where = f"{{unit}} {number}" if number else "the file"
            _end_after(SECONDS + length / 1e6)
            _write(rows_of.input_text(sys.stdin.buffer.read(length).decode()), number, output)
    except ValueError as error:
        sys.stderr.buffer.write(f"{where}: {error}".encode(errors="replace"))
        sys.exit(REFUSED)


def _end_after(seconds: float) -> None:
    """Neither way needs Python to run, which it cannot while jq does."""
    if sys.platform == "win32":
        faulthandler.dump_traceback_later(seconds, exit=True)
    else:
        signal.setitimer(signal.ITIMER_PROF, seconds)


def _write(rows: Any, number: int, output: BinaryIO) -> None:
    for count, row in enumerate(rows, 1):
        output.write(f"{number or count}\t{row}\n".encode())
        if count > MAX_ROWS:
            raise ValueError(f"it gives more than {MAX_ROWS:,} rows; make it end sooner")


if __name__ == "__main__":
    with open(sys.stdout.fileno(), "wb", closefd=False) as buffered:
        main(sys.argv[1], buffered)
