"""A bare log in the table `events`, for tests that must stop in the middle of a transaction."""


def head(transaction, workspace_id="w"):
    sql = "SELECT coalesce(max(seq), 0) FROM events WHERE workspace = ?"
    return transaction.query(sql, workspace_id)[0][0]


def add(transaction, seqs, workspace_id="w", text="text"):
    rows = [(workspace_id, seq, 0.0, "test", None, text) for seq in seqs]
    transaction.insert("INSERT INTO events VALUES {rows}", rows)


def append(storage, workspace_id="w", text="text", before_commit=lambda: None):
    with storage.transaction(workspace_id) as transaction:
        add(transaction, [seq := head(transaction, workspace_id) + 1], workspace_id, text)
        before_commit()
    return seq


def heads(storage, *workspace_ids):
    with storage.transaction() as transaction:
        return [head(transaction, each) for each in workspace_ids]
