import json

import httpx
import pytest

from scorewire import HttpConnection, InvalidOption
from tests.support.server import LoopbackServer, Reply


class Agreeable(LoopbackServer):
    def handle(self, request):
        return Reply(200, {})


@pytest.fixture
def server():
    with Agreeable() as server:
        yield server


def connect(url, **options):
    return HttpConnection("the backend", url, client=httpx.Client, timeout=5, **options)


@pytest.mark.parametrize(
    ("path", "params", "seen_path", "seen_query"),
    [
        ("", None, "/base/", {"key": "a b", "page": "1"}),
        ("/scores", None, "/base/scores", {"key": "a b", "page": "1"}),
        ("/scores?all=1", {"page": 2}, "/base/scores", {"key": "a b", "all": "1", "page": "2"}),
        ("", {"id": ["é&x=#+"]}, "/base/", {"key": "a b", "page": "1", "id": "é&x=#+"}),
    ],
)
async def test_the_query_of_a_base_url_joins_each_requests(
    server, path, params, seen_path, seen_query
):
    await connect(f"{server.url}/base/?key=a%20b&page=1").request("GET", path, params=params)
    [request] = server.requests
    assert (request.path, request.query) == (seen_path, seen_query)


async def test_json_and_headers_belong_to_one_request(server):
    connection = connect(server.url, headers={"X-Team": "ours", "X-Mode": "usual"})
    await connection.request("PATCH", json={"text": "é"}, headers={"x-mode": "other"})
    await connection.request("GET")
    first, second = server.requests
    assert (first.method, json.loads(first.body)) == ("PATCH", {"text": "é"})
    wanted = {"content-type": "application/json", "x-team": "ours", "x-mode": "other"}
    assert first.headers.items() >= wanted.items()
    assert (second.headers["x-mode"], second.headers.get("content-type")) == ("usual", None)
    with pytest.raises(TypeError, match="not both"):
        await connection.request("POST", body=b"{}", json={})


async def test_a_requests_own_headers_are_checked_and_kept_secret(server):
    server.fault = Reply(401, b"no such token: t0ken-1")
    connection = connect(server.url)
    reply = await connection.request("GET", headers={"Authorization": "Bearer t0ken-1"})
    assert str(connection.unavailable(reply)).endswith("no such token: ***")
    with pytest.raises(InvalidOption, match="one line of ASCII"):
        await connection.request("GET", headers={"X-Key": "a\r\nX-Other: b"})


@pytest.mark.parametrize(
    ("limit", "pause"),
    [
        (Reply(429, b"", {"Retry-After": "0.2"}), 0.2),
        (Reply(503, b"", {"Retry-After": "0.2"}), 0.2),
        (Reply(429), 1),
    ],
)
async def test_a_patient_request_waits_out_a_rate_limit(server, limit, pause):
    server.fault = lambda request: limit if len(server.requests) == 1 else None
    assert (await connect(server.url).request("GET", patient=True)).status == 200
    first, second = server.requests
    assert second.at - first.at >= pause


@pytest.mark.parametrize(
    ("fault", "patient", "tries"),
    [
        (Reply(429, b"", {"Retry-After": "0"}), True, 8),
        (Reply(429, b"", {"Retry-After": "3600"}), True, 1),
        (Reply(503), True, 1),
        (Reply(429, b"", {"Retry-After": "0"}), False, 1),
    ],
)
async def test_patience_is_bounded_and_for_rate_limits_only(server, fault, patient, tries):
    server.fault = fault
    assert (await connect(server.url).request("GET", patient=patient)).status == fault.status
    assert len(server.requests) == tries
