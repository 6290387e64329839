import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import ROOT, environment

COMMITS = {"0.1": "8e22d32", "0.2": "a2fd9a0"}
SOURCES = ["core/src", "plugins/postgres_storage/src"]


class Release:
    """An old release, from the repository's history, that runs the functions of programs.py."""

    def __init__(self, name, folder):
        self.name, self._folder = name, folder
        command = ["git", "-C", ROOT, "archive", COMMITS[name], *SOURCES]
        archive = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        subprocess.run(["tar", "-xC", folder], input=archive, check=True)
        self.environment = environment(PYTHONPATH=":".join(f"{folder}/{s}" for s in SOURCES))

    def command(self, program, **arguments):
        arguments = json.dumps(arguments | {"release": str(self._folder)})
        return [sys.executable, Path(__file__).with_name("programs.py"), program, arguments]

    def run(self, program, **arguments):
        command = self.command(program, **arguments)
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


@pytest.fixture(scope="session")
def releases(tmp_path_factory):
    return {name: Release(name, tmp_path_factory.mktemp("release")) for name in COMMITS}


@pytest.fixture(params=COMMITS)
def release(request, releases):
    return releases[request.param]
