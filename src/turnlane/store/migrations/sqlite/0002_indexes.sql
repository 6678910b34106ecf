CREATE INDEX conversations_listed ON conversations (flags, updated, id);
CREATE INDEX conversations_ready ON conversations (ready, served) WHERE ready IS NOT NULL;
CREATE INDEX conversations_closed ON conversations (closed) WHERE closed IS NOT NULL;

CREATE INDEX lanes_active ON lanes (conversation, name) WHERE active = 1;
CREATE INDEX lanes_due ON lanes (conversation, due) WHERE active = 1 AND suspect = 0;
CREATE INDEX lanes_live ON lanes (conversation, name, worker) WHERE worker IS NOT NULL;
CREATE INDEX lanes_suspect ON lanes (due) WHERE suspect = 1;

CREATE INDEX turns_not_completed ON turns (conversation, state, number) WHERE state <> 'completed';
CREATE INDEX troubles_closed ON troubles (closed, conversation);
