"""The tables of format 2. Only the view `scores` is public.

A `position` is an event's seq times a million, plus a place within that event. A `_hash` column
is what a filter matches, so that pruning can drop the text and an erase still find the row.
"""

from scorewire.storage.dialect import Storage, Transaction

FORMAT_VERSION = 2

_TABLES = """
CREATE TABLE workspaces (
    workspace {text} PRIMARY KEY,
    head BIGINT NOT NULL,                   -- the last seq
    erasures BIGINT NOT NULL,
    pruned BIGINT NOT NULL,                 -- events
    restores BIGINT NOT NULL,
    restored_at DOUBLE PRECISION NOT NULL,
    restored_head BIGINT NOT NULL,
    lost_milliseconds BIGINT NOT NULL       -- in all restores
);

CREATE TABLE events (
    workspace {text} NOT NULL,
    seq BIGINT NOT NULL,
    time DOUBLE PRECISION NOT NULL,
    type {text} NOT NULL,
    name_hash BIGINT,                       -- of an application's own event; 0 if it is damaged
    envelope {text} NOT NULL,
    PRIMARY KEY (workspace, seq)
);

-- A person's feedback, a verdict or a recorded score, from when it is given until it is removed.
CREATE TABLE judgements (
    workspace {text} NOT NULL,
    number BIGINT NOT NULL,                 -- the position at which it was first stored
    key {bytes},                            -- digest of its identity, on its latest row only
    kind {text} NOT NULL,                   -- feedback, verdict or recorded
    state {text} NOT NULL,                  -- live, pruned, removed or erased
    seq BIGINT NOT NULL,                    -- of its last event
    has_events INTEGER NOT NULL,            -- until it is pruned or erased
    type_name {text} NOT NULL,              -- empty if format 1001 pruned it: too little is
                                            -- known of that for a filter to take it back
    actor {text},
    evaluator {text},
    version {text},
    trace_id {text},
    span_id {text},
    session_id {text},
    subject {text},
    timestamp {text},                       -- when it was first given; ISO 8601, UTC
    updated_at {text},
    source {text} NOT NULL,                 -- JSON
    dropped_keys {text} NOT NULL,           -- JSON: source keys that backends may still hold
    digest {bytes},                         -- of its current value
    revisions {text} NOT NULL,              -- JSON, by field that has a score
    generations {text} NOT NULL,            -- JSON, by field whose first id was removed
    given_at DOUBLE PRECISION,              -- of its current value, if known
    is_imported INTEGER NOT NULL,           -- its current value came from a file
    imported {text},                        -- short digests of the rows that files held, or
                                            -- NULL once remove or erase has barred imports
    actor_hash BIGINT,
    evaluator_hash BIGINT,
    version_hash BIGINT,
    session_hash BIGINT,
    source_hashes {text} NOT NULL,          -- of each key with its value, between spaces
    trace_hash BIGINT,
    PRIMARY KEY (workspace, number)
);

-- A judgement's earlier events, with whatever a filter can match and an edit can change.
CREATE TABLE versions (
    workspace {text} NOT NULL,
    judgement BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    actor_hash BIGINT,
    evaluator_hash BIGINT,
    version_hash BIGINT,
    session_hash BIGINT,
    source_hashes {text} NOT NULL,
    PRIMARY KEY (workspace, judgement, seq)
);

-- Every score id that was ever used. Rows stay for good, so that a removed id never returns.
CREATE TABLE score_states (
    workspace {text} NOT NULL,
    key {bytes} NOT NULL,                   -- digest of the id, which may be of any length
    judgement BIGINT NOT NULL,
    position BIGINT NOT NULL,               -- of its last change
    state {text} NOT NULL,                  -- live, pruned, removed or erased
    id {text},                              -- NULL if format 1001 had kept only the digest
    name {text},
    revision BIGINT NOT NULL,               -- rises by 1 at each change, and by more at a repair
    data_type {text},                       -- NULL, as the value is, once pruned or erased
    number DOUBLE PRECISION,
    text {text},
    explanation {text},
    confidence DOUBLE PRECISION,
    minimum DOUBLE PRECISION,
    maximum DOUBLE PRECISION,
    pulled_by {text},                       -- a cursor, or its destination once it is dropped
    size INTEGER NOT NULL,                  -- of its texts, to bound a page's memory
    PRIMARY KEY (key, workspace)
);

-- workspace/cursors.py explains the columns of these two.
CREATE TABLE cursors (
    workspace {text} NOT NULL,
    name {text} NOT NULL,
    seq BIGINT NOT NULL,
    sent BIGINT NOT NULL,
    confirmed BIGINT NOT NULL,
    made_at BIGINT NOT NULL,
    skipped {text} NOT NULL,
    landing {text} NOT NULL,
    late_calls {text} NOT NULL,
    owner {text},
    lease_until DOUBLE PRECISION NOT NULL,
    destination {text},
    transforms {text} NOT NULL,
    sink {text},
    can_delete INTEGER NOT NULL,
    confirms INTEGER NOT NULL,
    clock DOUBLE PRECISION NOT NULL,
    skew DOUBLE PRECISION NOT NULL,
    batch_size INTEGER,
    health {text} NOT NULL,
    delivered BIGINT NOT NULL,
    deleted BIGINT NOT NULL,
    settled BIGINT NOT NULL,
    PRIMARY KEY (workspace, name)
);

CREATE TABLE retries (
    workspace {text} NOT NULL,
    cursor {text} NOT NULL,
    key {bytes} NOT NULL,
    queue {text} NOT NULL,
    due DOUBLE PRECISION,
    since DOUBLE PRECISION NOT NULL,
    attempts INTEGER NOT NULL,
    reason {text} NOT NULL,
    is_suspect INTEGER NOT NULL,
    failed_looks INTEGER NOT NULL,
    PRIMARY KEY (key, workspace, cursor)
);

CREATE INDEX events_by_name ON events (name_hash, workspace, seq) WHERE name_hash IS NOT NULL;
CREATE UNIQUE INDEX judgements_by_key ON judgements (key, workspace) WHERE key IS NOT NULL;
CREATE INDEX judgements_by_actor ON judgements (actor_hash) WHERE actor_hash IS NOT NULL;
CREATE INDEX judgements_by_trace ON judgements (trace_hash) WHERE trace_hash IS NOT NULL;
CREATE INDEX judgements_by_session ON judgements (session_hash) WHERE session_hash IS NOT NULL;
CREATE INDEX judgements_by_evaluator ON judgements (evaluator_hash, workspace)
    WHERE evaluator_hash IS NOT NULL;
CREATE INDEX judgements_by_version ON judgements (version_hash, workspace)
    WHERE version_hash IS NOT NULL;
-- On SQLite this one would slow every commit, to spare a scan that is quick there.
{on_server}CREATE INDEX judgements_by_time ON judgements (workspace, timestamp);
CREATE INDEX scores_by_judgement ON score_states (judgement, workspace);
CREATE INDEX scores_by_position ON score_states (workspace, position);
CREATE INDEX scores_by_name ON score_states ({name_start}, workspace);
CREATE INDEX retries_by_due ON retries (workspace, cursor, queue, due);
"""

