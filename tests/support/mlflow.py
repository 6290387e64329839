"""A real MLflow server, from an environment of its own, with its telemetry off."""

import json
import os
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import httpx

from scorewire import Score
from tests.support.server import free_port
from tests.support.waiting import wait_until

EXECUTABLE = os.environ.get("TESTED_MLFLOW")
ADMIN, PASSWORD = "admin", "a-long-test-password"
QUIET = {
    "DO_NOT_TRACK": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}
# Without the cache, the server hashes the password anew for every request.
AUTH_CONFIG = f"""[mlflow]
default_permission = NO_PERMISSIONS
database_uri = sqlite:///auth.db
admin_username = {ADMIN}
admin_password = {PASSWORD}
auth_cache_ttl_seconds = 3600
"""


@contextmanager
def running_mlflow(basic_auth=False):
    assert EXECUTABLE, "MLflow is not installed; run `make test-services`"
    url = f"http://127.0.0.1:{(port := free_port())}"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        env = os.environ | QUIET | {"HOME": str(folder)}
        command = [EXECUTABLE, "server", "--host", "127.0.0.1", "--port", str(port)]
        command += ["--workers", "1", "--backend-store-uri", f"sqlite:///{folder}/mlflow.db"]
        if basic_auth:
            (folder / "auth.ini").write_text(AUTH_CONFIG)
            command += ["--app-name", "basic-auth"]
            env |= {"MLFLOW_AUTH_CONFIG_PATH": "auth.ini", "MLFLOW_FLASK_SERVER_SECRET_KEY": "test"}
        server = stack.enter_context(_process(command, env, folder, stdout=subprocess.DEVNULL))
        env |= {"MLFLOW_TRACKING_URI": url}
        env |= {"MLFLOW_TRACKING_USERNAME": ADMIN, "MLFLOW_TRACKING_PASSWORD": PASSWORD}
        script = Path(__file__).with_name("mlflow_client.py")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [Path(EXECUTABLE).with_name("python"), "-P", script]
        client = stack.enter_context(_process(command, env, folder, **pipes))
        http = stack.enter_context(httpx.Client(base_url=url, auth=(ADMIN, PASSWORD), timeout=60))
        wait_until(lambda: server.poll() is not None or _is_healthy(http), seconds=240)
        assert server.poll() is None, "MLflow did not start"
        yield Mlflow(url, http, client)


@contextmanager
def _process(command, env, folder, **options):
    with subprocess.Popen(command, env=env, cwd=folder, process_group=0, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def _is_healthy(http):
    try:
        return http.get("/health").is_success
    except httpx.TransportError:
        time.sleep(0.2)
        return False


class Mlflow:
    def __init__(self, url, http, client):
        self.url, self._http, self._client = url, http, client

    def post(self, path, body, **options):
        return self._http.post(path, json=body, **options).raise_for_status().json()

    def client(self, name, /, **arguments):
        """Calls a function of `tests.support.mlflow_client`."""
        print(json.dumps([name, arguments]), file=self._client.stdin, flush=True)
        return json.loads(self._client.stdout.readline())


class Experiment:
    """A new experiment on a server."""

    def __init__(self, server):
        self.server, self.name = server, f"experiment {os.urandom(4).hex()}"
        created = server.post("/api/2.0/mlflow/experiments/create", {"name": self.name})
        self.id = created["experiment_id"]
        self.options = {"base_url": server.url, "experiment": self.name}

    def account(self, permission):
        """The options of a new account that is no admin."""
        login = {"username": f"user-{os.urandom(4).hex()}", "password": PASSWORD}
        self.server.post("/api/2.0/mlflow/users/create", login)
        if permission:
            grant = {
                "resource_type": "experiment",
                "resource_id": self.id,
                "permission": permission,
            }
            grant["username"] = login["username"]
            self.server.post("/api/3.0/mlflow/users/permissions/grant", grant)
        return self.options | login

    def export(self, *trace_ids, span_id="00f067aa0ba902b7", session_id=None, seconds=None):
        """Sends traces of one span each, and returns the first one's id, without `tr-`."""
        trace_ids = trace_ids or [os.urandom(16).hex()]
        start = str(int((seconds or time.time()) * 1e9))
        span = {"spanId": span_id, "name": "answer"}
        span |= {"startTimeUnixNano": start, "endTimeUnixNano": start}
        if session_id:
            span["attributes"] = [{"key": "session.id", "value": {"stringValue": session_id}}]
        spans = [span | {"traceId": trace_id} for trace_id in trace_ids]
        body = {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}
        self.server.post("/v1/traces", body, headers={"x-mlflow-experiment-id": self.id})
        return trace_ids[0]

    def feedback(self):
        return self.server.client("feedback_in", experiment_id=self.id)

    async def recorded(self):
        """Reads the assessments' own fields, and takes from our metadata only what has no field."""
        return [_as_score(feedback) for feedback in self.feedback()]


def _as_score(feedback):
    source = feedback["metadata"]
    ours = json.loads(source.pop("scorewire.score"))
    session_id = source.pop("mlflow.trace.session", None)
    return Score(
        id=ours["id"],
        name=feedback["name"],
        value=feedback["value"],
        data_type=ours["data_type"],
        trace_id=None if session_id else feedback["trace_id"].removeprefix("tr-"),
        span_id=feedback["span_id"],
        session_id=session_id,
        timestamp=datetime.fromtimestamp(feedback["milliseconds"] / 1000, UTC),
        explanation=feedback["rationale"],
        **{key: source.pop(key, None) for key in ("evaluator", "version", "confidence")},
        source=source,
    )
