"""A TCP proxy on loopback that makes a server distant or silent, and counts round trips."""

import queue
import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit


class Proxy:
    """Stands before the loopback server at `url`; `self.url` is the same URL through it.

    `request_delay` and `reply_delay` are seconds, and each starts as half of `round_trip`.
    `round_trips` counts the times that a client spoke first, or after hearing from its server.
    `connections` counts those accepted. All four may be set at any time.
    """

    def __init__(self, url, round_trip=0.0):
        self.request_delay = self.reply_delay = round_trip / 2
        self.round_trips = self.connections = 0
        self.point_at(url)
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.url = url.replace(f":{self._port}", f":{self._listener.getsockname()[1]}", 1)
        self._requests_pass, self._replies_pass = threading.Event(), threading.Event()
        self._links = []
        self._counting = threading.Lock()
        self.resume()

    def __enter__(self):
        self._accepting = _start(self._accept)
        return self

    def __exit__(self, *_):
        _hang_up(self._listener)
        self._accepting.join()
        self.cut()
        self.resume()

    def point_at(self, url):
        """New connections go to this URL's port. With `cut()`, that is a failover."""
        self._port = urlsplit(url).port

    def go_silent(self, *, requests=True, replies=True):
        """Holds all bytes until `resume()`. The kernel still accepts and acknowledges."""
        if requests:
            self._requests_pass.clear()
        if replies:
            self._replies_pass.clear()

    def resume(self):
        self._requests_pass.set()
        self._replies_pass.set()

    def forget(self):
        """Present connections are silent for ever and new ones work, as when a NAT restarts."""
        for link in self._links:
            link.forgotten = True

    def cut(self):
        """Closes the present connections."""
        for link in self._links:
            link.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.connections += 1
                try:
                    link = _Link(client, socket.create_connection(("127.0.0.1", self._port)))
                except OSError:
                    client.close()
                    continue
                self._links.append(link)
                for source, target in (link.client, link.server), (link.server, link.client):
                    on_the_way = queue.SimpleQueue()
                    _start(self._receive, link, source, on_the_way)
                    _start(self._deliver, link, target, on_the_way)

    def _receive(self, link, source, on_the_way):
        is_request = source is link.client
        with suppress(OSError):
            while data := source.recv(1 << 18):
                if is_request and link.clients_turn:
                    link.clients_turn = False
                    with self._counting:
                        self.round_trips += 1
                delay = self.request_delay if is_request else self.reply_delay
                on_the_way.put((time.monotonic() + delay, data))
        on_the_way.put((0, b""))

    def _deliver(self, link, target, on_the_way):
        is_reply = target is link.client
        while True:
            due, data = on_the_way.get()
            if (early := due - time.monotonic()) > 0:
                time.sleep(early)
            (self._replies_pass if is_reply else self._requests_pass).wait()
            if link.forgotten:
                return
            if not data:
                link.close()
                return
            if is_reply:
                link.clients_turn = True
            with suppress(OSError):
                target.sendall(data)


class _Link:
    def __init__(self, client, server):
        self.client, self.server = client, server
        self.clients_turn, self.forgotten = True, False
        for end in client, server:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def close(self):
        _hang_up(self.client)
        _hang_up(self.server)


def _hang_up(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)  # wakes the thread that reads it
    end.close()


def _start(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, name="proxy", daemon=True)
    thread.start()
    return thread
