import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from scorewire import Score, get_sink
from scorewire.testing import check_score_sink
from scorewire_jsonl import JsonLinesSink

with TemporaryDirectory() as folder:
    path = Path(folder, "scores.jsonl")
    open_sink = partial(get_sink, "jsonl", path=path)
    sink = open_sink()
    assert isinstance(sink, JsonLinesSink)
    read = sink.read

    async def recorded() -> list[Score]:
        return read()

    @contextmanager
    def failing(status: int) -> Iterator[None]:
        """A file has no statuses. Its outage is a path that cannot be written."""
        moved = path.rename(path.with_suffix(".moved"))
        path.mkdir()
        yield
        path.rmdir()
        moved.rename(path)

    check = check_score_sink(
        sink,
        recorded,
        failing=failing,
        open_sink=open_sink,
        open_elsewhere=partial(get_sink, "jsonl", path=path.with_stem("other")),
    )
    print(asyncio.run(check))
