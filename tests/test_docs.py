"""The docs' examples run and print exactly what the page shows, and what it points at exists.

A page's blocks run in order, in one folder and one Python process. One that starts with
`# name.ext` is also saved as that file.

- A `python` block that calls `print` shows its output in the next block, if that is `text`, or
  else in the comments that end its `print` lines and its last line. Others print nothing.
- A `console` block holds `$ scorewire` commands, each followed by its standard output. One that
  fails ends in a comment such as `# exits 1`.
"""

import json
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

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```\n?", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)
END_OF_STEP = "\x1e"
RUN_STEPS = f"""
import ast, asyncio, json, pathlib, subprocess, sys
namespace = dict(__name__="__main__")
for kind, *details in json.loads(sys.argv[1]):
    if kind == "file":
        pathlib.Path(details[0]).write_text(details[1], encoding="utf-8")
    elif kind == "command":
        done = subprocess.run(details[0], stdin=subprocess.DEVNULL)
        assert done.returncode == details[1], done
    else:
        code = compile(details[0], "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if coroutine := eval(code, namespace):
            asyncio.run(coroutine)
    print(end={END_OF_STEP!r}, flush=True)
"""


def steps_of(page, folder):
    """Each thing that a reader would do, in order, with the output that the page shows for it."""
    blocks = BLOCK.findall(page)
    for (language, text), following in zip(blocks, [*blocks[1:], ("", "")], strict=True):
        if file := re.match(r"# (\w+\.\w+)\n", text):
            yield ("file", file[1], text[file.end() :]), ""
        if language == "toml":
            install_in_place(folder, tomllib.loads(text)["project"])
        elif language == "python":
            yield ("python", text), output_shown(text, *following)
        elif language == "console":
            before, *parts = COMMAND.split(text)
            assert before == "", "a console block starts with $"
            for line, output in zip(parts[::2], parts[1::2], strict=True):
                program, *arguments = shlex.split(line.replace("\\\n", ""), comments=True)
                assert program == "scorewire", "put other commands in an sh block"
                status = re.search(r"# exits (\d)$", line)
                yield (
                    ("command", commands.COMMAND + arguments, int(status[1]) if status else 0),
                    output,
                )


def output_shown(code, next_language, next_text):
    if "print(" not in code:
        return ""
    if next_language == "text":
        return next_text
    lines = code.splitlines()
    printing = [line for line in lines[:-1] if "print(" in line] + lines[-1:]
    return "".join(line.partition("  # ")[2] + "\n" for line in printing if "  # " in line)


def install_in_place(folder, project):
    """What an editable install leaves for discovery to find."""
    (info := folder / "example-0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    entries = (
        f"{name} = {module}\n" for name, module in project["entry-points"]["scorewire"].items()
    )
    (info / "entry_points.txt").write_text("[scorewire]\n" + "".join(entries))


def run_examples(page, folder, **variables):
    steps = list(steps_of(page, folder))
    done = subprocess.run(
        [sys.executable, "-c", RUN_STEPS, json.dumps([step for step, _ in steps])],
        cwd=folder,
        env=environment(**variables),
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
    *outputs, at_exit = done.stdout.split(END_OF_STEP)
    for (step, shown), printed in zip(steps, outputs, strict=True):
        assert printed == shown, f"the page shows other output for {step[1]}"
    assert at_exit == ""


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if {"python", "console"} & dict(BLOCK.findall(page.read_text())).keys()
    ],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, tmp_path, langfuse, otlp):
    run_examples(
        page.read_text(),
        tmp_path,
        LANGFUSE_BASE_URL=langfuse.url,
        LANGFUSE_PUBLIC_KEY=langfuse.public_key,
        LANGFUSE_SECRET_KEY=SECRET_KEY,
        OTEL_EXPORTER_OTLP_ENDPOINT=otlp.url,
    )


@pytest.mark.parametrize(
    "page",
    [
        "```python\nif False:\n    print(1)  # 1\n```",
        "```python\nprint(1)  # 12\n```",
        "```python\nprint(1)\n```\nThe page says 1\n",
        "```python\nprint(1)\n```\n```text\n1\n2\n```",
        "```console\n$ scorewire --help\n```",
    ],
)
def test_an_example_that_prints_other_than_the_page_shows_fails(page, tmp_path):
    with pytest.raises(AssertionError, match="the page shows other output"):
        run_examples(page, tmp_path)


def test_commands_and_python_take_turns(tmp_path):
    page = """
```console
$ scorewire export --workspace a.db  # exits 1
```
```python
import scorewire
scorewire.open_workspace("a.db").close()
print("made")  # made
```
```console
$ scorewire export --format jsonl --workspace a.db
$ scorewire export --format jsonl \\
    --workspace a.db
```
"""
    run_examples(page, tmp_path)
    with pytest.raises(AssertionError, match="returncode=1"):
        run_examples(page.replace("a.db  # exits 1", "b.db"), tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs/api.md").read_text()
    names = [name for name in scorewire.__all__ if getattr(scorewire, name) is not None]
    assert [name for name in names if not re.search(rf"`(await )?{name}\b", page)] == []
