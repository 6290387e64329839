"""Commands that plugins add, beside broken plugins and one that claims a built-in name."""

import pytest
from click.testing import CliRunner

from scorewire import open_workspace
from scorewire.cli import main
from tests.support.commands import scorewire_process

HOOK = """
import click, scorewire
from scorewire.cli import filter_options, json_option, print_json, workspace_options

@click.command()
@workspace_options
@filter_options
@json_option
def anything(url, workspace_id, where, as_json):
    with scorewire.open_workspace(url, workspace_id=workspace_id, create=False) as workspace:
        print_json([workspace.workspace_id, where, as_json])

@scorewire.hookimpl
def scorewire_command():
"""
PLUGINS = {
    "echo": HOOK + "    return anything",
    "unlisted": HOOK + "    return anything",
    "status": "print('IMPORTED')" + HOOK + "    return anything",
    "loud": "print('IMPORTED')" + HOOK + "    return anything",
    "missing": "import a_missing_dependency",
    "raises": HOOK + "    raise KeyError('oops')",
    "function": HOOK + "    return print",
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    for name, source in PLUGINS.items():
        (folder / f"adds_{name}.py").write_text(source)
        (info := folder / f"adds_{name}-1.2.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: adds_{name}\nVersion: 1.2\nSummary: Is {name}\n")
        groups = ["scorewire"] if name == "unlisted" else ["scorewire", "scorewire.commands"]
        entries = (f"[{group}]\n{name} = adds_{name}\n" for group in groups)
        (info / "entry_points.txt").write_text("".join(entries))
    return folder


@pytest.fixture
def run(site, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(site)
    monkeypatch.chdir(tmp_path)
    open_workspace("scorewire.db").close()
    return lambda *arguments: CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_help_lists_declared_commands_and_imports_none(site):
    shown = scorewire_process("--help", env={"PYTHONPATH": str(site)}).stdout
    lines = [line.split() for line in shown.partition("Commands of plugins:")[2].splitlines()]
    assert ["loud", "Is", "loud"] in lines
    assert not {"status", "memory", "unlisted"} & {line[0] for line in lines if line}
    assert "IMPORTED" not in shown


@pytest.mark.parametrize("name", ["echo", "unlisted"])
def test_a_command_runs_under_its_plugins_name_whatever_else_is_broken(run, name):
    done = run(name, "--actor", "ann", "--json")
    assert "".join(done.output.split()) == '["default",{"actor":"ann"},true]'
    assert f"{name} [OPTIONS]" in run(name, "--help").output


def test_a_built_in_command_is_never_shadowed(run):
    shown = run("status", "--help").output
    assert "--max-lag" in shown
    assert "IMPORTED" not in shown


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["missing"], 1, "adds_missing 1.2 cannot be imported"),
        (["raises"], 1, "could not build its command: KeyError: 'oops'"),
        (["function"], 1, "must return a click.Command"),
        (["echo", "--workspace", "absent.db"], 1, "absent.db"),
        (["memory"], 2, "No such command 'memory'"),
        (["nothing"], 2, "No such command 'nothing'"),
        (["nothing"], 2, "come from plugins"),
    ],
)
def test_each_mistake_is_named(run, arguments, status, message):
    done = run(*arguments)
    assert (done.exit_code, message in done.output) == (status, True)
