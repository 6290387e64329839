"""A sink plugin written against Scorewire 0.1. Do not bring it up to date: it must keep working."""

import json
import os
from hashlib import sha256
from pathlib import Path

from scorewire import (
    Closing,
    Score,
    ScoresRejected,
    SinkUnavailable,
    from_options,
    hookimpl,
    latest_by_id,
    run_blocking,
)

FIELDS = {
    *("id", "name", "value", "data_type", "trace_id", "span_id", "session_id", "timestamp"),
    *("evaluator", "version", "confidence", "source", "revision"),
}


class DrawerSink(Closing):
    """Keeps a file per score in a folder that must exist."""

    def __init__(self, folder: Path, refuse: str = ""):
        self.folder, self.refuse = Path(folder), refuse

    async def record(self, scores):
        if not self.folder.exists():
            raise SinkUnavailable("the drawer is gone", retry_after=None)
        if refused := {score.id: "not that name" for score in scores if score.name == self.refuse}:
            raise ScoresRejected(refused)
        await run_blocking(self._write, latest_by_id(scores))

    async def delete(self, score):
        await run_blocking(self._path(score).unlink, missing_ok=True)

    async def recorded(self):
        return [Score(**json.loads(path.read_bytes())) for path in self.folder.glob("*.json")]

    def _write(self, scores):
        for score in scores:
            draft = self._path(score).with_suffix(f".{os.getpid()}")
            draft.write_text(score.model_dump_json(include=FIELDS), encoding="utf-8")
            draft.replace(self._path(score))

    def _path(self, score):
        return self.folder / f"{sha256(score.id.encode()).hexdigest()}.json"


class DrawerStore:
    def __init__(self):
        self.configs = {}

    async def names(self):
        return list(self.configs)

    async def create(self, config):
        self.configs[config.name] = config


@hookimpl
def scorewire_sink(options):
    return from_options(DrawerSink, options)


@hookimpl
def scorewire_config_store(options):
    return from_options(DrawerStore, options)
