"""A report on two versions of a judge, from made-up ratings: `python demo_report.py [FILE]`."""

import random
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from scorewire import Explains, Feedback, Verdict, Workspace, open_workspace
from scorewire_report import report

ANSWERS, RATED = 900, 180
RATERS = [f"rater-{number}" for number in range(1, 9)]
FIRST_DAY = datetime(2026, 1, 5, tzinfo=UTC)
# How far each version strays from the truth, and how much too kind it is.
VERSIONS = {"v1": (1.0, 0.7), "v2": (0.4, 0.15)}
REASONS = (
    "Answers a different question.",
    "The steps are out of date, and one link is dead.",
    "Right, but the fix is buried in the last paragraph.",
    "Clear steps, though it skips the refund policy.",
    "Solves it at once, and cites the manual.",
)

Stars = Annotated[int, Field(ge=1, le=5)]
chance = random.Random(1)


class Review(Feedback):
    accuracy: Stars
    concision: Stars
    resolved: bool
    grounded: bool
    tone: Literal["curt", "neutral", "warm"]
    reason: Annotated[str, Explains()]


def made_up_review(truth: list[float], noise: float, kindness: float = 0) -> Review:
    accurate, resolved, grounded, warm = (
        quality + chance.gauss(kindness, noise) for quality in truth[:4]
    )
    return Review(
        accuracy=stars(accurate),
        concision=stars(truth[4] + chance.gauss(0, noise)),
        resolved=resolved > -0.3,
        grounded=grounded > -0.5,
        tone="curt" if warm < -0.8 else "neutral" if warm < 0.6 else "warm",
        reason=REASONS[stars(accurate) - 1],
    )


def stars(quality: float) -> int:
    return min(max(round(3.2 + quality), 1), 5)


def make_up_ratings(workspace: Workspace) -> None:
    rated = set(chance.sample(range(ANSWERS), RATED))
    for answer in range(ANSWERS):
        trace_id = f"{chance.getrandbits(128):032x}"
        when = FIRST_DAY + timedelta(days=70 * answer / ANSWERS)
        truth = [chance.gauss(answer / ANSWERS - 0.5, spread) for spread in (1.2, 1.6, 0.8, 1, 1)]
        for actor in chance.sample(RATERS, 2) if answer in rated else []:
            review = made_up_review(truth, noise=0.4)
            workspace.give_sync(review, actor=actor, trace_id=trace_id, timestamp=when)
        for version, (noise, kindness) in VERSIONS.items():
            # The judge cannot tell what is concise.
            review = made_up_review([*truth[:4], chance.gauss(0, 1)], noise, kindness)
            verdict = Verdict(value=review, evaluator="judge", version=version)
            workspace.judge_sync(verdict, trace_id=trace_id, timestamp=when)


if __name__ == "__main__":
    page = Path(sys.argv[1] if sys.argv[1:] else "demo-report.html")
    with open_workspace(":memory:", workspace_id="made-up-demo") as workspace:
        make_up_ratings(workspace)
        result = report(workspace, trace_url="https://example.com/traces/{trace_id}")
    page.write_text(result.to_html(), encoding="utf-8")
    print(f"\nA report on made-up ratings of {ANSWERS} answers is in {page.resolve()}")
