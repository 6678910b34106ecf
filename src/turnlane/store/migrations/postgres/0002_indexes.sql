CREATE INDEX conversations_listed ON conversations (flags, updated, id);
CREATE INDEX conversations_ready ON conversations (agent, ready, served) WHERE ready IS NOT NULL;

CREATE INDEX lanes_active ON lanes (conversation, name) WHERE active = 1;
CREATE INDEX lanes_due ON lanes (conversation, due) WHERE active = 1 AND suspect = 0;
CREATE INDEX lanes_live ON lanes (conversation, name, worker) WHERE worker IS NOT NULL;
CREATE INDEX lanes_suspect ON lanes (due) WHERE suspect = 1;
CREATE INDEX lanes_deadline ON lanes (deadline) WHERE deadline IS NOT NULL;

CREATE INDEX questions_in_order ON questions (conversation, turn, position);
CREATE INDEX timers_due ON timers (due) WHERE due IS NOT NULL;
CREATE INDEX jobs_open ON jobs (conversation, id) WHERE open = 1;

CREATE INDEX turns_not_completed ON turns (conversation, state, number) WHERE state <> 'completed';
CREATE INDEX troubles_closed ON troubles (closed, conversation);
CREATE INDEX subjects_of_conversation ON subjects (conversation, key, scope);

-- `ready` changes at every turn, as a lane's `due` does.
ALTER TABLE conversations SET (autovacuum_vacuum_scale_factor = 0.01);
