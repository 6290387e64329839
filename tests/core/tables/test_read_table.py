import pytest

from scorewire import ScorewireError
from scorewire.cli import read_table


@pytest.mark.parametrize(
    "content",
    [
        'session_id,key,reply\nc1,7,"Hi, Ann"\nc2,,\n',
        "\ufeffReplies; March\r\nSession ID;Key;reply\r\nc1;7;Hi, Ann\r\nc2\r\n",
        '[{"sessionId": "c1", "key": 7, "reply": "Hi, Ann"},'
        ' {"session_id": "c2", "key": null, "reply": ""}]',
    ],
)
def test_rows_are_text_by_header(tmp_path, content):
    (tmp_path / "items").write_text(content)
    assert list(read_table(tmp_path / "items")) == [
        {"session_id": "c1", "key": "7", "reply": "Hi, Ann"},
        {"session_id": "c2", "key": "", "reply": ""},
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [("key,reply\n1,Hi, Ann\n", "line 2: it has 3 cells"), ("key,Key\n1,2\n", "one name")],
)
def test_a_bad_row_is_refused_with_the_files_name(tmp_path, content, cause):
    (tmp_path / "items").write_text(content)
    with pytest.raises(ScorewireError, match=f"items: .*{cause}"):
        list(read_table(tmp_path / "items"))
