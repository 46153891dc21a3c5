-- Version 1. `record` is the truth about a job; the columns beside it are there to be searched.
CREATE TABLE si_agent_jobs (
    id          text COLLATE "C" PRIMARY KEY,
    sequence    bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    kind        text NOT NULL,
    target      text NOT NULL,
    state       text NOT NULL DEFAULT 'queued',
    device      text NOT NULL,
    claim       text NOT NULL DEFAULT '',
    lease_until timestamptz,
    ended_at    timestamptz,
    results     text NOT NULL DEFAULT '',
    record      text NOT NULL
);
CREATE INDEX ON si_agent_jobs (target, kind, sequence) WHERE state = 'queued';
CREATE INDEX ON si_agent_jobs (claim) WHERE state = 'running';
CREATE INDEX ON si_agent_jobs (ended_at) WHERE ended_at IS NOT NULL;

-- Inputs and results in pieces, so that neither is ever whole in memory. `blob` is 'input', or an upload's own name.
CREATE TABLE si_agent_parts (
    job  text COLLATE "C" REFERENCES si_agent_jobs ON DELETE CASCADE,
    blob text,
    part integer,
    data bytea NOT NULL,
    PRIMARY KEY (job, blob, part)
);
ALTER TABLE si_agent_parts ALTER data SET STORAGE EXTERNAL;

CREATE TABLE si_agent_documents (
    shelf    text,
    key      text,
    document text NOT NULL,
    PRIMARY KEY (shelf, key)
);

INSERT INTO si_agent_version VALUES (1);
