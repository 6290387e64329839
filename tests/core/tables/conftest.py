import json
from textwrap import indent
from types import SimpleNamespace
from uuid import uuid4

import pytest
from click.testing import CliRunner

from scorewire import open_workspace
from scorewire.cli import main

SURVEY = ("tests.support.survey", "survey")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The command in this process, which is quick enough for many files."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.fixture
def import_file(run, tmp_path):
    """Imports the content, and returns the command's result with the scores that then stand."""

    def import_file(content, *options, workspace="scorewire.db", kind=SURVEY):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "ratings").write_bytes(data)
        where = ("--workspace", workspace)
        result = run("import", "ratings", "--types", kind[0], "--type", kind[1], *where, *options)
        with open_workspace(workspace) as opened:
            scores = [
                vars(s) | {"metadata": s.metadata, "timestamp": s.timestamp.isoformat()}
                for s in opened.find_sync()
            ]
        return SimpleNamespace(
            status=result.exit_code,
            out=result.stdout,
            err=result.stderr,
            scores=scores,
            values=[score["value"] for score in scores],
        )

    return import_file


@pytest.fixture
def import_as(import_file, tmp_path):
    """Imports verdicts, as text or as JSON data, of a plain model with this body."""

    def import_as(body, content, *options):
        name = f"kinds_{uuid4().hex}.py"
        imports = "".join(f"from {m} import *\n" for m in ("typing", "pydantic", "scorewire"))
        (tmp_path / name).write_text(f"{imports}class Kind(BaseModel):\n{indent(body, ' ')}\n")
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        judge = ("--evaluator", "judge", "--version", "1")
        imported = import_file(content, *judge, *options, kind=(name, "kind"))
        imported.named = {s["name"].removeprefix("kind."): s["value"] for s in imported.scores}
        return imported

    return import_as
