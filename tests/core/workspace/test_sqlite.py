import sqlite3
from contextlib import closing

import pytest

from scorewire import StorageError, open_workspace
from tests.support.processes import run_python
from tests.support.samples import ScriptedSink, give_reviews, quick_mirror
from tests.support.waiting import caught_up, eventually, following


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


async def test_a_path_and_its_urls_are_one_workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "a b%20.db"
    for number, url in enumerate([path, path.name, f"sqlite:///{path.name}", f"sqlite:///{path}"]):
        with open_workspace(url) as workspace:
            assert await workspace.head_seq() == number
            await give_reviews(workspace, 1, start=number)


async def test_each_memory_workspace_is_new():
    await give_reviews(open_workspace(":memory:"), 1)
    assert await open_workspace(":memory:").head_seq() == 0


@pytest.mark.parametrize("url", ["", "sqlite://a.db", "sqlite:///", "sqlite:///a.db?mode=ro"])
def test_an_unclear_url_is_refused(url):
    with pytest.raises(ValueError, match="URL"):
        open_workspace(url)


@pytest.mark.parametrize(
    "url",
    ['"postgresql://u:hunter2@h/db"', "jdbc:postgresql://u:hunter2@h", "user=u password=hunter2"],
)
def test_a_mangled_database_url_is_never_taken_for_a_path(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="neither a path nor") as raised:
        open_workspace(url)
    assert ("hunter2" in str(raised.value), list(tmp_path.iterdir())) == (False, [])


def newer_format(path):
    open_workspace(path).close()
    run_sql(path, "PRAGMA user_version = 3")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_text("rating,actor\n" * 99), "not a Scorewire workspace"),
        (lambda path: path.write_text("\n"), "not a Scorewire workspace"),
        (lambda path: run_sql(path, "CREATE TABLE events (a)"), "not a Scorewire workspace"),
        (newer_format, "format version 3, newer than this release's 2; upgrade"),
    ],
)
def test_a_file_that_is_not_ours_or_too_new_is_refused_untouched(tmp_path, make, message):
    make(path := tmp_path / "file.db")
    before = path.read_bytes()
    with pytest.raises(StorageError, match=message):
        open_workspace(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_a_missing_folder_or_file_is_explained(tmp_path):
    with pytest.raises(StorageError, match="folder exists"):
        open_workspace(tmp_path / "nowhere" / "a.db")
    with pytest.raises(StorageError, match="no workspace at"):
        open_workspace(tmp_path / "a.db", create=False)
    assert not list(tmp_path.iterdir())


async def test_while_locked_give_raises_and_follow_survives(tmp_path, caplog):
    path, sink = tmp_path / "a.db", ScriptedSink()
    with open_workspace(f"sqlite:///{path}?timeout=0.05") as workspace:
        await give_reviews(workspace, 2)
        with closing(sqlite3.connect(path)) as other:
            other.execute("BEGIN IMMEDIATE")
            async with following(quick_mirror(workspace, sink)):
                with pytest.raises(StorageError, match="locked; another program holds it"):
                    await give_reviews(workspace, 1, start=2)
                await eventually(lambda: "locked" in caplog.text)
                other.rollback()
                await give_reviews(workspace, 1, start=3)
                await caught_up(workspace)
    assert len(sink.held) == 3


FULL_DISK = """
import asyncio, logging, resource, signal, sys
from scorewire import StorageError, open_workspace
from tests.support.samples import *
from tests.support.waiting import *

async def main():
    warnings = []
    logging.getLogger("scorewire.mirror").addFilter(warnings.append)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    workspace, sink, given = open_workspace(sys.argv[1]), ScriptedSink(), []
    async with following(quick_mirror(workspace, sink)):
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, usual[1]))
        try:
            while True:
                given += await give_reviews(workspace, 1, start=len(given))
        except StorageError as error:
            print(error)
        # The room that is left could take the mirror's small writes for many seconds.
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, usual[1]))
        await eventually(lambda: warnings)
        assert await workspace.head_seq() == len(given)
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        given += await give_reviews(workspace, 1, start=len(given))
        await caught_up(workspace)
    assert sorted(sink.held) == sorted(given)

asyncio.run(main())
"""


def test_while_the_disk_is_full_give_raises_and_follow_survives(tmp_path):
    assert "free space" in run_python(FULL_DISK, tmp_path / "a.db")
