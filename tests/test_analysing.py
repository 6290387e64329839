"""The SQL on the page about analysing, through the databases' own clients."""

import re
import subprocess

import pytest

from tests.support.databases import is_postgres
from tests.support.processes import ROOT
from tests.test_docs import run_examples

PAGE = (ROOT / "docs/analysing.md").read_text()


@pytest.mark.service
def test_sqlite3_and_psql_give_the_daily_mean_by_prompt(database, tmp_path):
    run_examples(PAGE.replace('"scorewire.db"', repr(database)), tmp_path)
    [query] = re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)
    client = ["sqlite3", "-readonly", database]
    if is_postgres(database):
        client = ["psql", "-XAtq", database, "-c", "SET search_path = scorewire", "-f", "-"]
    output = subprocess.check_output(client, input=query, text=True)
    rows = [line.split("|") for line in output.splitlines()]
    assert [(day, prompt, float(mean)) for day, prompt, mean in rows] == [
        ("2026-03-01", "v1", 2.5),
        ("2026-03-01", "v2", 4),
        ("2026-03-02", "v2", 5),
    ]
