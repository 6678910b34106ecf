-- Each row's `doc` is its whole record (turnlane.core.records), as JSON; a blob's is MessagePack.
-- The other columns repeat the fields that a query needs. Tables that are mostly rewritten are
-- clustered by their key. Those that grow with every turn are not: their new rows land together at
-- the end, so a commit writes a few pages and not one for each conversation.

CREATE TABLE conversations (
    id TEXT PRIMARY KEY, updated REAL NOT NULL, idle INTEGER NOT NULL, closed REAL,
    doc BLOB NOT NULL
) WITHOUT ROWID;
CREATE INDEX conversations_by_update ON conversations (updated, id);
CREATE INDEX conversations_closed ON conversations (closed) WHERE closed IS NOT NULL;

CREATE TABLE lanes (
    conversation TEXT NOT NULL, name TEXT NOT NULL, state TEXT NOT NULL, due REAL, worker TEXT,
    suspect INTEGER NOT NULL, feedback INTEGER NOT NULL, doc BLOB NOT NULL,
    PRIMARY KEY (conversation, name)
) WITHOUT ROWID;
CREATE INDEX lanes_active ON lanes (state, due, suspect) WHERE state <> 'idle' OR feedback > 0;

CREATE TABLE entries (
    conversation TEXT NOT NULL, id TEXT NOT NULL, lane TEXT NOT NULL, kind TEXT NOT NULL,
    body INTEGER NOT NULL, line TEXT, rank INTEGER NOT NULL, closed REAL, doc BLOB NOT NULL,
    PRIMARY KEY (conversation, id)
);
CREATE INDEX entries_unread ON entries (conversation, lane, line, rank) WHERE line IS NOT NULL;
CREATE INDEX entries_closed ON entries (closed) WHERE closed IS NOT NULL;

-- A body's id grows with time, so a new one lands at the end of the table.
CREATE TABLE bodies (id INTEGER PRIMARY KEY, doc BLOB NOT NULL);

CREATE TABLE blobs (
    body INTEGER NOT NULL, number INTEGER NOT NULL, doc BLOB NOT NULL,
    PRIMARY KEY (body, number)
);

CREATE TABLE items (
    conversation TEXT NOT NULL, position INTEGER NOT NULL, body INTEGER NOT NULL,
    doc BLOB NOT NULL,
    PRIMARY KEY (conversation, position)
);

CREATE TABLE turns (
    conversation TEXT NOT NULL, number INTEGER NOT NULL, state TEXT NOT NULL, doc BLOB NOT NULL,
    PRIMARY KEY (conversation, number)
);

CREATE TABLE chunks (
    conversation TEXT NOT NULL, turn INTEGER NOT NULL, attempt INTEGER NOT NULL,
    start INTEGER NOT NULL, doc BLOB NOT NULL,
    PRIMARY KEY (conversation, turn, attempt, start)
);

CREATE TABLE steps (
    conversation TEXT NOT NULL, turn INTEGER NOT NULL, key TEXT NOT NULL, closed REAL,
    doc BLOB NOT NULL,
    PRIMARY KEY (conversation, turn, key)
);
CREATE INDEX steps_closed ON steps (closed, conversation, turn, key) WHERE closed IS NOT NULL;

CREATE TABLE destinations (
    conversation TEXT NOT NULL, key TEXT NOT NULL, door TEXT NOT NULL, due REAL, worker TEXT,
    doc BLOB NOT NULL,
    PRIMARY KEY (conversation, key)
) WITHOUT ROWID;
CREATE INDEX destinations_due ON destinations (door, due) WHERE due IS NOT NULL;

CREATE TABLE outbox (
    conversation TEXT NOT NULL, destination TEXT NOT NULL, number INTEGER NOT NULL,
    created REAL NOT NULL, closed REAL, doc BLOB NOT NULL,
    PRIMARY KEY (conversation, destination, number)
);
CREATE INDEX outbox_closed ON outbox (closed);

CREATE TABLE updates (
    conversation TEXT NOT NULL, seq INTEGER NOT NULL, closed REAL NOT NULL, doc BLOB NOT NULL,
    PRIMARY KEY (conversation, seq)
);
CREATE INDEX updates_closed ON updates (closed);

CREATE TABLE subjects (
    scope TEXT NOT NULL, key TEXT NOT NULL, conversation TEXT NOT NULL, closed REAL,
    doc BLOB NOT NULL,
    PRIMARY KEY (scope, key)
) WITHOUT ROWID;
CREATE INDEX subjects_of_conversation ON subjects (conversation, key);
CREATE INDEX subjects_closed ON subjects (closed) WHERE closed IS NOT NULL;

CREATE TABLE receipts (
    scope TEXT NOT NULL, key TEXT NOT NULL, closed REAL NOT NULL, doc BLOB NOT NULL,
    PRIMARY KEY (scope, key)
) WITHOUT ROWID;
CREATE INDEX receipts_closed ON receipts (closed);

CREATE TABLE offers (
    door TEXT NOT NULL, conversation TEXT NOT NULL, entry TEXT NOT NULL, doc BLOB NOT NULL,
    PRIMARY KEY (door, conversation, entry)
) WITHOUT ROWID;

CREATE TABLE sources (name TEXT PRIMARY KEY, doc BLOB NOT NULL);

CREATE TABLE channels (
    scope TEXT NOT NULL, key TEXT NOT NULL, doc BLOB NOT NULL, PRIMARY KEY (scope, key)
);

CREATE TABLE notes (
    door TEXT NOT NULL, key TEXT NOT NULL, doc BLOB NOT NULL, PRIMARY KEY (door, key)
);

CREATE TABLE definitions (name TEXT PRIMARY KEY, doc BLOB NOT NULL);

CREATE TABLE workers (id TEXT PRIMARY KEY, expires REAL NOT NULL, doc BLOB NOT NULL);

CREATE TABLE doors (name TEXT PRIMARY KEY, doc BLOB NOT NULL);
