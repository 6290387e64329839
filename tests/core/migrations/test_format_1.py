"""Small databases that released versions wrote, which every later release must open whole."""

import json
import logging
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from click.testing import CliRunner

from scorewire import (
    InvalidValue,
    ScoresRejected,
    SinkUnavailable,
    StorageError,
    open_workspace,
    scores,
)
from scorewire.cli import main
from tests.core.migrations.programs import (
    ACTORS,
    LONG_COMMENT,
    LONG_REASON,
    MARCH,
    TRACES,
    Backend,
    Stay,
    mirror_of,
    only_small,
    recorded,
    verdict,
)
from tests.support.databases import found_in
from tests.support.samples import TRACE, Review

HERE = Path(__file__).parent
ANN, BOB, CAT = ({"actor": a, "trace_id": t} for a, t in zip(ACTORS, TRACES, strict=True))
FAR_AHEAD = datetime(2200, 1, 1, tzinfo=UTC)


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"PRAGMA synchronous = OFF; {script}")


def load(path, *dumps):
    run_sql(path, "".join((HERE / dump).read_text(encoding="utf-8") for dump in dumps))
    return path


@pytest.fixture
def path(tmp_path):
    return load(tmp_path / "old.db", "format_1001.sql")


@pytest.fixture
def start(path):
    """Opens one of the workspaces of `write_every_feature`, with its backend as it was left."""
    opened = []

    def start(name):
        opened.append(workspace := open_workspace(path, workspace_id=name))
        backend = Backend(json.loads((HERE / "format_1001_backends.json").read_bytes())[name])
        return workspace, backend, mirror_of(workspace, backend, "main")

    yield start
    for workspace in opened:
        workspace.close()


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def import_row(path, name, row):
    (file := path.with_suffix(".csv")).write_text(f"actor,trace_id,stars,solved,timestamp\n{row}\n")
    types = ["--types", "tests.core.migrations.programs", "--type", "stay"]
    done = command("import", file, *types, "--workspace", path, "--workspace-id", name)
    assert done.exit_code == 0, done.output


def values(found):
    return [(score.name, score.value, score.revision) for score in found]


def ids(found):
    return sorted(score.id for score in found)


async def test_what_0_1_stored_opens_whole(tmp_path):
    with open_workspace(load(tmp_path / "a.db", "format_1.sql")) as workspace:
        kinds = [envelope.event.type for envelope in await workspace.read()]
        assert kinds == ["feedback_given"] * 3 + [
            "feedback_withdrawn",
            "scores_recorded",
            "app_event",
        ]
        assert await workspace.get(Review, actor="alice", session_id="s") == Review(rating=4)
        assert ids(workspace.find_sync(trace_id=TRACE)) == ["s1"]
        mirror = mirror_of(workspace, backend := Backend(), "old")
        assert [entry.score_id for entry in await mirror.set_aside()] == ["s1"]
        edit = await workspace.give(Review(rating=5), actor="alice", session_id="s")
        assert edit.event.scores[0].revision == 2
        await mirror.retry()
        await mirror.drain()
    assert {s.id: s.value for s in backend.sent} == {"s1": 4, edit.event.scores[0].id: 5}
    assert len(backend.deleted) == 2


def test_ids_that_new_writes_refuse_are_read_as_they_were_given(tmp_path):
    zeros = {"actor": "alice", "trace_id": "0" * 32}
    path = load(tmp_path / "a.db", "format_1.sql", "format_1_ids.sql")
    with open_workspace(path, workspace_id="ids") as workspace:
        assert workspace.get_sync(Review, **zeros) == Review(rating=2)
        assert [s.trace_id for s in workspace.find_sync(trace_id="0" * 32)] == ["0" * 32] * 2
        assert workspace.withdraw_sync(Review, **zeros, session_id="s") is not None
        assert workspace.remove_sync(trace_id="0" * 32) == 1


async def test_current_scores_keep_their_ids_and_get_their_whole_text_back(start):
    workspace, backend, mirror = start("edits")
    found = list(workspace.find_sync())
    assert values(found) == [
        ("stay.stars", 2, 1),
        ("stay.comment", LONG_COMMENT, 0),
        ("stay.stars", 4, 0),
        ("stay.stars", 5, 0),
        ("stay.comment", "a\0b \ufffd", 0),
        ("essay.points", 2, 1),
        ("tool.score", 2, 1),
    ]
    assert found[5].explanation == LONG_REASON
    assert (await workspace.read())[1].event.scores[1].value == LONG_COMMENT
    assert [envelope.seq for envelope in await workspace.read(name="note")] == [13]
    assert ids(found) == sorted(backend.held)
    assert (await mirror.verify()).checked == 7
    await mirror.drain()
    assert backend.sent == backend.deleted == []


