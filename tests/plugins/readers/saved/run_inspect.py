"""Writes inspect.json and inspect.eval into the working directory, with a mock model."""

import shutil

from inspect_ai import Task, eval  # noqa: A004
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, includes, scorer


def answer(*arguments):
    output = ModelOutput.from_content("mockllm", "Paris")
    output.usage = ModelUsage()  # or the mock downloads a tokenizer to count
    return output


@scorer(metrics=[])
def rubric():
    async def score(state, target):
        if state.sample_id == "france":
            return Score(value={"fluent": "yes", "whole": "P", "tone": "warm", "safe": True})
        return Score(value={"fluent": "No", "whole": None, "tone": "curt", "safe": False})

    return score


@scorer(metrics=[])
def moody():
    async def score(state, target):
        if state.sample_id == "peru":
            raise RuntimeError("the judge is down")
        return Score(value=0.25, explanation="Terse") if state.epoch == 1 else Score.unscored()

    return score


samples = [Sample("?", id="france", target="Paris"), Sample("?", id="peru", target="Lima")]
for form in ("json", "eval"):
    scorers = [includes(), rubric(), moody()]
    task = Task(samples, scorer=scorers, epochs=2, fail_on_error=False, name="capitals")
    model = get_model("mockllm/model", custom_outputs=answer)
    [log] = eval(task, model, display="none", log_format=form)
    shutil.copy(log.location, f"inspect.{form}")
