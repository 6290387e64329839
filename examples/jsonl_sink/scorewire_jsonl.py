"""A Scorewire sink that appends to a JSON Lines file. The last line of each id is current."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from scorewire import Score, from_options, hookimpl, latest_by_id, run_blocking


class JsonLinesSink:
    def __init__(self, path: Path = Path("scores.jsonl")) -> None:
        self.path = Path(path)
        self.destination = str(self.path.resolve())

    async def record(self, scores: Sequence[Score]) -> None:
        # An OSError, such as a full disk, counts as an outage: the mirror tries again.
        lines = [score.model_dump_json().encode() + b"\n" for score in latest_by_id(scores)]
        await run_blocking(self._append, b"".join(lines))

    def read(self) -> list[Score]:
        current = {}
        for line in self.path.read_bytes().splitlines():
            with suppress(ValueError):  # cut short by a crash, so its batch was sent again
                score = Score.model_validate_json(line)
                current[score.id] = score
        return list(current.values())

    def _append(self, lines: bytes) -> None:
        with self.path.open("ab+") as file:
            file.seek(max(file.tell() - 1, 0))
            cut_short = file.read(1) not in (b"", b"\n")
            file.write(b"\n" + lines if cut_short else lines)
            file.flush()
            os.fsync(file.fileno())  # `record` may return only when the scores are safe


@hookimpl
def scorewire_sink(options: Mapping[str, Any]) -> JsonLinesSink:
    return from_options(JsonLinesSink, options)