async def test_the_same_again_is_unchanged(start):
    workspace, *_ = start("edits")
    await workspace.give(Stay(stars=2, comment=LONG_COMMENT), **ANN, source={"model": "a"})
    await workspace.give(Stay(stars=4), **BOB)
    await workspace.judge(verdict(points=2, why=LONG_REASON), trace_id=TRACES[0])
    await workspace.record([recorded("back", 2)])
    assert await workspace.head_seq() == 13


async def test_a_removed_id_never_returns_and_an_edit_empties_a_dropped_source_key(start):
    workspace, backend, mirror = start("edits")
    removed = {i for e in await workspace.read() for i in getattr(e.event, "removed", ())}
    await workspace.give(Stay(stars=2, solved=True), **ANN)
    await workspace.judge(verdict(points=2, fair=True), trace_id=TRACES[0])
    await workspace.record([recorded("gone", 3)])
    await mirror.drain()
    assert len(backend.sent) == 5
    assert not removed & set(ids(backend.sent))
    assert backend.sent[0].source["old"] == ""


async def test_erasing_and_pruning_reach_every_old_event(start, path):
    workspace, *_ = start("edits")
    await workspace.erase(actor="bob")
    await workspace.erase(session_id="s1")
    await workspace.erase(evaluator="judge")
    assert not found_in(path, "bob's first", '"solved":true', 'essay.fair","value', "as as")
    assert await workspace.get(Stay, **ANN) == Stay(stars=2, comment=LONG_COMMENT)
    for name in ("edits", "erased"):
        workspace, _, mirror = start(name)
        await workspace.erase(type_name="tool")
        await mirror.drain()
        await workspace.prune(before=FAR_AHEAD)
        assert await workspace.read() == []


@pytest.mark.parametrize(
    ("name", "row", "stars"),
    [
        ("edits", f"ann,{TRACES[0]},1,true,", [2]),  # a value that was edited since
        ("edits", f"ann,{TRACES[0]},3,,2026-03-06", [2]),  # older than the last edit
        ("edits", f"cat,{TRACES[2]},3,,2026-03-06", [3]),  # newer than when it was given
        ("pruned", f"cat,{TRACES[2]},4,,", []),
        ("erased", f"ann,{TRACES[0]},1,,", []),
    ],
)
def test_an_import_undoes_no_edit_or_removal(start, path, name, row, stars):
    import_row(path, name, row)
    found = start(name)[0].find_sync(actor=row[:3], name="stay.stars")
    assert [score.value for score in found] == stars


def test_what_was_removed_and_is_given_anew_still_takes_no_import(start, path):
    workspace, *_ = start("pruned")
    workspace.give_sync(Stay(stars=1), **CAT)
    import_row(path, "pruned", f"cat,{TRACES[2]},4,,")
    assert workspace.get_sync(Stay, **CAT) == Stay(stars=1)


async def test_what_was_pruned_is_still_edited_and_withdrawn_in_the_backend(start):
    workspace, backend, mirror = start("pruned")
    assert (await workspace.read(), await workspace.head_seq()) == ([], 8)
    before = dict(backend.held)
    await workspace.give(Stay(stars=5, solved=False), **ANN)
    await workspace.withdraw(Stay, **BOB)
    await workspace.judge(verdict(points=2), trace_id=TRACES[0])
    await workspace.record([recorded("kept", 2)])
    await mirror.drain()
    edits = [score for score in backend.sent if score.id in before]
    assert values(edits) == [("stay.stars", 5, 2), ("essay.points", 2, 1), ("tool.score", 2, 1)]
    assert [score.timestamp for score in edits] == [before[score.id].timestamp for score in edits]
    assert {(s.name, s.trace_id) for s in backend.deleted if s.id in before} == {
        ("stay.comment", TRACES[0]),
        ("stay.stars", TRACES[1]),
    }


