"""Against distributions that pip has really installed, broken and clashing ones among them."""

import importlib
import json
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import pytest

from scorewire import (
    PluginError,
    available_plugins,
    get_config_store,
    get_sink,
    hookimpl,
    open_workspace,
    register_plugin,
    unregister_plugin,
)
from tests.support.commands import scorewire_process
from tests.support.processes import run_python

SINK = """
from scorewire import hookimpl
class Sink:
    def __init__(self, path=None): self.path = path
    async def record(self, scores): pass
@hookimpl
"""
GOOD = SINK + "def scorewire_sink(options): return Sink(**options)"
DISTRIBUTIONS = {
    "acme_good": ("good", GOOD),
    "acme_broken": ("broken", "import a_missing_dependency"),
    "acme_exits": ("exits", "raise SystemExit(3)"),
    "acme_one": ("twice", GOOD),
    "acme_two": ("twice", GOOD),
    "acme_hook": ("hook", SINK + "def scorewire_snik(options): return Sink()"),
    "acme_argument": ("argument", SINK + "def scorewire_sink(opts): return Sink()"),
    "acme_unmarked": ("unmarked", "def scorewire_sink(options): pass"),
    "acme_nothing": ("nothing", SINK + "def scorewire_sink(options): pass"),
    "acme_class": ("class", SINK + "def scorewire_sink(options): return Sink"),
}


def build_wheel(folder, module, name, source):
    path, info = folder / f"{module}-1.2-py3-none-any.whl", f"{module}-1.2.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{module}.py", source)
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.2\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/entry_points.txt", f"[scorewire]\n{name} = {module}\n")
        wheel.writestr(f"{info}/RECORD", "")
    return path


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    wheels = [build_wheel(folder, module, *plugin) for module, plugin in DISTRIBUTIONS.items()]
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-index",
        "--disable-pip-version-check",
    ]
    subprocess.run([*pip, "--target", folder / "site", *wheels], check=True)
    (corrupt := folder / "site/corrupt-1.0.dist-info").mkdir()
    (corrupt / "entry_points.txt").write_text("[scorewire]\nnameless = has_no_metadata\n")
    return folder / "site"


@pytest.fixture
def installed(site, monkeypatch):
    monkeypatch.syspath_prepend(site)


@pytest.mark.usefixtures("installed")
def test_a_sink_is_selected_by_name_whatever_else_is_broken():
    assert get_sink("good", path="here").path == "here"
    [info] = [plugin for plugin in available_plugins() if plugin.name == "good"]
    assert (info.distribution, info.version) == ("acme_good", "1.2")


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("god", {}, r"no plugin 'god' \(installed plugins of all kinds: .*good, .*memory"),
        ("broken", {}, "acme_broken 1.2 cannot be imported.*a_missing_dependency"),
        ("exits", {}, "acme_exits 1.2 cannot be imported"),
        ("twice", {}, "claimed by acme_(one|two) 1.2 and acme_(one|two) 1.2; uninstall"),
        ("hook", {}, "scorewire_snik"),
        ("argument", {}, "opts"),
        ("unmarked", {}, "offers no sink.*marked with @scorewire.hookimpl"),
        ("nothing", {}, "returned NoneType, which is no sink"),
        ("class", {}, "returned the class Sink"),
        ("good", {"pth": "x"}, "pth"),
        ("memory", {"size": "1"}, "no option 'size'"),
        ("postgresql", {}, r"offers no sink \(it offers: storage\)"),
    ],
)
def test_each_mistake_is_named(name, options, message):
    with pytest.raises(PluginError, match=message):
        get_sink(name, **options)


@pytest.mark.usefixtures("installed")
def test_a_failed_import_keeps_its_cause():
    with pytest.raises(PluginError) as raised:
        get_config_store("broken")
    assert isinstance(raised.value.__cause__, ModuleNotFoundError)


def test_a_distribution_that_is_on_the_path_twice_is_no_clash(site, monkeypatch, tmp_path):
    (tmp_path / "again").symlink_to(site)
    monkeypatch.syspath_prepend(site)
    monkeypatch.syspath_prepend(tmp_path / "again")
    assert get_sink("good").path is None


def test_a_plugin_is_found_once_installed_and_only_while_it_is_on_the_path(site, tmp_path):
    sys.path.insert(0, str(later := tmp_path / "later"))
    with pytest.raises(PluginError, match="no plugin 'good'"):
        get_sink("good")
    later.symlink_to(site)
    importlib.invalidate_caches()
    assert get_sink("good").path is None
    sys.path.remove(str(later))
    with pytest.raises(PluginError, match="no plugin 'good'"):
        get_sink("good")


def test_listing_imports_no_plugin_and_selecting_imports_one():
    shown = run_python(
        "import sys, scorewire\n"
        "plugins = ('scorewire_', 'langfuse')\n"
        "loaded = lambda: print([m for m in sys.modules if m.startswith(plugins)])\n"
        "scorewire.available_plugins(); loaded()\n"
        "scorewire.get_sink('memory'); loaded()"
    )
    assert shown.splitlines() == ["[]", "['scorewire_memory']"]


def test_a_registered_plugin_comes_before_an_installed_one():
    sink = SimpleNamespace(record=print)

    class Plugin:
        @hookimpl
        def scorewire_sink(self):
            return sink

    register_plugin("memory", Plugin())
    try:
        assert get_sink("memory") is sink
        with pytest.raises(PluginError, match="registered already"):
            register_plugin("memory", Plugin())
    finally:
        unregister_plugin("memory")
    assert get_sink("memory") is not sink


def test_an_unknown_scheme_is_named_without_the_rest_of_the_url():
    with pytest.raises(PluginError, match="no plugin opens mysql://") as raised:
        open_workspace("mysql://app:hunter2@127.0.0.1/feedback")
    assert "hunter2" not in str(raised.value)


def test_the_command_checks_each_plugin(site):
    env = {"PYTHONPATH": str(site)}
    assert "acme_broken" in scorewire_process("plugins", env=env).stdout
    checked = json.loads(
        scorewire_process("plugins", "--check", "--json", env=env, status=1).stdout
    )
    by_name = {plugin["name"]: plugin for plugin in checked}
    assert by_name["memory"]["offers"] == ["sink", "config store"]
    failing = {name for name, plugin in by_name.items() if plugin["error"]}
    assert failing == {"broken", "exits", "twice", "hook", "argument", "unmarked"}
