"""The database goes back in time under a client that stays open."""

import pytest

from tests.support.postgres import dump, restore
from tests.support.samples import give_reviews

pytestmark = pytest.mark.service


async def test_a_dump_is_restored_under_an_open_workspace(workspace, database):
    await give_reviews(workspace, 2)
    backup = dump(database)
    await give_reviews(workspace, 3, start=2)
    restore(database, backup)
    assert await workspace.head_seq() == 2
    await give_reviews(workspace, 1, start=4)
    assert await workspace.head_seq() == 3
