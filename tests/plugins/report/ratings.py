"""Ratings written as lists, with one place for each item and None for a gap."""

import json
from itertools import count

from scorewire import Score, open_workspace
from scorewire_report import report

_DATA_TYPES = {bool: "BOOLEAN", str: "CATEGORICAL"}
_ids = count()


def score(value, **fields):
    usual = {"name": "review.rating", "data_type": _DATA_TYPES.get(type(value), "NUMERIC")}
    return Score(id=f"score-{next(_ids)}", value=value, **usual | fields)


def by_person(values, actor="ann", **fields):
    return _scores(values, source={"actor": actor}, **fields)


def by_judge(values, version="v1", evaluator="gpt", **fields):
    return _scores(values, evaluator=evaluator, version=version, **fields)


def by_panel(*raters):
    return [one for n, values in enumerate(raters) for one in by_person(values, f"rater-{n}")]


def _scores(values, **fields):
    return [
        score(value, **{"session_id": f"item-{item}"} | fields)
        for item, value in enumerate(values)
        if value is not None
    ]


def store(workspace, *sides):
    workspace.record_sync([one for side in sides for one in side])


def report_on(*sides, **options):
    with open_workspace(":memory:") as workspace:
        store(workspace, *sides)
        result = report(workspace, **options)
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    return result


def only_score(*sides, **options):
    [found] = report_on(*sides, **options)["scores"]
    return found


def only_judge(*sides, **options):
    [found] = only_score(*sides, **options)["judges"]
    return found


def compared(people, judge):
    return only_judge(by_person(people), by_judge(judge))
