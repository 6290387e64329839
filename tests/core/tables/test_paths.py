import pytest

FLAWS = "flaws: Annotated[set[Literal['late', 'rude']], Scored()]"


def test_a_path_that_does_not_fit_a_row_is_refused(import_as):
    rows = [{"session_id": "a", "said": {"ticks": ["late"]}}, {"session_id": "b", "said": "late"}]
    imported = import_as(FLAWS, rows, "--column=flaws=said.ticks")
    assert "item 2, column said.ticks: it has no part 'ticks'" in imported.err
    assert ("--jq" in imported.err, imported.scores) == (True, [])


def test_a_row_that_lacks_the_end_of_a_path_is_noted(import_as):
    rows = [{"session_id": "a", "said": {"ticks": ["late"]}}, {"session_id": "b", "said": {"x": 1}}]
    assert "nothing at said.ticks" in import_as(FLAWS, rows, "--column=flaws=said.ticks").err


@pytest.mark.parametrize("others", [[], [{"n": 1}]])
def test_an_index_that_leaves_out_other_items_is_noted(import_as, others):
    rows = [{"session_id": "a", "votes": [{"n": 5}, *others]}]
    imported = import_as("x: int", rows, "--column=x=votes.0.n")
    is_noted = "several items in votes; to read each as a row, use --jq" in imported.err
    assert (imported.values, is_noted) == ([5], bool(others))


@pytest.mark.parametrize(
    "file",
    [
        [{"session_id": "a", "by": {"gpt-4": {}, "gpt-4.1": {"n": 2}}}],
        'session_id,by\na,"{""gpt-4.1"": {""n"": 2}}"\n',
    ],
)
def test_a_path_passes_keys_with_dots_and_json_in_a_cell(import_as, file):
    imported = import_as("x: int", file, "--column=x=by.gpt-4.1.n")
    assert (imported.err, imported.values) == ("", [2])


def test_a_path_that_no_row_has_is_refused(import_as):
    rows = [{"session_id": "a", "y": 1, "by": {"n": 2}}]
    imported = import_as("x: int = 0\ny: int", rows, "--column=x=by.m")
    assert ("no column by.m" in imported.err, imported.scores) == (True, [])
