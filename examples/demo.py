"""People's feedback and an evaluator's verdicts, mirrored to a sink: `python demo.py [SINK]`."""

import asyncio
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from pydantic import Field

from scorewire import (
    Feedback,
    FeedbackMirror,
    Score,
    ScorewireError,
    Verdict,
    Workspace,
    get_sink,
    open_workspace,
    scores,
)


class Helpfulness(Feedback):
    rating: Annotated[int, Field(ge=1, le=5)]
    resolved: bool
    reason: str | None = None


# Made-up judgements by trace id: a person's, then an evaluator's.
JUDGEMENTS = {
    "4bf92f3577b34da6a3ce929d0e0e4736": (
        Helpfulness(rating=5, resolved=True),
        Helpfulness(rating=4, resolved=True, reason="Correct, but wordy"),
    ),
    "0af7651916cd43dd8448eb211c80319c": (
        Helpfulness(rating=2, resolved=False, reason="The link is dead"),
        Helpfulness(rating=4, resolved=True, reason="Cites a source"),
    ),
}


async def judge(workspace: Workspace) -> None:
    for trace_id, (by_person, by_evaluator) in JUDGEMENTS.items():
        await workspace.give(by_person, actor="user-1", trace_id=trace_id)
        verdict = Verdict(value=by_evaluator, evaluator="judge", version="v1", trace_id=trace_id)
        await workspace.record(scores(verdict))


def show_side_by_side(delivered: Iterable[Score]) -> None:
    rows: dict[tuple[str, str], list[str]] = defaultdict(lambda: ["-", "-"])
    for score in delivered:
        rows[str(score.trace_id)[:8], score.name][score.evaluator is not None] = str(score.value)
    print(f"{'Trace':10}{'Score':22}{'Person':18}Evaluator")
    for (trace, name), (person, evaluator) in rows.items():
        print(f"{trace:10}{name:22}{person:18}{evaluator}")


async def main(sink_name: str, folder: Path) -> None:
    delivered: list[Score] = []
    async with open_workspace(folder / "feedback.db") as workspace:
        await judge(workspace)
        mirror = FeedbackMirror(
            workspace,
            get_sink(sink_name),
            cursor=sink_name,
            on_batch=lambda batch, _: delivered.extend(batch),
        )
        counts = await mirror.drain(timeout=10)
    show_side_by_side(delivered)
    print(
        f"\n{counts.delivered} scores delivered to {sink_name}, "
        f"{counts.pending} pending, {counts.set_aside} set aside."
    )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        try:
            asyncio.run(main(sys.argv[1] if sys.argv[1:] else "memory", Path(scratch)))
        except ScorewireError as error:
            sys.exit(f"Error: {error}")
