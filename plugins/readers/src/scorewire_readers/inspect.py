"""Inspect's logs, as .eval or .json."""

import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from scorewire import InvalidValue, Score, hookimpl
from scorewire_readers.documents import check_size, expecting, load, parse
from scorewire_readers.results import is_number, moment, refuse_options, report, score, source_of

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

_LETTERS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_NO_RESULT = ("grader_failed", "scoring_failed", "excluded")
_KEPT = ("id", "epoch", "scores", "error", "invalidation", "completed_at")
_MAX_UNPACKED = 10_000_000_000
_CHUNK = 4096  # a part that understates its size is unpacked no further than this at a time


@hookimpl
def scorewire_reader(path: Path, options: Mapping[str, Any]) -> Iterator[Score]:
    refuse_options(options)
    skipped = Counter[str]()
    with expecting("one of Inspect's logs, a .eval or .json file"):
        log = _load(path)
        spec, samples = log["eval"], log.get("samples") or []
        run = spec.get("eval_id") or f"{spec['run_id']}-{spec['task_id']}"
        dataset = spec.get("dataset") or {}
        planned = len(dataset.get("sample_ids") or ()) or (
            not samples and dataset.get("samples", 0)
        )
        planned *= spec.get("config", {}).get("epochs") or 1
        skipped["samples that the log does not hold"] = max(planned - len(samples), 0)
        results = [(sample, *result) for sample in samples for result in _results(sample, skipped)]
        values = defaultdict(list)
        for _, _, name, value, _ in results:
            values[name].append(value)
        readers = {name: _reader(given) for name, given in values.items()}
        for sample, scorer, name, value, explanation in results:
            if (read := readers[name](value)) is None:
                name, read = f"{name}.label", value
            epoch = sample.get("epoch", 1)
            yield score(
                ["inspect", run, sample["id"], epoch],
                name,
                read,
                evaluator=scorer,
                explanation=explanation,
                session_id=run,
                subject=str(sample["id"]),
                source=source_of({"task": spec["task"], "model": spec["model"], "epoch": epoch}),
                timestamp=moment(sample.get("completed_at") or spec.get("created")),
            )
    report(skipped)


def _load(path: Path) -> Any:
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            return load(path)
    try:
        with zipfile.ZipFile(path) as archive:
            # A sample that was run again is written again, and the last one counts.
            parts = {part.filename: part for part in archive.infolist()}
            if sum(part.file_size for part in parts.values()) > _MAX_UNPACKED:
                raise InvalidValue("a log may unpack to 10 GB; run the samples in parts")
            log = _unpack(archive, parts.get("header.json") or parts["_journal/start.json"])
            names = [n for n in parts if n.startswith("samples/") and n.endswith(".json")]
            samples = (_unpack(archive, parts[name]) for name in names)
            return log | {"samples": [{k: s[k] for k in _KEPT if k in s} for s in samples]}
    except (zipfile.BadZipFile, ZstdError, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(error) from None


def _unpack(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> Any:
    check_size(part.file_size)
    with archive.open(part) as content:
        return parse(b"".join(iter(partial(content.read, _CHUNK), b"")))


def _results(sample: Any, skipped: Counter[str]) -> Iterator[tuple[str, str, Any, str | None]]:
    """Each value with its scorer, its score's name and its explanation."""
    if sample.get("invalidation"):
        skipped["samples that were invalidated"] += 1
        return
    if sample.get("error"):  # Inspect still counts the scorers that had finished
        skipped["the unfinished scorers of samples that are errors"] += 1
    elif not sample.get("scores"):
        skipped["samples that were not scored"] += 1
    for scorer, result in (sample.get("scores") or {}).items():
        whole = result["value"]
        parts = dict(enumerate(whole)) if isinstance(whole, list) else whole
        if isinstance(parts, dict):
            named = {f"{scorer}.{key}": value for key, value in parts.items()}
        else:
            named = {scorer: whole}
        for name, value in named.items():
            is_value = is_number(value) or (isinstance(value, str) and value)
            if is_value and result.get("reason") not in _NO_RESULT:
                yield scorer, name, value, result.get("explanation")
            else:
                skipped["values that a scorer left unscored"] += 1


def _reader(values: list[Any]) -> Any:
    """How to read all the values under one name, so that its scores have one type."""
    if all(isinstance(value, bool) for value in values):
        return bool
    labels = {value for value in values if _number(value) is None}
    # Among A, B and C, the C is a label too, and does not mean "correct".
    is_text = all(isinstance(value, str) for value in values)
    return str if is_text and 2 * len(labels) > len(set(values)) else _number


def _number(value: Any) -> float | None:
    """As Inspect counts it, but None for text that it would count as 0 with a warning."""
    if isinstance(value, str):
        value = _LETTERS.get(value, _WORDS.get(value.lower(), value))
    with suppress(ValueError):
        return number if is_number(number := float(value)) else None
    return None
