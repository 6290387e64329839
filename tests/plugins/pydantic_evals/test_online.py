import asyncio
import math
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import dataclass

import pytest
from pydantic_evals.evaluators import EvaluationReason, Evaluator
from pydantic_evals.online import OnlineEvalConfig, wait_for_evaluations

from scorewire import FeedbackMirror, StorageError, get_sink, open_workspace
from scorewire_pydantic_evals import OnlineSink
from tests.support.processes import run_python


@dataclass
class Longer(Evaluator):
    than: int

    async def evaluate(self, ctx):
        await asyncio.sleep(0.02 if len(ctx.output) == self.than else 0)
        return EvaluationReason(len(ctx.output) > self.than, f"{ctx.output} against {self.than}")


@dataclass
class Gives(Evaluator):
    output: object

    def evaluate(self, ctx):
        return self.output


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scores.db"


@pytest.fixture
def workspace(path):
    with open_workspace(str(path)) as opened:
        yield opened


def evaluated(sink, *evaluators, **options):
    """Calls a plain function, whose evaluators run on another thread, and waits for them."""

    @OnlineEvalConfig(default_sink=sink, emit_otel_events=False, **options).evaluate(*evaluators)
    def echo(text):
        return text

    async def call(text):
        await asyncio.to_thread(echo, text)
        await wait_for_evaluations()

    return call


async def stored(workspace):
    sink = get_sink("memory")
    await FeedbackMirror(workspace, sink, cursor=f"check-{id(sink)}").drain()
    return list(sink.scores.values())


@contextmanager
def refusing_writes(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        [events] = [name for (name,) in tables if name.endswith("events")]
        refusal = "SELECT RAISE(FAIL, 'disk full')"
        database.execute(f"CREATE TRIGGER no BEFORE INSERT ON {events} BEGIN {refusal}; END")
        yield
        database.execute("DROP TRIGGER no")


async def test_equal_calls_each_keep_their_scores_under_steady_names(workspace):
    call = evaluated(OnlineSink(workspace, session_id="s"), Longer(1), Longer(2))
    for text in ("a", "ab", "ab"):
        await call(text)
    scores = await stored(workspace)
    assert [(s.name, s.value, s.explanation) for s in scores] == [
        ("Longer", False, "a against 1"),
        ("Longer_2", False, "a against 2"),
        *[("Longer", True, "ab against 1"), ("Longer_2", False, "ab against 2")] * 2,
    ]
    assert {(s.session_id, s.evaluator, s.source["function"]) for s in scores} == {
        ("s", "Longer", "echo")
    }
    assert len({score.subject for score in scores}) == 3


async def test_failures_and_a_missing_target_are_warned_of(workspace, caplog):
    call = evaluated(OnlineSink(workspace), Gives(math.nan), Longer(0))
    await call("a")
    await call("b")
    assert [score.name for score in await stored(workspace)] == ["Longer", "Longer"]
    assert caplog.text.count("give OnlineSink a session_id") == 1
    assert caplog.text.count("evaluations that failed give no score: 1, such as 'Gives'") == 2


async def test_scores_outlast_an_outage_that_is_logged(workspace, path, caplog):
    errors = []
    sink = OnlineSink(workspace, session_id="s")
    call = evaluated(sink, Longer(0), on_error=lambda error, *_: errors.append(error))
    await call("a")
    with refusing_writes(path):
        await call("b")
        with pytest.raises(StorageError):
            await sink.flush()
    assert [type(error) for error in errors] == [StorageError]
    assert "disk full" in caplog.text
    await call("c")
    with refusing_writes(path):
        await call("d")
    await sink.flush()
    assert [score.explanation[0] for score in await stored(workspace)] == list("abcd")


async def test_a_score_that_is_refused_for_good_holds_up_no_other(workspace, caplog):
    sink = OnlineSink(workspace, session_id="s")
    await evaluated(sink, Gives({"x" * 1_000_001: 1, "kept": 2}))("a")
    assert "were not stored" in caplog.text
    await sink.flush()
    assert [score.name for score in await stored(workspace)] == ["kept"]


async def test_only_so_many_wait_and_the_loss_is_logged(workspace, caplog):
    class Many(Evaluator):
        def evaluate(self, ctx):
            return dict.fromkeys(map(str, range(10_002)), 1)

    workspace.close()
    await evaluated(OnlineSink(workspace), Many())("a")
    assert "2 scores are lost" in caplog.text
    assert "10000 wait" in caplog.text


TRACED = """
import asyncio
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from pydantic_evals.evaluators import Equals
from pydantic_evals.online import OnlineEvalConfig, wait_for_evaluations
from scorewire import open_workspace
from scorewire_pydantic_evals import OnlineSink

trace.set_tracer_provider(TracerProvider())
sink = OnlineSink(open_workspace({path!r}), session_id="unused")

@OnlineEvalConfig(default_sink=sink).evaluate(Equals("a"))
async def echo(text):
    span = trace.get_current_span().get_span_context()
    print(f"{{span.trace_id:032x}} {{span.span_id:016x}} {{text == 'a'}} None")
    return text

async def main():
    with trace.get_tracer("app").start_as_current_span("request"):
        await echo("a")
        await echo("b")
    await wait_for_evaluations()

asyncio.run(main())
"""


async def test_two_calls_in_one_trace_are_scored_on_their_own_spans(workspace, path):
    expected = run_python(TRACED.format(path=str(path))).splitlines()
    found = [f"{s.trace_id} {s.span_id} {s.value} {s.session_id}" for s in await stored(workspace)]
    assert len(found) == 2
    assert sorted(found) == sorted(expected)
