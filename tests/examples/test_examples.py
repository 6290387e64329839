import asyncio
import runpy
import socket
import subprocess
import sys

import httpx
import pytest
from fastapi.testclient import TestClient

from scorewire import open_workspace
from scorewire.testing import check_score_sink
from tests.support.commands import scorewire_json
from tests.support.databases import found_in
from tests.support.langfuse import SECRET_KEY
from tests.support.processes import ROOT, environment
from tests.support.samples import a_score
from tests.support.server import free_port
from tests.support.waiting import caught_up, wait_until

EXAMPLES = ROOT / "examples"
FEEDBACK = "/feedback/v1/feedback/helpfulness"


@pytest.fixture
def langfuse_variables(langfuse):
    return environment(
        LANGFUSE_BASE_URL=langfuse.url,
        LANGFUSE_PUBLIC_KEY=langfuse.public_key,
        LANGFUSE_SECRET_KEY=SECRET_KEY,
        SCOREWIRE_SECRET="s" * 32,
    )


@pytest.mark.parametrize(("arguments", "in_langfuse"), [([], 0), (["langfuse"], 11)])
def test_the_demo_shows_scores_side_by_side(
    processes, langfuse, langfuse_variables, arguments, in_langfuse
):
    demo = processes.start(sys.executable, EXAMPLES / "demo.py", *arguments, env=langfuse_variables)
    lines = [line.split() for line in demo.stdout]
    assert ["0af76519", "helpfulness.rating", "2.0", "4.0"] in lines
    assert (demo.wait(), len(langfuse.rows)) == (0, in_langfuse)


def test_the_web_application_under_two_workers(processes, langfuse, langfuse_variables, tmp_path):
    port = free_port()
    server = processes.start(
        *(sys.executable, "-m", "uvicorn", "fastapi_app:app", "--app-dir", EXAMPLES),
        *("--workers", 2, "--port", port, "--no-access-log"),
        env=langfuse_variables,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
    )

    url, tokens = f"http://127.0.0.1:{port}", {}

    def call(method, user, **feedback):
        with httpx.Client(base_url=url, verify=False) as client:
            headers = tokens.setdefault(user, _token_for(client, user))
            return client.request(method, FEEDBACK, json=feedback, headers=headers).status_code

    try:
        started = (line for line in server.stderr if "startup complete" in line)
        assert len([next(started), next(started)]) == 2
        wait_until(lambda: _listens(port))
        assert [call("PUT", f"user-{n}", rating=2) for n in range(20)] == [200] * 20
        wait_until(lambda: len(langfuse.values) == 20)
        assert (call("PUT", "user-0", rating=5), call("PUT", "user-0", rating=6)) == (200, 422)
        assert (call("DELETE", "user-1"), call("DELETE", "user-1")) == (204, 404)
        with open_workspace(tmp_path / "scorewire.db") as workspace:
            asyncio.run(caught_up(workspace, "langfuse"))
    finally:
        server.terminate()
        server.wait(60)
    assert (sorted(langfuse.values.values())[-2:], len(langfuse.accepted)) == ([2, 5], 21)
    [cursor] = scorewire_json("status", "--workspace", tmp_path / "scorewire.db")["cursors"]
    assert (cursor["lag"], cursor["pending"]) == (0, 1)  # the delete waits for its minute


def test_the_app_shows_a_users_rating_and_deletes_their_account(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SCOREWIRE_SINK", "memory")
    monkeypatch.setenv("SCOREWIRE_SECRET", "s" * 32)
    with TestClient(runpy.run_path(EXAMPLES / "fastapi_app.py")["app"]) as client:
        tokens = {user: _token_for(client, user) for user in ("zoe", "bob")}
        for user, headers in tokens.items():
            client.put(FEEDBACK, json={"rating": 2, "reason": f"from {user}"}, headers=headers)
        assert client.get(FEEDBACK, headers=tokens["zoe"]).json()["reason"] == "from zoe"
        assert client.delete("/account", headers={"X-User": "zoe"}).status_code == 204
        assert [client.get(FEEDBACK, headers=h).status_code for h in tokens.values()] == [404, 200]
        assert found_in(tmp_path / "scorewire.db", "from zoe", "from bob") == ["from bob"]


def _token_for(client, user):
    answer = client.post("/answers", headers={"X-User": user}).json()
    return {"Authorization": f"Bearer {answer['token']}"}


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def test_the_worked_plugin_keeps_the_contract_after_a_torn_write(tmp_path):
    sink_type = runpy.run_path(EXAMPLES / "jsonl_sink/scorewire_jsonl.py")["JsonLinesSink"]
    sink = sink_type(tmp_path / "scores.jsonl")
    sink.path.write_text(a_score().model_dump_json()[:20])
    await sink.record([a_score()])
    assert sink.read() == [a_score()]

    async def recorded():
        return sink.read()

    await check_score_sink(sink, recorded)
