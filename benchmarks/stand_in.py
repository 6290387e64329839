"""A Langfuse stand-in that only counts, so that it is never the bottleneck."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server = self.server
        if self.path.endswith("/projects"):
            self.answer(200, {"data": [{"id": "project"}]})
            return
        if self.path == "/reset":
            server.seen.clear()
        self.answer(200, {"scores": len(server.seen), "last_arrival": server.last_arrival})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if not self.path.endswith(("/ingestion", "/scores")):  # the peer's spans
            self.answer(200, {})
            return
        done_at = time.monotonic() + self.server.seconds_per_request
        body = json.loads(body)
        if self.path.endswith("/ingestion"):
            scores = [event["body"] for event in body["batch"]]
            successes = [{"id": event["id"], "status": 201} for event in body["batch"]]
            reply = 207, {"successes": successes, "errors": []}
        else:
            scores, reply = body, (202, {"message": "Accepted"})
        self.server.seen.update(hash(score["id"]) for score in scores)
        self.server.last_arrival = time.time()
        time.sleep(max(0, done_at - time.monotonic()))
        self.answer(*reply)

    def answer(self, status, content):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def running_stand_in(seconds_per_request):
    """Yields the URL of one in a process of its own."""
    command = [sys.executable, "-m", "benchmarks.stand_in", str(seconds_per_request)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 64
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.seen, server.last_arrival, server.seconds_per_request = set(), 0, float(sys.argv[1])
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
