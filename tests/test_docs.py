"""Every Python example in the docs runs, and what the docs point at exists."""

import re
import shlex
import subprocess
import sys
import tomllib

import pytest

import scorewire
from tests.support import commands
from tests.support.langfuse import SECRET_KEY
from tests.support.processes import ROOT, environment

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUN_WITH_TOP_LEVEL_AWAIT = """
import ast, asyncio, sys
namespace = {"__name__": "__main__"}
for block in sys.argv[1:]:
    result = eval(compile(block, "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), namespace)
    if result:
        asyncio.run(result)
"""


def blocks_of(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def install_in_place(folder, project):
    """What an editable install leaves for discovery to find."""
    (info := folder / "example-0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    entries = (
        f"{name} = {module}\n" for name, module in project["entry-points"]["scorewire"].items()
    )
    (info / "entry_points.txt").write_text("[scorewire]\n" + "".join(entries))


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "python" in dict(blocks_of(page))],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, tmp_path, langfuse, otlp):
    programs = []
    for language, text in blocks_of(page):
        if file := re.match(r"# (\w+\.\w+)\n", text):
            (tmp_path / file[1]).write_text(text[file.end() :])
        if language == "toml":
            install_in_place(tmp_path, tomllib.loads(text)["project"])
        elif language == "python":
            programs.append(text)
        elif language == "console":
            command, output = text.removeprefix("$ scorewire ").split("\n", 1)
            assert commands.scorewire(*shlex.split(command), cwd=tmp_path).stdout == output
    env = environment(
        LANGFUSE_BASE_URL=langfuse.url,
        LANGFUSE_PUBLIC_KEY=langfuse.public_key,
        LANGFUSE_SECRET_KEY=SECRET_KEY,
        OTEL_EXPORTER_OTLP_ENDPOINT=otlp.url,
    )
    command = [sys.executable, "-c", RUN_WITH_TOP_LEVEL_AWAIT, *programs]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout in page.read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs/api.md").read_text()
    names = [name for name in scorewire.__all__ if getattr(scorewire, name) is not None]
    assert [name for name in names if not re.search(rf"`(await )?{name}\b", page)] == []
