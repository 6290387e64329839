import pickle

import pytest

import scorewire
from tests.support.processes import run_python


def test_importing_the_core_builds_no_model():
    assert (
        run_python("import sys, scorewire; print('pydantic.plugin._loader' in sys.modules)")
        == "False"
    )


def test_importing_the_core_looks_for_no_plugin_and_starts_no_thread():
    loaded = run_python(
        "import sys, threading, scorewire\n"
        "unwanted = ('click', 'rich', 'importlib_metadata', 'scorewire_', 'httpx')\n"
        "print([m for m in sys.modules if m.startswith(unwanted)], threading.active_count())"
    )
    assert loaded == "[] 1"


@pytest.mark.parametrize(
    "error",
    [
        scorewire.ScoresRejected({"a": "no"}),
        scorewire.TargetsMissing({"a": "not yet"}),
        scorewire.SinkUnavailable("down", retry_after=3),
        scorewire.ConfigsRefused({"a": "no"}, ["b"]),
    ],
)
def test_errors_are_ours_and_cross_process_boundaries(error):
    twin = pickle.loads(pickle.dumps(error))
    assert isinstance(twin, scorewire.ScorewireError)
    assert (type(twin), str(twin), vars(twin)) == (type(error), str(error), vars(error))


def test_a_rejection_of_many_scores_has_a_short_message():
    message = str(scorewire.ScoresRejected({f"s{n}": "bad" for n in range(1000)}))
    assert message == "scores rejected: s0: bad; s1: bad; s2: bad; and 997 more"
