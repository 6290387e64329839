import os
import pty
import signal
import subprocess
from contextlib import suppress

import pytest
from click.testing import CliRunner

from scorewire import (
    ScoresRejected,
    SinkUnavailable,
    TargetsMissing,
    hookimpl,
    open_workspace,
    register_plugin,
    unregister_plugin,
)
from scorewire.cli import main
from tests.support.commands import COMMAND, exported, scorewire, scorewire_json, scorewire_process
from tests.support.processes import environment
from tests.support.samples import (
    SPAN,
    TRACE,
    Review,
    ScriptedSink,
    a_score,
    give_reviews,
    many_scores,
    quick_mirror,
    raising,
)
from tests.support.server import SILENCE, Reply
from tests.support.waiting import wait_until

TYPES = """
from typing import Literal
from scorewire import Feedback

class Vote(Feedback):
    up: bool
    tone: Literal["[bold]warm", "cold"]
    a_name_that_is_far_too_long_for_langfuse: int = 1
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my types.py").write_text(TYPES)
    (tmp_path / "votes.csv").write_text("actor,trace_id,up,tone\na,t,yes,[bold]warm\nb,t,no,cold\n")
    return tmp_path


def test_import_then_preview_saves_no_cursor(database):
    env = {"SCOREWIRE_WORKSPACE": database, "SCOREWIRE_TYPES": "my types.py"}
    imported = scorewire_process("import", "votes.csv", "--type", "vote", env=env)
    assert ("2 feedback responses with 6 scores" in imported.stdout, imported.stderr) == (True, "")
    preview = scorewire("mirror", "memory", "--once", env=env).stdout
    rows = [line.split() for line in preview.splitlines()]
    assert ["vote.up", "BOOLEAN", "2", "50%", "yes"] in rows
    assert ["vote.tone", "CATEGORICAL", "2", "[bold]warm", "1,", "cold", "1"] in rows
    assert scorewire_json("status", env=env)["cursors"] == []
    assert (
        scorewire_json("mirror", "memory", "--once", "--cursor", "kept", env=env)["delivered"] == 6
    )
    assert scorewire_json("status", env=env)["cursors"][0]["position"] == 2


async def test_status_explains_what_is_stuck_and_retry_sends_it(workspace, database, langfuse):
    at = ("--workspace", database)
    await workspace.record([*many_scores(2), a_score("[red]\x1b]0;owned\x07")])
    scorewire("status", *at, "--max-lag", 0, status=1)
    langfuse.fault = Reply(503, b"back soon")
    failed = scorewire(
        "mirror", "langfuse", "--once", "--timeout", 2, *at, *langfuse.arguments, status=1
    )
    assert failed.stderr.splitlines()[-1].startswith("Error: no progress for 2 s")
    [cursor] = scorewire_json("status", *at, "--max-lag", 0, status=1)["cursors"]
    assert (cursor["name"], cursor["position"], cursor["lag"]) == ("langfuse", 0, 1)
    assert cursor["oldest_unsent_seconds"] >= 2
    assert "503: back soon" in cursor["last_error"]

    langfuse.fault, retry = None, ("retry", "langfuse", *at, *langfuse.arguments)
    assert "1 event behind. Send the rest with: scorewire mirror" in scorewire(*retry).stdout
    assert scorewire_json(*retry)["lag"] == 1

    langfuse.verdict = lambda body: "red" in body["id"] and (400, "[/b] odd id")
    refused = scorewire("mirror", "langfuse", "--once", *at, *langfuse.arguments, status=1)
    assert "(`scorewire status --cursor langfuse` lists all)" in refused.stderr
    shown = scorewire("status", *at, "--cursor", "langfuse", "--max-lag", 0).stdout
    assert "[red]\\x1b]0;owned\\x07" in shown
    assert ("[/b] odd id" in shown, "503" in shown) == (True, False)

    langfuse.verdict = lambda body: None
    assert scorewire_json(*retry)["delivered"] == 1
    assert "behind" not in scorewire(*retry).stdout
    assert len(langfuse.values) == 3


async def test_status_names_the_target_and_reason_of_what_is_pending(workspace, database):
    def lacks_the_trace(scores):
        raise TargetsMissing({score.id: "no such trace yet" for score in scores})

    await workspace.record(many_scores(21, span_id=SPAN))
    await quick_mirror(workspace, ScriptedSink(lacks_the_trace)).drain()
    command = ("status", "--cursor", "test", "--workspace", database)
    shown = scorewire(*command).stdout
    assert "Pending, 20 of 21:" in shown
    assert shown.count(f"review.rating on trace {TRACE}, span {SPAN}: no such trace yet") == 20
    first = scorewire_json(*command)["pending"][0]
    assert (first["trace_id"], first["reason"]) == (TRACE, "no such trace yet")


def test_mirroring_an_empty_workspace_says_so():
    assert "The workspace is empty" in scorewire("mirror", "memory", "--once").stderr


def test_verbose_shows_where_a_sink_went_wrong():
    def rejects_without_ids(scores):
        raise ScoresRejected("too long")

    class Plugin:
        @hookimpl
        def scorewire_sink(self, options):
            return ScriptedSink(rejects_without_ids)

    with open_workspace("scorewire.db") as workspace:
        workspace.give_sync(Review(rating=1), actor="a", session_id="s")
    command = ["mirror", "buggy", "--once", "--timeout", "2"]
    register_plugin("buggy", Plugin())
    try:
        plain, verbose = (CliRunner().invoke(main, command + v).stderr for v in ([], ["-v"]))
    finally:
        unregister_plugin("buggy")
    assert 'write ScoresRejected({score.id: "why"})' in plain
    assert ("in rejects_without_ids" in plain, "in rejects_without_ids" in verbose) == (False, True)


async def test_status_shows_a_replay_that_is_stuck():
    with open_workspace("scorewire.db") as workspace:
        await give_reviews(workspace, 2)
        await workspace.save_cursor("test", 2)
        with pytest.raises(SinkUnavailable):
            await quick_mirror(workspace, ScriptedSink(raising(OSError))).drain(
                after_seq=0, timeout=0.1
            )
    [cursor] = scorewire_json("status", "--max-lag", 1, status=1)["cursors"]
    assert (cursor["position"], cursor["lag"]) == (2, 2)


def test_sync_configs_names_what_is_refused_and_creates_the_rest(langfuse):
    done = scorewire_process(
        "sync-configs", "langfuse", "--types", "my types.py", *langfuse.arguments, status=1
    )
    assert "Refused vote.a_name_that_is_far_too_long_for_langfuse" in done.stderr
    assert [config["name"] for config in langfuse.configs] == ["vote.up", "vote.tone"]


@pytest.mark.parametrize(
    ("stop", "options", "status"),
    [(signal.SIGTERM, [], 0), (signal.SIGINT, [], 0), (signal.SIGTERM, ["--once"], 1)],
)
async def test_a_signal_stops_the_mirror_cleanly(langfuse, processes, stop, options, status):
    with open_workspace("scorewire.db") as workspace:
        await give_reviews(workspace, 1)
    langfuse.fault = SILENCE
    command = [*COMMAND, "mirror", "langfuse", *langfuse.arguments]
    mirror = processes.start(*command, *options, "-o", "timeout=3600", stderr=subprocess.PIPE)
    wait_until(lambda: langfuse.requests)
    mirror.send_signal(stop)
    assert "Traceback" not in mirror.communicate(timeout=60)[1]
    assert mirror.returncode == status


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["status"], 1, "there is no workspace at"),
        (["export"], 1, "there is no workspace at"),
        (["retry", "memory"], 1, "there is no workspace at"),
        (["copy", "scorewire.db", "other.db"], 1, "there is no workspace at"),
        (["status", "--workspace", "votes.csv"], 1, "not a Scorewire workspace"),
        (["mirror", "langfusion"], 1, "no plugin 'langfusion' (installed plugins of all kinds: "),
        (["mirror", "memory", "-o", "hunter2"], 2, "KEY=VALUE"),
        (["sync-configs", "memory", "--types", "no.such.module"], 1, "cannot load the types"),
    ],
)
def test_an_expected_error_is_one_message_and_creates_nothing(folder, arguments, status, message):
    stderr = scorewire(*arguments, status=status).stderr
    assert message in stderr.splitlines()[-1]
    assert "hunter2" not in stderr
    assert not list(folder.glob("*.db"))


def test_an_import_without_any_type_asks_for_them_and_creates_nothing(folder):
    stderr = scorewire_process("import", "votes.csv", "--type", "vote", status=2).stderr
    assert "--types" in stderr.splitlines()[-1]
    assert not list(folder.glob("*.db"))


def on_a_terminal(processes, *arguments):
    ours, theirs = pty.openpty()
    command = processes.start(
        *COMMAND, *arguments, stdout=theirs, stderr=theirs, env=environment(TERM="xterm")
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # the other end has closed
        while chunk := os.read(ours, 65536):
            shown += chunk
    os.close(ours)
    assert command.wait() == 0
    return shown.decode()


async def test_a_terminal_gets_a_progress_bar_but_no_escape_from_peoples_text(processes):
    shown = on_a_terminal(
        processes, "import", "votes.csv", "--types", "my types.py", "--type", "vote"
    )
    assert ("Storing" in shown, "judgements/s" in shown) == (True, True)
    with open_workspace("scorewire.db") as workspace:
        await workspace.give(Review(rating=1, reason="\x1b[2J\x9b2J"), actor="a", session_id="s")
    assert "\\x1b[2J\\x9b2J" in on_a_terminal(processes, "export")
    assert exported("scorewire.db")[-1]["value"] == "\x1b[2J\x9b2J"
