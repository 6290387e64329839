"""What a report on a large log costs."""

import json
import random
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from benchmarks import work
from scorewire import Explains, Feedback, Verdict, open_workspace, scores

FIELDS = 4
BATCH = 500


class Review(Feedback):
    rating: int
    similarity: float
    resolved: bool
    tone: Literal["curt", "neutral", "warm"]
    reason: Annotated[str, Explains("rating")]


def measure_report(folder, database, items):
    command = [sys.executable, "-m", "scorewire", "report", "--workspace", database, "--json"]
    started = time.perf_counter()
    output = subprocess.check_output([*command, "--output", f"{folder}/report.html"])
    seconds = time.perf_counter() - started
    judged = sum(
        judge["items"] for each in json.loads(output)["scores"] for judge in each["judges"]
    )
    work.check(judged, 2 * FIELDS * items, "judged items")
    return {"seconds": seconds}


def fill(database, size):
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
    return {"items": items}


def _review(quality):
    return Review(
        rating=min(max(round(3 + quality), 1), 5),
        similarity=quality,
        resolved=quality > 0,
        tone="curt" if quality < -1 else "neutral" if quality < 1 else "warm",
        reason=f"The answer's quality is {quality}, for reasons that take a line to give. " * 3,
    )
