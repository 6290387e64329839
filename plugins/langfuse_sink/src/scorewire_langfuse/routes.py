"""Langfuse's two routes for writing scores, and what its replies mean."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from scorewire import HttpConnection, HttpReply
from scorewire_langfuse.writes import Write

Reasons = dict[str, str]
"""Why Langfuse refused each score, by id. Empty if it accepted them all."""

_NEVER_ACCEPTED = (400, 413, 422)


@dataclass(frozen=True)
class ApiRoute:
    path: str
    encode: Callable[[Sequence[Write]], bytes]
    read_reply: Callable[[HttpConnection, HttpReply, Sequence[Write]], Reasons | None]
    """None if some are refused but the reply does not say which. Raises for an outage."""


def _encode_events(writes: Sequence[Write]) -> bytes:
    events = []
    for event_id, timestamp, body, leap in writes:
        event = {"id": event_id, "type": "score-create", "timestamp": timestamp, "body": body}
        if leap:  # Langfuse dates the score by the first of the two, and ranks it by the last
            events.append(event | {"id": f"{event_id}-dating", "timestamp": leap.start})
            event["timestamp"] = leap.end
        events.append(event)
    return to_json({"batch": events})


def _read_ingestion_reply(
    connection: HttpConnection, reply: HttpReply, writes: Sequence[Write]
) -> Reasons:
    answer = reply.json() if 200 <= reply.status < 300 else {}
    accepted = {item.get("id") for item in _objects(answer.get("successes"))}
    errors = {item.get("id"): item for item in _objects(answer.get("errors"))}
    if not errors and accepted.issuperset([write.event_id for write in writes]):
        return {}
    reasons = {}
    for write in writes:
        if (error := errors.get(write.event_id)) is None:
            if write.event_id not in accepted:
                raise connection.unavailable(reply)
        elif error.get("status") in _NEVER_ACCEPTED:
            cause = ": ".join(str(error[part]) for part in ("message", "error") if error.get(part))
            reasons[write.body["id"]] = f"Langfuse refused it: {connection.redact(cause)}"
        else:
            status = error["status"] if isinstance(error.get("status"), int) else 500
            raise connection.unavailable(
                HttpReply(status, reply.headers, json.dumps(error).encode())
            )
    return reasons


def _encode_array(writes: Sequence[Write]) -> bytes:
    return to_json([{**write.body, "timestamp": write.timestamp} for write in writes])


def _read_array_reply(
    connection: HttpConnection, reply: HttpReply, writes: Sequence[Write]
) -> Reasons | None:
    answer = reply.json()
    if reply.status in (200, 202) and answer.get("message") == "Accepted":
        return {}
    if reply.status == 207 and answer.get("accepted") == len(writes) and not answer.get("errors"):
        return {}
    some_refused = (reply.status == 207 and answer.get("errors")) or (
        reply.status == 400 and "message" in answer and not refuses_arrays(reply)
    )
    if not some_refused:
        raise connection.unavailable(reply)
    if len(writes) > 1:
        return None
    messages = [str(error.get("message")) for error in _objects(answer.get("errors"))]
    cause = connection.redact("; ".join(messages) or reply.text)
    return {writes[0].body["id"]: f"Langfuse refused it: {cause}"}


def refuses_arrays(reply: HttpReply) -> bool:
    """An issue with an empty path is about the array itself."""
    issues = _objects(reply.json().get("error")) if reply.status == 400 else []
    return any(issue.get("path") == [] and issue.get("code") == "invalid_type" for issue in issues)


def read_page(
    connection: HttpConnection, reply: HttpReply
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The rows of one page of a list, and what it says of the other pages."""
    page = reply.json() if reply.status == 200 else {}
    if not (isinstance(page.get("data"), list) and isinstance(page.get("meta"), dict)):
        raise connection.unavailable(reply)
    return _objects(page["data"]), page["meta"]


def _objects(items: object) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


INGESTION = ApiRoute("/api/public/ingestion", _encode_events, _read_ingestion_reply)
ARRAY = ApiRoute("/api/public/scores", _encode_array, _read_array_reply)
