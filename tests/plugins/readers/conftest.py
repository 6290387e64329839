import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from scorewire import open_workspace
from scorewire.cli import main

SAVED = Path(__file__).parent / "saved"


@pytest.fixture
def saved():
    return lambda name: json.loads((SAVED / name).read_text())


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Imports a saved file by its name, or bytes, or JSON data. Returns what is then stored."""
    monkeypatch.chdir(tmp_path)

    def read(tool, content, *options):
        path = SAVED / content if isinstance(content, str) else tmp_path / "results"
        if not isinstance(content, str):
            path.write_bytes(
                content if isinstance(content, bytes) else json.dumps(content).encode()
            )
        command = ["import", str(path), *(["--from", tool] if tool else []), *options]
        result = CliRunner().invoke(main, command, catch_exceptions=False)
        with open_workspace("scorewire.db") as workspace:
            scores = list(workspace.find_sync())

        def values(subject, **source):
            found = [
                s for s in scores if s.subject == subject and source.items() <= s.source.items()
            ]
            assert len({score.name for score in found}) == len(found)
            return {score.name: score.value for score in found}

        return SimpleNamespace(
            status=result.exit_code, out=result.stdout, err=result.stderr, scores=scores, of=values
        )

    return read
