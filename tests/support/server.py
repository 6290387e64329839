"""A real HTTP server on loopback, which can be told to fail."""

import json
import socket
import struct
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes
    at: float = field(default_factory=time.time)


@dataclass
class Reply:
    status: int
    body: object = b""
    headers: dict = field(default_factory=dict)


RESET = Reply(0, "reset the connection")
SILENCE = Reply(0, "never answer")
LOGIN_PAGE = Reply(200, b"<html><form>Sign in</form></html>", {"Content-Type": "text/html"})
TO_LOGIN = Reply(302, b"", {"Location": "/login"})


def proxy_limit(max_bytes):
    page = Reply(413, b"<html>413 Request Entity Too Large</html>", {"Content-Type": "text/html"})
    return lambda request: page if len(request.body) > max_bytes else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class LoopbackServer:
    """`fault` is a reply to give in place of the real one, or a function that may return one."""

    def __init__(self):
        self.fault = None
        self.requests = []
        self.lock = threading.RLock()
        self.stopping = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def over_tls(self, context):
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")
        return self

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self._server.shutdown()
        self._server.server_close()

    def respond(self, request):
        self.requests.append(request)
        if request.path == "/login":
            return LOGIN_PAGE
        fault = self.fault
        if reply := fault(request) if callable(fault) else fault:
            return reply
        with self.lock:
            return self.handle(request)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Tests kill their clients, so broken connections are normal."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            self.close_connection = True
            return
        url = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), headers, body)
        reply = self.server.owner.respond(request)
        if reply is SILENCE:
            self.server.owner.stopping.wait()
        if reply.status:
            self.answer(reply)
        else:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            self.close_connection = True

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def answer(self, reply):
        body, headers = reply.body, dict(reply.headers)
        if not isinstance(body, bytes):
            body, headers["Content-Type"] = json.dumps(body).encode(), "application/json"
        self.send_response(reply.status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
