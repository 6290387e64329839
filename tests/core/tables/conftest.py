import json
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from scorewire.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The command in this process, which is quick enough for many files."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.fixture
def import_file(run, tmp_path):
    """Imports the content, and returns the command's result with the scores that then stand."""

    def import_file(content, *options, workspace="scorewire.db"):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "ratings").write_bytes(data)
        where = ("--workspace", workspace)
        survey = ("--types", "tests.support.survey", "--type", "survey")
        result = run("import", "ratings", *survey, *where, *options)
        lines = run("export", "--json", *where).stdout.split("\n")
        scores = [json.loads(line) for line in lines if line]
        return SimpleNamespace(
            status=result.exit_code,
            out=result.stdout,
            err=result.stderr,
            scores=scores,
            values=[score["value"] for score in scores],
        )

    return import_file
