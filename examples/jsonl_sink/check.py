import asyncio
from functools import partial
from tempfile import TemporaryDirectory

from scorewire import Score, get_sink
from scorewire.testing import check_score_sink
from scorewire_jsonl import JsonLinesSink

with TemporaryDirectory() as folder:
    open_sink = partial(get_sink, "jsonl", path=f"{folder}/scores.jsonl")
    sink = open_sink()
    assert isinstance(sink, JsonLinesSink)
    read = sink.read

    async def recorded() -> list[Score]:
        return read()

    asyncio.run(check_score_sink(sink, recorded, open_sink=open_sink))
    print("The sink keeps the contract.")
