"""What a report on a large log costs, and whether it holds a writer up."""

import json
import os
import random
import statistics
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal

from scorewire import Explains, Feedback, Verdict, open_workspace, scores

FIELDS = 4
BATCH = 500


class Review(Feedback):
    rating: int
    similarity: float
    resolved: bool
    tone: Literal["curt", "neutral", "warm"]
    reason: Annotated[str, Explains("rating")]


def measure_report(folder, database, size):
    """Fills the database with about `size` scores, and runs the command while a writer gives."""
    items = _fill(database, size)
    os.sync()
    page, data = Path(folder, "report.html"), Path(folder, "report.json")
    command = [sys.executable, "-m", "scorewire", "report", "--workspace", database]
    with open_workspace(database) as workspace, data.open("w") as output:
        alone = [_give(workspace) for _ in range(200)]
        meanwhile = []
        started = time.perf_counter()
        process = subprocess.Popen([*command, "--json", "--output", page], stdout=output)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            meanwhile.append(_give(workspace))
        seconds = time.perf_counter() - started
    _, status, usage = ended
    judged = [] if status else json.loads(data.read_text())["scores"]
    if sum(judge["items"] for score in judged for judge in score["judges"]) != 2 * FIELDS * items:
        sys.exit("scorewire report failed, or missed scores")
    return {
        "report, s": seconds,
        "report, CPU s": usage.ru_utime + usage.ru_stime,
        "report, peak MB": usage.ru_maxrss / 1024,
        "report's page, MB": page.stat().st_size / 1e6,
        "give alone, median ms": statistics.median(alone),
        "give meanwhile, median ms": statistics.median(meanwhile),
        "give meanwhile, longest ms": max(meanwhile),
    }


def _fill(database, size):
    """Two versions of a judge score every item, and two people rate every tenth."""
    chance = random.Random(0)
    items = round(size / FIELDS / 2.2)
    with open_workspace(database) as workspace:
        for start in range(0, items, BATCH):
            judged = []
            for item in range(start, min(start + BATCH, items)):
                quality = chance.gauss(0, 1)
                about = {
                    "trace_id": f"{item + 1:032x}",
                    "timestamp": datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=item),
                }
                for version in ("v1", "v2"):
                    value = _review(quality + chance.gauss(0, 0.7))
                    verdict = Verdict(value=value, evaluator="judge", version=version)
                    judged += scores(verdict, **about)
                for actor in chance.sample(range(50), 2) if item % 10 == 0 else []:
                    review = _review(quality + chance.gauss(0, 0.5))
                    workspace.give_sync(review, actor=f"user-{actor}", **about)
            workspace.record_sync(judged)
    return items


def _review(quality):
    return Review(
        rating=min(max(round(3 + quality), 1), 5),
        similarity=quality,
        resolved=quality > 0,
        tone="curt" if quality < -1 else "neutral" if quality < 1 else "warm",
        reason=f"The answer's quality is {quality}, for reasons that take a line to give. " * 3,
    )


def _give(workspace):
    """Milliseconds for one new rating. The pause leaves the report a core."""
    time.sleep(0.02)
    review, started = _review(0), time.perf_counter()
    workspace.give_sync(review, actor="late", session_id=os.urandom(8).hex())
    return (time.perf_counter() - started) * 1000
