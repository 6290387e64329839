"""Like the plugins and test_main_job.py, this uses only what Scorewire 0.1 offered."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from scorewire import get_sink, open_workspace, register_plugin, unregister_plugin
from tests.released import released_sink, released_storage

PLUGINS = {"drawer": released_sink, "shelf": released_storage}


@pytest.fixture(autouse=True)
def registered():
    for name, module in PLUGINS.items():
        register_plugin(name, module)
    yield
    for name in PLUGINS:
        unregister_plugin(name)


@pytest.fixture
def shelf(tmp_path):
    return f"shelf://{tmp_path / 'shelf.db'}"


@pytest.fixture
def workspace(shelf):
    with open_workspace(shelf) as opened:
        yield opened


@pytest.fixture
def sink(tmp_path):
    (tmp_path / "drawer").mkdir()
    return get_sink("drawer", folder=tmp_path / "drawer")


@pytest.fixture
def command(tmp_path, shelf):
    """Runs `scorewire` on the shelf, with both plugins installed."""
    (info := tmp_path / "released-0.1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: released\nVersion: 0.1\n")
    entries = [f"{name} = {module.__name__}" for name, module in PLUGINS.items()]
    (info / "entry_points.txt").write_text("\n".join(["[scorewire]", *entries]))
    path = os.pathsep.join(map(str, (tmp_path, Path(__file__).parents[2])))

    def run(*arguments, status=0):
        done = subprocess.run(
            [sys.executable, "-m", "scorewire", *map(str, arguments)],
            env=os.environ | {"PYTHONPATH": path, "SCOREWIRE_WORKSPACE": shelf},
            capture_output=True,
            encoding="utf-8",
        )
        assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
        return done

    return run
