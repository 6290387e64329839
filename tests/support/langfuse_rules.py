"""What Langfuse's server accepts. Each function returns its objection, or None."""

import unicodedata
from datetime import datetime

BOOLEAN_CATEGORIES = [{"label": "True", "value": 1}, {"label": "False", "value": 0}]


def units(text):
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def is_number(value):
    return isinstance(value, int | float) and not isinstance(value, bool)


def zoned_time(text):
    try:
        moment = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        return None
    return moment if moment.tzinfo else None


def check_event(event):
    if not isinstance(event.get("id"), str) or not 1 <= units(event["id"]) <= 800:
        return "invalid event id"
    if event.get("type") != "score-create" or not zoned_time(event.get("timestamp")):
        return "invalid type or timestamp"
    return check_score(event.get("body"))


def check_score(body):
    if not isinstance(body, dict) or not isinstance(body.get("name"), str) or not body["name"]:
        return "invalid name"
    if (score_id := body.get("id")) is not None and (
        not 1 <= units(score_id) <= 800 or "\r" in score_id
    ):
        return "invalid id"
    targets = [key for key in ("traceId", "sessionId", "datasetRunId") if body.get(key)]
    if len(targets) != 1 or (body.get("observationId") and targets != ["traceId"]):
        return "provide exactly one target"
    if body.get("source", "API") not in ("API", "EVAL", "ANNOTATION"):
        return "invalid source"
    value = body.get("value")
    fits = {
        "inferred": lambda: is_number(value) or isinstance(value, str),
        "NUMERIC": lambda: is_number(value),
        "BOOLEAN": lambda: is_number(value) and value in (0, 1),
        "CATEGORICAL": lambda: isinstance(value, str),
        "TEXT": lambda: isinstance(value, str) and 1 <= units(value) <= 500,
    }.get(body.get("dataType", "inferred"))
    return None if fits and fits() else "value does not match dataType"


def check_direct_score(body):
    """`/scores` is stricter than ingestion."""
    if problem := check_score(body):
        return problem
    if body.get("environment", "default") is None or body.get("source") == "EVAL":
        return "invalid environment or source"
    if body.get("source") == "ANNOTATION" and not body.get("configId"):
        return "an annotation needs a config"
    return None


def check_against_config(body, config):
    """The worker's check, whose objection no sender hears."""
    if not body.get("configId"):
        return "an annotation needs a config" if body.get("source") == "ANNOTATION" else None
    if config is None or config["isArchived"]:
        return "no such config"
    if body.get("dataType", config["dataType"]) != config["dataType"]:
        return "another data type"
    value = body["value"]
    if config["dataType"] == "NUMERIC":
        fits = config.get("minValue", value) <= value <= config.get("maxValue", value)
    else:
        labels = [category["label"] for category in config.get("categories", ())]
        fits = config["dataType"] != "CATEGORICAL" or value in labels
    return None if fits else "outside the config"


def is_valid_config(stored):
    given = dict(stored)
    if given.get("categories") is BOOLEAN_CATEGORIES:
        del given["categories"]
    return not check_config(given)


def check_config(body):
    name, data_type = body.get("name", ""), body.get("dataType")
    if not 1 <= units(name) <= 35 or not all(
        unicodedata.category(c)[0] in "LN" or c in " _.()-" for c in name
    ):
        return "invalid name"
    low, high = body.get("minValue"), body.get("maxValue")
    if data_type == "NUMERIC":
        if body.get("categories") is not None:
            return "a numeric config has no categories"
        return "maximum must exceed minimum" if None not in (low, high) and low >= high else None
    if low is not None or high is not None:
        return "only a numeric config has bounds"
    if data_type in ("BOOLEAN", "TEXT"):
        return "categories must be absent" if "categories" in body else None
    if data_type != "CATEGORICAL" or not isinstance(categories := body.get("categories"), list):
        return "invalid dataType or categories"
    labels, values = {c["label"] for c in categories}, {c["value"] for c in categories}
    distinct = len(labels) == len(values) == len(categories)
    return None if distinct and "" not in labels else "labels and values must be unique"
