"""The tests' delaying proxy, in a process of its own so that it shares no GIL with the work."""

import subprocess
import sys
from contextlib import contextmanager

from tests.support.proxy import Proxy


@contextmanager
def far_away(url, seconds):
    """Yields the URL through the proxy, and a function that tells the round trips so far."""
    command = [sys.executable, "-m", "benchmarks.far_away", url, str(seconds)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as proxy:

        def round_trips():
            proxy.stdin.write(b"\n")
            proxy.stdin.flush()
            return int(proxy.stdout.readline())

        try:
            yield proxy.stdout.readline().decode().strip(), round_trips
        finally:
            proxy.kill()


if __name__ == "__main__":
    with Proxy(sys.argv[1], float(sys.argv[2])) as proxy:
        print(proxy.url, flush=True)
        for _ in sys.stdin:
            print(proxy.round_trips, flush=True)
