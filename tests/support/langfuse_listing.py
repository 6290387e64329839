"""Langfuse's `GET /api/public/v3/scores`, over the rows that the stand-in has stored."""

import json
import math
from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import timedelta

from tests.support.langfuse_rules import zoned_time
from tests.support.server import Reply

_FILTERS = {"id", "name", "source", "dataType", "environment", "traceId", "sessionId"}
_PARAMETERS = {"limit", "cursor", "fields", "fromTimestamp", "toTimestamp", *_FILTERS}
_DEFAULTS = {"source": "API", "environment": "default"}


def list_scores(rows, query):
    limit = int(query.get("limit", 50))
    times = [zoned_time(query[name]) for name in ("fromTimestamp", "toTimestamp") if name in query]
    if query.keys() - _PARAMETERS or not 1 <= limit <= 100 or None in times:
        return Reply(400, {"message": "Invalid request data"})
    for name in _FILTERS & query.keys():
        wanted = set(map(str.strip, query[name].split(",")))
        rows = [row for row in rows if row.get(name, _DEFAULTS.get(name)) in wanted]
    rows = [_DEFAULTS | row for row in rows if _is_in_time(row, query)]
    rows.sort(key=_position, reverse=True)
    if "cursor" in query:
        last = json.loads(urlsafe_b64decode(query["cursor"]))
        rows = [row for row in rows if _position(row) < last]
    newest = {}
    for row in rows:
        newest.setdefault((row["id"], row.get("version")), row)
    page, meta = list(newest.values())[:limit], {"limit": limit}
    if len(newest) > limit:
        meta["cursor"] = urlsafe_b64encode(json.dumps(_position(page[-1])).encode()).decode()
    fields = query.get("fields", "").split(",")
    shown = [_shown(row, fields) for row in page if not row.get("failsConversion")]
    return Reply(200, {"data": shown, "meta": meta})


def _position(row):
    return [row["timestamp"].timestamp(), row["id"]]


def _is_in_time(row, query):
    if "fromTimestamp" in query and row["timestamp"] < zoned_time(query["fromTimestamp"]):
        return False
    return "toTimestamp" not in query or row["timestamp"] < zoned_time(query["toTimestamp"])


def _shown(row, fields):
    data_type = row.get("dataType", "CATEGORICAL" if isinstance(row["value"], str) else "NUMERIC")
    value = bool(row["value"]) if data_type == "BOOLEAN" else row["value"]
    shown = {name: row[name] for name in ("id", "name", "source", "environment")}
    shown |= {"projectId": "p", "dataType": data_type}
    shown["value"] = _number(_in_clickhouse(value)) if data_type == "NUMERIC" else value
    shown |= dict.fromkeys(["timestamp", "createdAt"], _time(row["timestamp"]))
    shown["updatedAt"] = _time(row["timestamp"] + timedelta(seconds=row.get("version", 0)))
    if "details" in fields:
        metadata = {key: _parsed(item) for key, item in row["metadata"].items()}
        metadata.pop("__proto__", None)
        shown |= {name: row.get(name) for name in ("comment", "configId")} | {"metadata": metadata}
    if "annotation" in fields:
        shown |= {name: row.get(name) for name in ("authorUserId", "queueId")}
    if "subject" in fields:
        shown["subject"] = _subject(row)
    return shown


def _time(moment):
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _in_clickhouse(number):
    """Its parser adds the fraction to the whole part, so the last digit can be off."""
    whole, _, fraction = repr(abs(float(number))).partition(".")
    if not fraction.isdigit():
        return number
    return math.copysign(float(whole) + float(f"0.{fraction}"), number)


def _subject(row):
    if row.get("datasetRunId"):
        return {"kind": "experiment", "id": row["datasetRunId"]}
    if row.get("observationId"):
        return {"kind": "observation", "id": row["observationId"], "traceId": row["traceId"]}
    if row.get("sessionId"):
        return {"kind": "session", "id": row["sessionId"]}
    return {"kind": "trace", "id": row["traceId"]}


def _parsed(item):
    """Metadata is stored as text, and read back as JSON wherever it is that."""
    try:
        return json.loads(item, parse_int=_number, parse_float=_number, parse_constant=int)
    except (TypeError, ValueError):
        return item


def _number(written):
    """As JavaScript holds and writes it."""
    number = float(written)
    return int(number) if number.is_integer() and abs(number) < 1e21 else number
