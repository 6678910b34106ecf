-- The tables of the SQLite store, column for column. `doc` is bytea because text and jsonb refuse
-- NUL. Keys sort by code point, as they do in Python and SQLite, whatever the database's locale.

CREATE TABLE conversations (
    id text COLLATE "C" PRIMARY KEY,
    updated float8 NOT NULL,
    idle bigint NOT NULL,
    closed float8,
    doc bytea NOT NULL
);
CREATE INDEX conversations_by_update ON conversations (updated, id);
CREATE INDEX conversations_closed ON conversations (closed) WHERE closed IS NOT NULL;

CREATE TABLE lanes (
    conversation text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    state text COLLATE "C" NOT NULL,
    due float8,
    worker text COLLATE "C",
    suspect bigint NOT NULL,
    feedback bigint NOT NULL,
    doc bytea NOT NULL,
    PRIMARY KEY (conversation, name)
);
CREATE INDEX lanes_active ON lanes (state, due, suspect) WHERE state <> 'idle' OR feedback > 0;

CREATE TABLE entries (
    conversation text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    lane text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,
    body bigint NOT NULL,
    line text COLLATE "C",
    rank bigint NOT NULL,
    closed float8,
    doc bytea NOT NULL,
    PRIMARY KEY (conversation, id)
);
CREATE INDEX entries_unread ON entries (conversation, lane, line, rank) WHERE line IS NOT NULL;
CREATE INDEX entries_closed ON entries (closed) WHERE closed IS NOT NULL;

CREATE TABLE bodies (
    id bigint PRIMARY KEY,
    doc bytea NOT NULL
);

CREATE TABLE blobs (
    body bigint NOT NULL,
    number bigint NOT NULL,
    doc bytea NOT NULL,
    PRIMARY KEY (body, number)
);

CREATE TABLE items (
    conversation text COLLATE "C" NOT NULL,
    position bigint NOT NULL,
    body bigint NOT NULL,
    doc bytea NOT NULL,
    PRIMARY KEY (conversation, position)
);

CREATE TABLE turns (
    conversation text COLLATE "C" NOT NULL,
    number bigint NOT NULL,
    state text COLLATE "C" NOT NULL,
    doc bytea NOT NULL,
    PRIMARY KEY (conversation, number)
);

CREATE TABLE chunks (
    conversation text COLLATE "C" NOT NULL,
    turn bigint NOT NULL,
    attempt bigint NOT NULL,
    start bigint NOT NULL,
    doc bytea NOT NULL,
    PRIMARY KEY (conversation, turn, attempt, start)
);

CREATE TABLE steps (
    conversation text COLLATE "C" NOT NULL,
    turn bigint NOT NULL,
    key text COLLATE "C" NOT NULL,
    closed float8,
    doc bytea NOT NULL,
    PRIMARY KEY (conversation, turn, key)
);
CREATE INDEX steps_closed ON steps (closed, conversation, turn, key) WHERE closed IS NOT NULL;

CREATE TABLE destinations (
    conversation text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    door text COLLATE "C" NOT NULL,
    due float8,
    worker text COLLATE "C",
    doc bytea NOT NULL,
    PRIMARY KEY (conversation, key)
);
CREATE INDEX destinations_due ON destinations (door, due) WHERE due IS NOT NULL;

CREATE TABLE outbox (
    conversation text COLLATE "C" NOT NULL,
    destination text COLLATE "C" NOT NULL,
    number bigint NOT NULL,
    created float8 NOT NULL,
    closed float8,
    doc bytea NOT NULL,
    PRIMARY KEY (conversation, destination, number)
);
CREATE INDEX outbox_closed ON outbox (closed);

CREATE TABLE updates (
    conversation text COLLATE "C" NOT NULL,
    seq bigint NOT NULL,
    closed float8 NOT NULL,
    doc bytea NOT NULL,
    PRIMARY KEY (conversation, seq)
);
CREATE INDEX updates_closed ON updates (closed);

CREATE TABLE subjects (
    scope text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    conversation text COLLATE "C" NOT NULL,
    closed float8,
    doc bytea NOT NULL,
    PRIMARY KEY (scope, key)
);
CREATE INDEX subjects_of_conversation ON subjects (conversation, key);
CREATE INDEX subjects_closed ON subjects (closed) WHERE closed IS NOT NULL;

CREATE TABLE receipts (
    scope text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    closed float8 NOT NULL,
    doc bytea NOT NULL,
    PRIMARY KEY (scope, key)
);
CREATE INDEX receipts_closed ON receipts (closed);

CREATE TABLE offers (
    door text COLLATE "C" NOT NULL,
    conversation text COLLATE "C" NOT NULL,
    entry text COLLATE "C" NOT NULL,
    doc bytea NOT NULL,
    PRIMARY KEY (door, conversation, entry)
);

CREATE TABLE sources (
    name text COLLATE "C" PRIMARY KEY,
    doc bytea NOT NULL
);

CREATE TABLE channels (
    scope text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    doc bytea NOT NULL,
    PRIMARY KEY (scope, key)
);

CREATE TABLE notes (
    door text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    doc bytea NOT NULL,
    PRIMARY KEY (door, key)
);

CREATE TABLE definitions (
    name text COLLATE "C" PRIMARY KEY,
    doc bytea NOT NULL
);

CREATE TABLE workers (
    id text COLLATE "C" PRIMARY KEY,
    expires float8 NOT NULL,
    doc bytea NOT NULL
);

CREATE TABLE doors (
    name text COLLATE "C" PRIMARY KEY,
    doc bytea NOT NULL
);

-- These rows change at every turn. Vacuum them early, or a store with many idle conversations
-- would scan dead rows to find what is due.
ALTER TABLE lanes SET (autovacuum_vacuum_scale_factor = 0.01);
ALTER TABLE destinations SET (autovacuum_vacuum_scale_factor = 0.01);
