"""Sending events over OTLP/HTTP, and reading the reply, which the SDK's exporter does not."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import httpx
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsPartialSuccess,
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)
from opentelemetry.sdk.resources import Resource

from scorewire import HttpReply, ScoresRejected, SinkUnavailable, find_refused, run_blocking
from scorewire_otel.events import Event
from scorewire_otel.settings import connect, find_headers, sdk_is_disabled

_EVENTS_PER_REQUEST = 512
_OLD_NANOSECONDS = 50 * 60 * 10**9  # Loki refuses what is an hour behind its stream
_SAMPLED = 1
_INVALID_ARGUMENT = 3


class OtlpTransport:
    def __init__(
        self, endpoint: str | None, headers: Mapping[str, str] | str | None, timeout: float | None
    ) -> None:
        headers = find_headers(headers)
        self._connection, self._compress = connect(endpoint, headers, timeout)
        self._resource = Resource.create().attributes
        self.address = str(httpx.URL(self._connection.url))
        self.tenant = headers.get("x-scope-orgid")  # as Loki and its kin name theirs

    async def send(self, events: Sequence[Event]) -> None:
        if events and sdk_is_disabled():
            raise SinkUnavailable("OTEL_SDK_DISABLED is true, so nothing is sent; unset it")
        reasons: dict[str, str] = {}
        # A refusal stands for its whole request, so old events must not share one with the rest.
        limit = time.time_ns() - _OLD_NANOSECONDS
        old = [event for event in events if event.nanoseconds < limit]
        recent = [event for event in events if event.nanoseconds >= limit]
        for alike in (old, recent):
            for start in range(0, len(alike), _EVENTS_PER_REQUEST):
                batch = alike[start : start + _EVENTS_PER_REQUEST]
                reasons |= await find_refused(batch, self._post)
        if reasons:
            raise ScoresRejected(reasons)

    async def flush(self) -> None:
        """Nothing is queued."""

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def _post(self, events: Sequence[Event]) -> dict[str, str] | None:
        body = await run_blocking(self._encode, events)
        reply = await self._connection.request("POST", body=body)
        if reply.status == 413 and len(events) > 1:
            return None
        refusal = self._refusal(reply, len(events))
        # The reply names no record, so a refusal stands for the whole request.
        return {event.score_id: refusal for event in events} if refusal else {}

    def _refusal(self, reply: HttpReply, sent: int) -> str | None:
        """Why the receiver will never take this request, if so. Raises for an outage."""
        content_type = reply.headers.get("content-type", "")
        if reply.status == 413:
            return "it is too large for the OTLP receiver (413); shorten it, or raise the limit"
        if reply.status == 400 and (cause := _status_message(reply, content_type)) is not None:
            return f"the OTLP receiver refused its request: {self._connection.redact(cause)}"
        response = _parse(reply, content_type) if 200 <= reply.status < 300 else None
        if response is None:
            raise self._connection.unavailable(reply)
        if rejected := response.partial_success.rejected_log_records:
            cause = self._connection.redact(response.partial_success.error_message)
            return f"the OTLP receiver rejected {rejected} of the {sent} in its request: {cause}"
        return None

    def _encode(self, events: Sequence[Event]) -> bytes:
        request = ExportLogsServiceRequest()
        resource_logs = request.resource_logs.add()
        _add_attributes(resource_logs.resource.attributes, self._resource)
        scope_logs = resource_logs.scope_logs.add()
        scope_logs.scope.name = "scorewire"
        now = time.time_ns()
        for event in events:
            record = scope_logs.log_records.add(
                event_name=event.name, time_unix_nano=event.nanoseconds, observed_time_unix_nano=now
            )
            if event.trace_id:
                record.trace_id = bytes.fromhex(event.trace_id)
                record.span_id = bytes.fromhex(event.span_id or "")
                record.flags = _SAMPLED
            _add_attributes(record.attributes, event.attributes)
        return self._compress(request.SerializeToString())


def _add_attributes(message: Any, attributes: Mapping[str, Any]) -> None:
    for key, value in attributes.items():
        _set_value(message.add(key=key).value, value)


def _set_value(message: Any, value: Any) -> None:
    if isinstance(value, str):
        message.string_value = value
    elif isinstance(value, bool):
        message.bool_value = value
    elif isinstance(value, int):
        message.int_value = value
    elif isinstance(value, float):
        message.double_value = value
    else:  # a resource's attribute may be a list
        for item in value:
            _set_value(message.array_value.values.add(), item)


def _status_message(reply: HttpReply, content_type: str) -> str | None:
    """The message of an error in OTLP's own form. A proxy, or a TLS port, answers 400 too."""
    if reply.json().get("code") == _INVALID_ARGUMENT:
        return reply.text
    # Loki does not label its status as protobuf. This message has the same two first fields.
    with suppress(DecodeError):
        if message := ExportLogsPartialSuccess.FromString(reply.body).error_message:
            return message
    return "" if "protobuf" in content_type else None


def _parse(reply: HttpReply, content_type: str) -> ExportLogsServiceResponse | None:
    """None for what is not an OTLP response, such as a login page."""
    # Protobuf would take much text for fields that it does not know.
    if "html" in content_type or (reply.body and content_type.startswith("text/")):
        return None
    response = ExportLogsServiceResponse()
    try:
        if reply.body and "json" in content_type:
            is_otlp = "partialSuccess" in reply.json()
            return json_format.Parse(reply.text, response, ignore_unknown_fields=is_otlp)
        response.ParseFromString(reply.body)
    except (DecodeError, json_format.ParseError):
        return None
    return response
