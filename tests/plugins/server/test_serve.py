"""`scorewire serve`, as a process."""

import asyncio
import itertools
import socket
import subprocess
from contextlib import closing, suppress

import httpx
import pytest
from click.testing import CliRunner

from scorewire import open_workspace
from scorewire.cli import main
from tests.plugins.server.serving import SECRET, STARS, bearer, signed, start_serve, values
from tests.support.processes import ROOT, environment
from tests.support.waiting import wait_until

TYPES = ["--types", "tests.plugins.server.models"]


def test_it_refuses_to_start_and_leaves_no_file(path):
    def refusal(*arguments, secret=SECRET):
        command = ["serve", *TYPES, "--workspace", str(path), *arguments]
        result = CliRunner().invoke(main, command, env={"SCOREWIRE_SECRET": secret})
        assert (result.exit_code > 0, path.exists()) == (True, False)
        return result.output

    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = ["--port", str(taken.getsockname()[1])]
        assert "SCOREWIRE_SECRET=$(openssl rand -hex 32)" in refusal(*port, secret=None)
        assert "at least 32 bytes" in refusal(*port, secret="short")
        assert "no path or wildcard" in refusal(*port, "--origin", "*")
        assert "give an address" in refusal(*port, "--host", "")
        assert "choose another --port" in refusal(*port)


def test_it_serves_on_loopback_logs_no_token_and_stops_cleanly(processes, path):
    server, url = start_serve(processes, path, stderr=subprocess.STDOUT)
    assert url.startswith("http://127.0.0.1:")
    with httpx.Client(base_url=url, verify=False) as client:
        assert client.put(STARS, json={"rating": 4}, headers=bearer()).status_code == 200
        assert client.get(STARS, params={"token": signed()}).status_code == 401
        assert client.get(STARS, headers=bearer(exp=1)).status_code == 401
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port)) as cut_short:
        head = f"PUT {STARS} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {signed()}\r\n"
        cut_short.sendall(f"{head}Content-Length: 99\r\nExpect: 100-continue\r\n\r\n".encode())
        assert b"100 Continue" in cut_short.recv(100)
    server.terminate()
    assert (server.stdout.read(), server.wait()) == ("", 0)
    with open_workspace(path) as workspace:
        assert values(workspace) == {"rating": 4}


def test_endless_headers_are_cut_off_but_not_a_large_body_or_many_requests(processes, path):
    _, url = start_serve(processes, path)
    with httpx.Client(base_url=url, verify=False) as client:
        back_end = bearer(scope="scores", type=None)
        assert client.post("/v1/scores", content=b"[]".ljust(2**22), headers=back_end).is_success
        assert all(client.get("/healthz", headers={"A": "a" * 9000}).is_success for _ in range(9))
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port)) as endless:
        endless.sendall(b"GET /healthz HTTP/1.1\r\nA: ")
        with pytest.raises(ConnectionError):
            endless.sendall(b"a" * 2**25)


@pytest.mark.service
async def test_kill_9_under_64_clients_loses_no_acknowledged_vote(processes, database):
    acknowledged = set()

    # On bare streams, because httpx is so slow that the server would be idle when it is killed.
    async def vote_until_killed(server, url, actor, enough):
        reader, writer = await asyncio.open_connection("127.0.0.1", httpx.URL(url).port)
        with closing(writer), suppress(ConnectionError, asyncio.IncompleteReadError):
            for n in itertools.count():
                token, rating = signed(sub=actor, trace_id=f"t{n}"), 1 + n % 5
                head = f"PUT {STARS} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\n"
                writer.write(f'{head}Content-Length: 12\r\n\r\n{{"rating":{rating}}}'.encode())
                assert (await reader.readuntil(b"}")).startswith(b"HTTP/1.1 200")
                acknowledged.add((actor, f"t{n}", rating))
                if len(acknowledged) == enough:
                    server.kill()

    for attempt in (1, 2, 3):
        server, url = start_serve(processes, database)
        actors = [f"{attempt}-{n}" for n in range(64)]
        await asyncio.gather(*(vote_until_killed(server, url, a, 500 * attempt) for a in actors))
    assert len(acknowledged) >= 1500
    with open_workspace(database) as workspace:
        stored = {(s.source["actor"], s.trace_id, s.value) for s in workspace.find_sync()}
    assert acknowledged - stored == set()


@pytest.mark.service
def test_it_answers_503_while_postgresql_is_down_and_then_recovers(processes, postgres):
    _, url = start_serve(processes, postgres.new_database())
    with httpx.Client(base_url=url, headers=bearer(), timeout=60, verify=False) as client:
        assert client.put(STARS, json={"rating": 1}).status_code == 200
        postgres.crash()
        try:
            replies = [client.put(STARS, json={"rating": 2}), client.get("/healthz")]
        finally:
            postgres.start()
        assert [(r.status_code, r.headers["retry-after"]) for r in replies] == [(503, "5")] * 2
        assert "127.0.0.1" not in replies[0].text
        wait_until(lambda: client.get("/healthz").is_success)
        assert client.put(STARS, json={"rating": 2}).json()["rating"] == 2


@pytest.mark.service
def test_node_mints_a_token_with_a_stock_library_and_votes(processes, path, workspace, tmp_path):
    folder = ROOT / "examples/node"
    assert (folder / "node_modules").is_dir(), "run scripts/install-services"
    (types := tmp_path / "feedback.py").write_text(
        "from scorewire import Feedback\nclass Helpfulness(Feedback):\n    rating: int\n"
    )
    _, url = start_serve(processes, path, types=types)
    node = processes.start(
        "node", folder / "vote.mjs", url, env=environment(SCOREWIRE_SECRET=SECRET)
    )
    assert (node.stdout.read(), node.wait()) == ('200 {"rating":4}\n', 0)
    [stored] = workspace.find_sync(actor="user-1", trace_id="4bf92f3577b34da6a3ce929d0e0e4736")
    assert (stored.name, stored.value, stored.source["model"]) == ("helpfulness.rating", 4, "small")
