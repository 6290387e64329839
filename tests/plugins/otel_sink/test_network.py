"""Proxies, certificates and headers, beside OpenTelemetry's own exporter."""

import socket
import ssl
import subprocess
import threading

import pytest

from scorewire import InvalidOption, ScoresRejected, SinkUnavailable, get_sink
from tests.support.otlp import OtlpReceiver
from tests.support.samples import a_score
from tests.support.server import Reply

try:
    from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
except ImportError:  # before 1.46
    from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter


async def send_both_ways(endpoint):
    OTLPLogExporter(endpoint, timeout=2).export([])
    async with get_sink("otel", endpoint=endpoint) as sink:
        await sink.record([a_score()])


@pytest.mark.parametrize(
    ("no_proxy", "is_direct"),
    [("", False), ("127.0.0.0/8", True), ("10.0.0.0/8", False), ("fd00::/8,[::1],127.0.0.1", True)],
)
async def test_no_proxy_is_read_as_the_exporter_reads_it(otlp, monkeypatch, no_proxy, is_direct):
    with OtlpReceiver() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removeprefix("http://"))
        monkeypatch.setenv("NO_PROXY", no_proxy)
        await send_both_ways(otlp.endpoint)
    assert (len(otlp.requests), len(proxy.requests)) == ((2, 0) if is_direct else (0, 2))


async def test_a_socks_proxy_is_used(otlp, monkeypatch):
    def serve_one_request():
        connection, _ = listener.accept()
        with connection:
            for answer in (b"\5\0", b"\5\0\0\1" + bytes(6)):
                received.append(connection.recv(1000))
                connection.sendall(answer)
            connection.recv(100_000)
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
            while connection.recv(100_000):
                pass

    received = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve_one_request, daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{listener.getsockname()[1]}")
        async with get_sink("otel", endpoint=otlp.endpoint) as sink:
            await sink.record([a_score()])
    assert otlp.url.endswith(f":{int.from_bytes(received[1][-2:])}")
    assert otlp.requests == []


def test_an_unusable_proxy_is_named_and_its_password_is_not(otlp, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", otlp.url.replace("http://", "socks4://me:hunter2@"))
    with pytest.raises(InvalidOption, match=r"ALL_PROXY.*socks5") as raised:
        get_sink("otel", endpoint=otlp.endpoint)
    assert "hunter2" not in str(raised.value)


async def test_the_certificate_bundle_of_requests_is_trusted(tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with OtlpReceiver().over_tls(context) as receiver:
        endpoint = f"{receiver.url}/v1/logs"
        with pytest.raises(SinkUnavailable, match="CERTIFICATE_VERIFY_FAILED"):
            await get_sink("otel", endpoint=endpoint).record([a_score()])
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
        await send_both_ways(endpoint)
    assert len(receiver.requests) == 2


async def test_headers_for_logs_replace_the_general_ones_as_in_the_exporter(otlp, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-general=1,x-both=1")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_LOGS_HEADERS", "x-both=2")
    await send_both_ways(otlp.endpoint)
    seen = [(r.headers.get("x-general"), r.headers["x-both"]) for r in otlp.requests]
    assert seen == [(None, "2"), (None, "2")]


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Reply(400), SinkUnavailable),
        (Reply(400, b"Client sent an HTTP request to an HTTPS server.\n"), SinkUnavailable),
        (Reply(400, {"code": 400, "message": "Bad Request"}), SinkUnavailable),
        (Reply(400, {"code": 3, "message": "bad record"}), ScoresRejected),
    ],
)
async def test_only_a_400_in_otlps_own_form_rejects_a_score(otlp, reply, error):
    otlp.fault = reply
    with pytest.raises(error):
        await get_sink("otel", endpoint=otlp.endpoint).record([a_score()])
