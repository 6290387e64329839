"""An OTLP/HTTP logs receiver that decodes real protobuf."""

import gzip
import time

from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)

from scorewire import Score
from tests.support.server import LoopbackServer, Reply

PROTOBUF = {"Content-Type": "application/x-protobuf"}
TOO_OLD = Reply(
    400,
    Status(message="entry has timestamp too old").SerializeToString(),
    {"Content-Type": "application/octet-stream"},
)


def attributes_of(message):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in message.attributes}


def partial_success(rejected, message):
    response = ExportLogsServiceResponse()
    response.partial_success.rejected_log_records = rejected
    response.partial_success.error_message = message
    return Reply(200, response.SerializeToString(), PROTOBUF)


def bad_data(message):
    """OTLP's own refusal: a `google.rpc.Status`."""
    return Reply(400, Status(code=3, message=message).SerializeToString(), PROTOBUF)


class OtlpReceiver(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.endpoint = f"{self.url}/v1/logs"
        self.records = []
        self.resource = {}
        self.oldest_seconds = None  # as Loki, which keeps the rest of a request that it refuses

    def handle(self, request):
        if request.path != "/v1/logs":
            return Reply(404)
        is_gzip = request.headers.get("content-encoding") == "gzip"
        body = gzip.decompress(request.body) if is_gzip else request.body
        floor = (time.time() - self.oldest_seconds) * 1e9 if self.oldest_seconds else 0
        reply = Reply(200, b"", PROTOBUF)
        for resource_logs in ExportLogsServiceRequest.FromString(body).resource_logs:
            self.resource = attributes_of(resource_logs.resource)
            for scope_logs in resource_logs.scope_logs:
                recent = [each for each in scope_logs.log_records if each.time_unix_nano >= floor]
                self.records += recent
                if len(recent) < len(scope_logs.log_records):
                    reply = TOO_OLD
        return reply

    async def recorded(self):
        """The standing scores, as a consumer of the event stream would work them out."""
        standing = {}
        for record in self.records:
            attributes = attributes_of(record)
            if record.event_name == "scorewire.score.deleted":
                standing.pop(attributes["scorewire.score.id"], None)
            else:
                standing[attributes["scorewire.score.id"]] = _as_score(record, attributes)
        return list(standing.values())


def _as_score(record, attributes):
    number = attributes.get("gen_ai.evaluation.score.value")
    label = attributes.get("gen_ai.evaluation.score.label")
    text = attributes.get("gen_ai.evaluation.explanation")
    value, data_type = typed_value(number, label, text)
    prefix = "scorewire.source."
    return Score(
        id=attributes["scorewire.score.id"],
        name=attributes["gen_ai.evaluation.name"],
        value=value,
        data_type=data_type,
        trace_id=attributes.get("scorewire.trace_id", record.trace_id.hex()),
        span_id=attributes.get("scorewire.span_id", record.span_id.hex()),
        session_id=attributes.get("session.id"),
        timestamp=attributes.get("scorewire.score.timestamp"),
        evaluator=attributes.get("scorewire.evaluator.name"),
        version=attributes.get("scorewire.evaluator.version"),
        confidence=attributes.get("scorewire.confidence"),
        source={k.removeprefix(prefix): v for k, v in attributes.items() if k.startswith(prefix)},
        revision=attributes["scorewire.score.revision"],
        explanation=attributes.get("scorewire.explanation") if data_type == "TEXT" else text,
    )


def typed_value(number, label, text):
    if number is not None:
        return (number, "NUMERIC") if label is None else (bool(number), "BOOLEAN")
    return (text, "TEXT") if label is None else (label, "CATEGORICAL")
