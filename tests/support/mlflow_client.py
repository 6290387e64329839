"""Runs in MLflow's environment, and makes each call that it reads with MLflow's own client."""

import json
import sys

import mlflow
from mlflow.entities import AssessmentSource


def feedback_in(experiment_id):
    client = mlflow.MlflowClient()
    traces = client.search_traces(locations=[experiment_id], include_spans=False, max_results=500)
    return [
        {
            "id": feedback.assessment_id,
            "trace_id": trace.info.trace_id,
            "span_id": feedback.span_id,
            "name": feedback.name,
            "value": feedback.value,
            "rationale": feedback.rationale,
            "source": [feedback.source.source_type, feedback.source.source_id],
            "milliseconds": feedback.create_time_ms,
            "metadata": feedback.metadata,
        }
        for trace in traces
        for feedback in trace.info.assessments
    ]


def call(function, source=None, **arguments):
    """Calls a function of `mlflow`, and returns the id of the assessment that it gives."""
    if source:
        arguments["source"] = AssessmentSource(*source)
    return getattr(getattr(mlflow, function)(**arguments), "assessment_id", None)


def change(trace_id, assessment_id, **fields):
    mlflow.update_assessment(trace_id, assessment_id, mlflow.entities.Feedback(**fields))


def delete(trace_id, assessment_id):
    mlflow.delete_assessment(trace_id, assessment_id)


if __name__ == "__main__":
    for line in sys.stdin:
        name, arguments = json.loads(line)
        print(json.dumps(globals()[name](**arguments)), flush=True)
