import traceback

import pytest

from scorewire import StorageError, open_workspace
from tests.support.server import free_port


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://app:hunter2@127.0.0.1:{port}/db", "refused"),
        ("postgres://app@127.0.0.1:{port}/db?password=hunter2", "refused"),
        ("postgresql://app:hunter2%zz@127.0.0.1:{port}/db", "percent-encoded"),
        ("postgresql://app:a@hunter2@127.0.0.1:{port}/db", "percent-encoded"),
        ("postgresql://127.0.0.1:{port}/hunter2@127.0.0.1/db", "percent-encoded"),
    ],
)
def test_an_unusable_url_is_explained_without_its_password(url, message):
    with pytest.raises(StorageError, match=message) as raised:
        open_workspace(url.format(port=free_port()))
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))
