"""Databases that the old releases write here and now, and those releases still running."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from scorewire import open_workspace
from tests.core.migrations import programs
from tests.support.commands import COMMAND, scorewire_process
from tests.support.databases import found_in, is_postgres
from tests.support.postgres import PASSWORD, dump, restore

pytestmark = pytest.mark.service

SCORES = 12_000


def copy_of(database, new_database):
    copy = new_database()
    if is_postgres(database):
        restore(copy, dump(database))
    else:
        shutil.copy(database, copy)
    return copy


def as_old_sinks_got_it(scores, release):
    """Without what this release adds: whole text, emptied source keys, and newer fields."""
    for score in scores:
        if score["data_type"] == "TEXT":
            score["value"] = score["value"][:500]
        if release.name == "0.1":
            score.pop("explanation", None), score.pop("subject", None)
    return scores


def summary(envelope):
    event = envelope["event"]
    scores = [(s["id"], str(s["value"])[:500], s["revision"]) for s in event.get("scores", ())]
    parts = [event.get(name) for name in ("type", "value", "data", "replaces", "removed")]
    return envelope["seq"], envelope["id"], envelope["ts"], envelope["actor"], parts, scores


@pytest.mark.parametrize("seed", range(4))
async def test_a_random_history_goes_on_as_it_would_have(release, seed, database, new_database):
    held = release.run("write_history", url=database, seed=seed, steps=50)
    arguments = {"seed": seed, "held": held, "can_judge": release.name != "0.1"}
    old = release.run("go_on", url=copy_of(database, new_database), **arguments)
    scorewire_process("upgrade", "--workspace", database)
    new = json.loads(json.dumps(await programs.go_on(database, **arguments)))

    assert list(map(summary, new["read"])) == list(map(summary, old["read"]))
    assert (new["head"], new["positions"]) == (old["head"], old["positions"])
    # An id that was removed and then recorded again is simply live, and needs no delete.
    needless = [[score["id"], "delete"] for score in old.get("find", ())]
    assert new["set_aside"] == [[e for e in es if e[:2] not in needless] for es in old["set_aside"]]
    if "find" in old:
        assert as_old_sinks_got_it(new["find"], release) == old["find"]
        for ours, theirs in zip(new["status"], old["status"], strict=True):
            for part in ("position", "last_error"):
                assert ours[part] == theirs[part], part
            assert ours["lag"] <= theirs["lag"]  # less, if scores were settled ahead of it
    for stage in ("delivered", "changed"):
        for cursor in programs.CURSORS:
            ours, theirs = new[stage][cursor], old[stage][cursor]
            assert ours["sent"] == theirs["sent"], (stage, cursor)
            assert as_old_sinks_got_it(ours["held"], release) == theirs["held"], (stage, cursor)

    with open_workspace(database) as workspace:
        workspace.erase_sync(actor="ann")
    assert not found_in(database, "said by ann", '"ann"')


def test_a_release_that_is_still_running_fails_aloud(release, database, processes):
    command = release.command("keep_running", url=database)
    old = processes.start(*command, env=release.environment, stdin=subprocess.PIPE)
    assert old.stdout.readline() == "ready\n"
    scorewire_process("upgrade", "--workspace", database)
    failures = json.loads(old.communicate("\n", timeout=60)[0])
    assert failures.keys() == {"give", "record", "append", "drain", "follow"}
    assert "cannot use" in failures["follow"]  # whichever of its lanes fails first
    with open_workspace(database) as workspace:
        assert [score.value for score in workspace.find_sync()] == [1, 1]

    command = release.command("keep_running", url=database)
    started_later = subprocess.run(command, env=release.environment, capture_output=True, text=True)
    assert "upgrade Scorewire" in started_later.stderr


def test_postgresql_waits_for_the_command(release, postgres):
    release.run("write_history", url=(url := postgres.new_database()), seed=0, steps=3)
    assert "scorewire upgrade" in scorewire_process("status", "--workspace", url, status=1).stderr
    release.run("write_history", url=url, seed=1, steps=3)
    assert PASSWORD[-6:] not in scorewire_process("upgrade", "--workspace", url).stdout
    assert "Nothing to upgrade" in scorewire_process("upgrade", "--workspace", url).stdout


@pytest.fixture
def large(releases, database):
    releases["0.2"].run("write_many", url=database, count=SCORES)
    return database


def assert_whole_for_both_releases(releases, url):
    releases["0.2"].run("write_many", url=url, count=4000, first=SCORES)
    scorewire_process("upgrade", "--workspace", url)
    with open_workspace(url) as workspace:
        assert sum(1 for _ in workspace.find_sync()) == SCORES + 4000


def start_upgrading(processes, url, request):
    """Returns once the upgrade has written some megabytes, and before it commits."""
    upgrade = processes.start(*COMMAND, "upgrade", "--workspace", url, stderr=subprocess.PIPE)
    if is_postgres(url):
        sql = f"SELECT pg_database_size('{url.rpartition('/')[2]}')"
        size = lambda: request.getfixturevalue("postgres").as_admin(sql)[0][0]  # noqa: E731
    else:
        size = lambda: sum(f.stat().st_size for f in Path(url).parent.glob("*-wal"))  # noqa: E731
    enough = size() + 1_000_000
    while size() < enough:
        assert upgrade.poll() is None
        time.sleep(0.005)
    return upgrade


def test_a_kill_part_way_leaves_the_database_as_it_was(releases, large, processes, request):
    upgrade = start_upgrading(processes, large, request)
    upgrade.kill()
    upgrade.wait()
    assert_whole_for_both_releases(releases, large)


def test_a_full_disk_leaves_the_file_as_it_was(releases, tmp_path):
    releases["0.2"].run("write_many", url=(url := str(tmp_path / "a.db")), count=SCORES)

    # Not by `preexec_fn`, which runs other libraries' fork hooks, and OpenTelemetry's can hang.
    limited = ["bash", "-c", 'ulimit -f 3000 && exec "$@"', "limited"]
    command = [*limited, *COMMAND, "upgrade", "--workspace", url]
    failed = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert (failed.returncode, "Traceback" in failed.stderr) == (1, False), failed.stderr
    assert "free space" in failed.stderr
    assert_whole_for_both_releases(releases, url)


def test_a_second_process_waits_for_the_first_and_then_works(releases, tmp_path, processes):
    releases["0.2"].run("write_many", url=str(path := tmp_path / "a.db"), count=SCORES)
    code = (
        "import scorewire, sys; input();"
        "print(sum(1 for _ in scorewire.open_workspace(sys.argv[1]).find_sync()))"
    )
    command = sys.executable, "-c", code, f"sqlite:///{path}?timeout=0.01"
    both = [processes.start(*command, stdin=subprocess.PIPE) for _ in range(2)]
    for process in both:
        print(file=process.stdin, flush=True)
    assert [process.stdout.read() for process in both] == [f"{SCORES}\n"] * 2
