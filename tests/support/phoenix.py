"""A real Phoenix server, from an environment of its own, with its telemetry off."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from datetime import datetime

import httpx
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

from scorewire import Score
from tests.support.otlp import typed_value
from tests.support.server import free_port
from tests.support.waiting import wait_until

EXECUTABLE = os.environ.get("TESTED_PHOENIX")


@contextmanager
def running_phoenix(**variables):
    """Yields its URL."""
    assert EXECUTABLE, "Phoenix is not installed; run `make test-services`"
    url = f"http://127.0.0.1:{(port := free_port())}"
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "DO_NOT_TRACK": "1",
            "PHOENIX_TELEMETRY_ENABLED": "false",
            "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
            "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
            "PHOENIX_ENABLE_MCP_SERVER": "false",
            "PHOENIX_WORKING_DIR": folder,
            "PHOENIX_HOST": "127.0.0.1",
            "PHOENIX_PORT": str(port),
            "PHOENIX_GRPC_PORT": str(free_port()),
        }
        command = [EXECUTABLE, "serve"]
        with subprocess.Popen(
            command, env=os.environ | settings | variables, stdout=subprocess.DEVNULL
        ) as server:
            try:
                wait_until(lambda: server.poll() is not None or _is_healthy(url), seconds=240)
                assert server.poll() is None, "Phoenix did not start"
                yield url
            finally:
                server.kill()


def _is_healthy(url):
    try:
        return httpx.get(f"{url}/healthz", verify=False).is_success
    except httpx.TransportError:
        return False


class Chat:
    """A real trace of one span, in a session and a project of its own. `export` sends it."""

    def __init__(self, url, project=None, session_id=None):
        self.url = url
        self.project = project or f"project-{os.urandom(4).hex()}"
        self.session_id = session_id or f"session-{os.urandom(4).hex()}"
        provider = TracerProvider(resource=Resource({"openinference.project.name": self.project}))
        attributes = {
            "openinference.span.kind": "LLM",
            "session.id": self.session_id,
            "input.value": "How do I reset my password?",
            "output.value": "Open Settings, choose Security, then Reset password.",
        }
        self._span = provider.get_tracer("chat").start_span("answer", attributes=attributes)
        self._span.end()
        self.trace_id = f"{self._span.context.trace_id:032x}"
        self.span_id = f"{self._span.context.span_id:016x}"

    @property
    def options(self):
        return {"base_url": self.url, "project": self.project}

    def export(self, *others):
        """`others` are further chats of the same project."""
        spans = [chat._span for chat in (self, *others)]
        OTLPSpanExporter(f"{self.url}/v1/traces").export(spans)

        def arrived():
            reply = self.get("spans", limit=1000)
            return reply.is_success and len(reply.json()["data"]) >= len(spans)

        wait_until(arrived)
        return self

    def get(self, path, **params):
        return httpx.get(
            f"{self.url}/v1/projects/{self.project}/{path}", params=params, verify=False
        )

    def note(self, kind, text):
        note = {f"{kind}_id": getattr(self, f"{kind}_id"), "note": text}
        url = f"{self.url}/v1/{kind}_notes"
        httpx.post(url, json={"data": note}, verify=False).raise_for_status()

    def annotate(self, kind, name, *, by="HUMAN", identifier="", metadata=None, **result):
        """As any other program does."""
        annotation = {
            f"{kind}_id": getattr(self, f"{kind}_id"),
            "name": name,
            "annotator_kind": by,
            "identifier": identifier,
            "metadata": metadata,
            "result": result,
        }
        url = f"{self.url}/v1/{kind}_annotations?sync=true"
        httpx.post(url, json={"data": [annotation]}, verify=False).raise_for_status()

    def annotations(self):
        targets = {"span": self.span_id, "trace": self.trace_id, "session": self.session_id}
        return [
            annotation
            for kind, target in targets.items()
            for annotation in self.get(
                f"{kind}_annotations", limit=10_000, **{f"{kind}_ids": target}
            ).json()["data"]
        ]

    async def recorded(self):
        return [self._as_score(annotation) for annotation in self.annotations()]

    def _as_score(self, annotation):
        source, result = annotation["metadata"], annotation["result"]
        value, data_type = typed_value(result["score"], result["label"], result["explanation"])
        timestamp = source.pop("scorewire.timestamp", None)
        of_text = source.pop("scorewire.explanation", None)
        judge = {key: source.pop(key, None) for key in ("evaluator", "version", "confidence")}
        return Score(
            id=annotation["identifier"],
            name=annotation["name"],
            value=value,
            data_type=data_type,
            trace_id=self.trace_id if "span_id" in annotation else annotation.get("trace_id"),
            span_id=annotation.get("span_id"),
            session_id=annotation.get("session_id"),
            timestamp=timestamp and datetime.fromisoformat(timestamp),
            explanation=of_text if data_type == "TEXT" else result["explanation"],
            source=source,
            **judge,
        )
