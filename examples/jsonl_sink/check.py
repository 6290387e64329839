import asyncio
from tempfile import TemporaryDirectory

from scorewire import Score, get_sink
from scorewire.testing import check_score_sink
from scorewire_jsonl import JsonLinesSink

with TemporaryDirectory() as folder:
    sink = get_sink("jsonl", path=f"{folder}/scores.jsonl")
    assert isinstance(sink, JsonLinesSink)
    read = sink.read

    async def recorded() -> list[Score]:
        return read()

    asyncio.run(check_score_sink(sink, recorded))
    print("The sink keeps the contract.")
