-- Two tables are made afresh, since a SQLite before 3.35 cannot drop a column. A conversation whose
-- row cannot be read keeps the flags for idle, waiting and hold, so that
-- the next worker reports it.

CREATE TABLE new_conversations (
    id TEXT PRIMARY KEY, updated REAL NOT NULL, flags INTEGER NOT NULL, closed REAL, ready REAL,
    served REAL NOT NULL, next_lane TEXT, agent TEXT NOT NULL, doc BLOB NOT NULL
) WITHOUT ROWID;
INSERT INTO new_conversations
SELECT id, updated, 552, closed, NULL, 0, NULL, '', doc FROM conversations;
DROP TABLE conversations;
ALTER TABLE new_conversations RENAME TO conversations;

CREATE TABLE new_lanes (
    conversation TEXT NOT NULL, name TEXT NOT NULL, due REAL, worker TEXT,
    suspect INTEGER NOT NULL, active INTEGER NOT NULL, deadline REAL, doc BLOB NOT NULL,
    PRIMARY KEY (conversation, name)
) WITHOUT ROWID;
INSERT INTO new_lanes
SELECT conversation, name, due, worker, suspect, name <> 'main', NULL, doc FROM lanes;
DROP TABLE lanes;
ALTER TABLE new_lanes RENAME TO lanes;

ALTER TABLE definitions RENAME TO policies;
ALTER TABLE steps ADD COLUMN position INTEGER NOT NULL DEFAULT 0;

CREATE TABLE payloads (
    conversation TEXT NOT NULL, turn INTEGER NOT NULL, key TEXT NOT NULL, part TEXT NOT NULL,
    doc BLOB NOT NULL,
    PRIMARY KEY (conversation, turn, key, part)
);

CREATE TABLE questions (
    conversation TEXT NOT NULL, turn INTEGER NOT NULL, key TEXT NOT NULL,
    position INTEGER NOT NULL, doc BLOB NOT NULL,
    PRIMARY KEY (conversation, turn, key)
);

CREATE TABLE timers (
    conversation TEXT NOT NULL, name TEXT NOT NULL, due REAL, doc BLOB NOT NULL,
    PRIMARY KEY (conversation, name)
);

CREATE TABLE jobs (
    conversation TEXT NOT NULL, id TEXT NOT NULL, open INTEGER NOT NULL, doc BLOB NOT NULL,
    PRIMARY KEY (conversation, id)
);

CREATE TABLE troubles (
    conversation TEXT PRIMARY KEY, due REAL NOT NULL, owes INTEGER NOT NULL, closed REAL,
    doc BLOB NOT NULL
) WITHOUT ROWID;