async def test_pruned_ids_are_still_known(start):
    workspace, backend, mirror = start("pruned")
    with pytest.raises(ScoresRejected, match="give"):
        await workspace.record(scores(verdict(points=2), trace_id=TRACES[0]))
    assert await mirror.pull() == 0
    before = dict(backend.held)
    assert (await mirror.verify(repair=True)).leftover == 3
    assert {(s.name, s.trace_id) for s in backend.deleted} == {
        ("stay.solved", TRACES[0]),
        ("stay.stars", TRACES[2]),
        ("tool.score", TRACES[0]),
    }
    await workspace.record([recorded("gone", 2)])
    await workspace.give(Stay(stars=1), **CAT)
    assert len(set(ids(workspace.find_sync())) - before.keys()) == 2


async def test_erased_scores_keep_their_deletes(start):
    _, backend, mirror = start("erased")
    before = dict(backend.held)
    assert (await mirror.status()).pending == 2
    await mirror.drain()
    assert (list(backend.held), backend.sent, len(backend.deleted)) == (["kept"], [], 6)
    for stub in backend.deleted:
        held = before[stub.id]
        assert (stub.name, stub.trace_id, stub.timestamp) == (
            held.name,
            held.trace_id,
            held.timestamp,
        )


async def test_a_refusal_to_delete_an_erased_score_is_not_kept(start):
    _, backend, mirror = start("erased")

    async def refuse(score):
        raise ScoresRejected({score.id: "it says secret"})

    backend.delete = refuse
    await mirror.drain()
    assert ["secret" in entry.reason for entry in await mirror.set_aside()] == [False] * 6


async def test_a_stuck_cursor_goes_on_where_it_was(start):
    _, backend, mirror = start("stuck")
    status = await mirror.status()
    assert (status.position, status.pending, status.last_error) == (3, 1, "it is down")
    assert {(e.action, e.reason, e.attempts) for e in await mirror.set_aside()} == {
        ("send", "not 13", 1),
        ("delete", "not on this trace", 1),
    }
    await mirror.drain()
    assert (ids(backend.sent), backend.deleted) == (["r2", "r3", "r4", "r5", "waiting"], [])
    await mirror.retry()
    assert (backend.sent[-1].id, len(backend.deleted)) == ("rejected", 1)


async def test_scores_between_those_that_were_settled_ahead_are_not_missed(start, path):
    run_sql(path, """UPDATE records SET text = replace(text, '{"4": "3"}', '{"4": "12"}')""")
    _, backend, mirror = start("stuck")
    await mirror.drain()
    assert ids(backend.sent) == ["r0", "r2", "r3", "r5", "waiting"]


async def test_skips_rewinds_and_transforms_carry_over(start, path):
    run_sql(
        path,
        "UPDATE records SET text = json_set(text, '$.sends_held_until', 0)"
        " WHERE collection = 'senders'",
    )
    workspace, backend, mirror = start("moved")
    found = await mirror.verify()
    assert (found.checked, found.total) == (2, 0)
    assert [await workspace.cursor(name) for name in ("own", "rewound")] == [3, 4]
    await mirror_of(workspace, backend, "rewound").drain()
    assert ids(backend.sent) == ["r1", "r2", "r3"]
    with pytest.raises(InvalidValue, match="transform"):
        await mirror_of(workspace, backend, "private").drain()


async def test_a_backend_that_asked_for_a_pause_still_gets_it(start, path):
    run_sql(
        path,
        "UPDATE records SET text = json_set(text, '$.sends_held_until', 1e10)"
        " WHERE collection = 'senders'",
    )
    workspace, backend, _ = start("moved")
    with pytest.raises(SinkUnavailable):
        await mirror_of(workspace, backend, "rewound").drain(timeout=0.1)
    assert backend.sent == []


async def test_the_delete_of_a_withheld_edit_is_still_owed(start):
    workspace, backend, _ = start("withheld")
    await mirror_of(workspace, backend, "main", transform=only_small).drain()
    assert (backend.sent, ids(backend.deleted)) == ([], ["edited"])


async def test_an_id_that_was_removed_and_recorded_again_is_live(start):
    _, backend, mirror = start("returned")
    await mirror.retry()
    assert (values(backend.sent), backend.deleted) == ([("tool.score", 13, 1)], [])