# `{shown}` makes a user's text readable, and `{time}` and `{json}` give a column its proper type.
_VIEW = {
    "s.workspace": "{{}}",
    "s.id": "{shown}",
    "s.name": "{shown}",
    "s.data_type": "{{}}",
    "s.number": "{{}}",
    "s.text": "{shown}",
    "s.explanation": "{shown}",
    "s.minimum": "{{}}",
    "s.maximum": "{{}}",
    "j.actor": "{shown}",
    "j.evaluator": "{shown}",
    "j.version": "{shown}",
    "s.confidence": "{{}}",
    "j.trace_id": "{shown}",
    "j.span_id": "{shown}",
    "j.session_id": "{shown}",
    "j.subject": "{shown}",
    "j.timestamp": "{time}",
    "j.updated_at": "{time}",
    "j.source": "{json}",
}
VIEW_COLUMNS = tuple(column[2:] for column in _VIEW)


def create_tables(storage: Storage, transaction: Transaction) -> None:
    without_comments = "\n".join(line.partition("--")[0].rstrip() for line in _TABLES.splitlines())
    for statement in without_comments.format_map(storage.words).split(";")[:-1]:
        transaction.execute(statement.strip())
    columns = ", ".join(
        f"{form.format_map(storage.words).format(column)} AS {column[2:]}"
        for column, form in _VIEW.items()
    )
    transaction.execute(
        f"CREATE VIEW scores AS SELECT {columns} FROM score_states AS s JOIN judgements AS j"
        " ON j.workspace = s.workspace AND j.number = s.judgement WHERE s.state = 'live'"
    )
