import pytest
from click.testing import CliRunner

from scorewire import open_workspace
from scorewire.cli import main
from tests.plugins.report.ratings import store


@pytest.fixture
def run_on(tmp_path, monkeypatch):
    """Stores lists of scores in a new folder's workspace, and runs a command there."""
    monkeypatch.chdir(tmp_path)

    def run(sides, *arguments):
        with open_workspace("scorewire.db") as workspace:
            store(workspace, *sides)
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return run
