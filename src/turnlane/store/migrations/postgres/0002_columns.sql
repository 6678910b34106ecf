-- Format 1 never checks the format after it has started, but each of its transactions reads
-- `definitions`. So that is locked first, which waits for those in flight, and is then replaced by
-- a view that refuses all later ones, and says why.
LOCK definitions, conversations, lanes, entries, turns, steps, subjects;
ALTER TABLE definitions RENAME TO policies;
ALTER INDEX definitions_pkey RENAME TO policies_pkey;
CREATE FUNCTION refuse_format_1() RETURNS SETOF policies LANGUAGE plpgsql AS $$ BEGIN
    RAISE 'A later turnlane has migrated this store to a newer format. Upgrade this process'; END $$;
CREATE VIEW definitions AS SELECT * FROM refuse_format_1();

-- A conversation whose row cannot be read keeps the flags for idle, waiting and hold, so that the
-- next worker reports it.
DROP INDEX conversations_by_update, lanes_active, subjects_of_conversation;
ALTER TABLE conversations
    DROP COLUMN idle,
    ADD COLUMN flags bigint NOT NULL DEFAULT 552,
    ADD COLUMN ready float8,
    ADD COLUMN served float8 NOT NULL DEFAULT 0,
    ADD COLUMN next_lane text COLLATE "C",
    ADD COLUMN agent text COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE lanes
    DROP COLUMN state, DROP COLUMN feedback, ADD COLUMN active bigint NOT NULL DEFAULT 1,
    ADD COLUMN deadline float8;
ALTER TABLE steps ADD COLUMN position bigint NOT NULL DEFAULT 0;

CREATE TABLE payloads (
    conversation text COLLATE "C" NOT NULL,
    turn bigint NOT NULL,
    key text COLLATE "C" NOT NULL,
    part text COLLATE "C" NOT NULL,
    doc bytea NOT NULL,
    PRIMARY KEY (conversation, turn, key, part)
);

CREATE TABLE questions (
    conversation text COLLATE "C" NOT NULL,
    turn bigint NOT NULL,
    key text COLLATE "C" NOT NULL,
    position bigint NOT NULL,
    doc bytea NOT NULL,
    PRIMARY KEY (conversation, turn, key)
);

CREATE TABLE timers (
    conversation text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    due float8,
    doc bytea NOT NULL,
    PRIMARY KEY (conversation, name)
);

CREATE TABLE jobs (
    conversation text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    open bigint NOT NULL,
    doc bytea NOT NULL,
    PRIMARY KEY (conversation, id)
);

CREATE TABLE troubles (
    conversation text COLLATE "C" PRIMARY KEY,
    due float8 NOT NULL,
    owes bigint NOT NULL,
    closed float8,
    doc bytea NOT NULL
);