async def test_an_erase_that_was_cut_short_leaves_no_backends_message(start, path):
    run_sql(path, "INSERT INTO records VALUES ('stuck', 'erasing', 'token', '', NULL)")
    *_, mirror = start("stuck")
    assert "not 13" not in {entry.reason for entry in await mirror.set_aside()}


def test_the_repairs_of_two_cursors_do_not_add_up(start, path):
    run_sql(
        path,
        "INSERT INTO records VALUES ('repaired', 'cursors', 'other', '0', NULL);"
        "INSERT INTO records SELECT workspace, 'raised/other', key, text, 1e11 FROM records"
        " WHERE collection = 'raised/main'",
    )
    assert next(start("repaired")[0].find_sync()).revision == 10**11


async def test_an_edit_outranks_a_repair_and_nothing_pulled_goes_back(start):
    workspace, backend, mirror = start("repaired")
    repaired = backend.held["ours"].revision
    await workspace.record([recorded("ours", 1, timestamp=MARCH)])  # after a restore it is resent
    await mirror.drain()
    [sent] = backend.sent
    assert sent.revision > repaired + 1000 > 10**9


@pytest.mark.parametrize("damage", ["'x' || text", "CAST(x'ff' AS TEXT) || text"])
async def test_a_damaged_event_is_named_and_stops_nothing_else(start, path, caplog, damage):
    run_sql(path, f"UPDATE events SET text = {damage} WHERE workspace = 'edits' AND seq = 2")
    workspace, backend, mirror = start("edits")
    assert "event 2 of the workspace 'edits' cannot be read" in caplog.text
    with closing(sqlite3.connect(path)) as connection:
        current = connection.execute("SELECT id FROM scores WHERE workspace = 'edits'").fetchall()
    assert len(current) == len(list(workspace.find_sync())) == 5
    with pytest.raises(StorageError, match="event 2 cannot be read"):
        await workspace.read()
    await workspace.erase(actor="ann")
    assert not found_in(path, "so so")
    await mirror.drain()
    assert backend.sent == []
    assert "stay.stars" in {score.name for score in backend.deleted}


@pytest.mark.parametrize(
    "text", ["xyzzy", '{"event":{"type":"scores_recorded","scores":[{"id":"xyzzy"}]}}']
)
async def test_a_damaged_event_may_be_anyones_so_any_erase_takes_it(start, path, text):
    run_sql(path, f"UPDATE events SET text = '{text}' WHERE workspace = 'edits' AND seq = 6")
    workspace, *_ = start("edits")
    await workspace.remove(actor="cat")
    await start("stuck")[0].erase(actor="cat")
    assert found_in(path, "xyzzy")
    await workspace.erase(actor="cat")
    assert not found_in(path, "xyzzy")
    assert (await workspace.read(after_seq=5))[0].event.type == "erased"


async def test_a_damaged_event_is_pruned_with_the_rest(start, path):
    run_sql(path, "UPDATE events SET text = 'xyzzy' WHERE workspace = 'edits' AND seq = 6")
    workspace, _, mirror = start("edits")
    await mirror.drain()
    await workspace.prune(before=FAR_AHEAD)
    assert await workspace.read() == []


def test_a_failed_upgrade_leaves_the_file_as_it_was(path):
    run_sql(path, "UPDATE records SET text = 'x' WHERE workspace = 'stuck' AND key = 'main'")
    with closing(sqlite3.connect(path)) as connection:
        before = list(connection.iterdump())
        with pytest.raises(StorageError, match=r"nothing was upgraded.*restore it from a backup"):
            open_workspace(path)
        assert list(connection.iterdump()) == before


def test_the_command_upgrades_once_and_creates_nothing(path, tmp_path):
    assert "from format 1001 to 2" in command("upgrade", "--workspace", path).stdout
    again = command("upgrade", "--workspace", path)
    assert (again.exit_code, again.output[:18]) == (0, "Nothing to upgrade")
    assert command("upgrade", "--workspace", tmp_path / "none.db").exit_code == 0
    assert not (tmp_path / "none.db").exists()
    run_sql(path, "PRAGMA user_version = 3")
    assert "upgrade Scorewire" in command("upgrade", "--workspace", path).output


def test_opening_says_that_it_upgrades(path, caplog):
    with caplog.at_level(logging.WARNING):
        open_workspace(path).close()
        open_workspace(path).close()
    assert [record.message[:9] for record in caplog.records] == ["upgrading"]
