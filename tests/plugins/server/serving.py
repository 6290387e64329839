"""Tokens, and servers on loopback."""

import sys
import time
from pathlib import Path

import jwt

from tests.support.processes import environment

SECRET = "a secret of at least thirty-two bytes"
MODELS = Path(__file__).with_name("models.py")
STARS = "/v1/feedback/served_stars"


def signed(secret=SECRET, algorithm="HS256", **changes):
    """As another language would mint it. A claim of None is left out."""
    usual = {"aud": "scorewire:default", "exp": int(time.time()) + 600}
    claims = usual | {"type": "served_stars", "sub": "ada", "trace_id": "t1"} | changes
    return jwt.encode({k: v for k, v in claims.items() if v is not None}, secret, algorithm)


def bearer(token=None, **changes):
    return {"Authorization": f"Bearer {token or signed(**changes)}"}


def start(processes, command, database, *arguments, secret=SECRET, types=MODELS, **options):
    return processes.start(
        *(sys.executable, "-m", "scorewire", command, "--types", types),
        *("--workspace", database, "--port", 0, *arguments),
        env=environment(SCOREWIRE_SECRET=secret),
        **options,
    )


def start_serve(processes, database, *arguments, **options):
    process = start(processes, "serve", database, *arguments, **options)
    return process, process.stdout.readline().split()[-1]


def start_label(processes, database, sheet, *raters, type_name="served_stars", **options):
    """The process, each rater's link, and the lines that it printed at the start."""
    named = [part for rater in raters for part in ("--rater", rater)]
    process = start(processes, "label", database, sheet, "--type", type_name, *named, **options)
    lines = []
    while sum("]" in line for line in lines) < len(raters):
        lines.append(process.stdout.readline())
        assert lines[-1], "the command ended"
    return process, dict(line.split() for line in lines if "http://" in line), lines


def values(workspace, **filters):
    return {score.name.partition(".")[2]: score.value for score in workspace.find_sync(**filters)}
