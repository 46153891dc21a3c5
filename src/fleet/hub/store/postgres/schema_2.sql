-- From version 1 to version 2. A new database is made as version 1 and then migrated, so that there
-- is only one way to arrive here.
--
-- A hub of the first release that is still running fails on the renamed and the new columns. That is
-- meant: it would drop the new fields of a record, and give jobs to devices that cannot run them.
ALTER TABLE si_agent_jobs RENAME lease_until TO heard_at;
ALTER TABLE si_agent_jobs
    ADD revision  bigint NOT NULL DEFAULT 0,
    ADD line      text COLLATE "C" NOT NULL DEFAULT '',
    ADD name      text NOT NULL DEFAULT '',
    ADD job_group text NOT NULL DEFAULT '',
    ADD trouble   boolean NOT NULL DEFAULT false,
    ADD was_late  boolean NOT NULL DEFAULT false,
    -- In milliseconds since 1970, for as long as the job can expire.
    ADD deadline  bigint,
    -- How far a running job is, as JSON.
    ADD snapshot  text NOT NULL DEFAULT '';
ALTER TABLE si_agent_jobs ALTER line DROP DEFAULT;
UPDATE si_agent_jobs SET line = kind, heard_at = now() WHERE state IN ('queued', 'running');
UPDATE si_agent_jobs SET trouble = true WHERE state = 'failed' OR record ~ '"itemErrors":[1-9]';

DROP INDEX si_agent_jobs_target_kind_sequence_idx;
CREATE INDEX si_agent_jobs_lines ON si_agent_jobs (target, line, sequence) WHERE state = 'queued';
CREATE INDEX si_agent_jobs_deadlines ON si_agent_jobs (deadline) WHERE deadline IS NOT NULL;
CREATE INDEX si_agent_jobs_states ON si_agent_jobs (state, sequence) INCLUDE (kind, was_late);
CREATE INDEX si_agent_jobs_kinds ON si_agent_jobs (kind, sequence);
CREATE INDEX si_agent_jobs_devices ON si_agent_jobs (device, sequence) WHERE device <> '';
CREATE INDEX si_agent_jobs_names ON si_agent_jobs (name, sequence) WHERE name <> '';
CREATE INDEX si_agent_jobs_groups ON si_agent_jobs (job_group, sequence) WHERE job_group <> '';
CREATE INDEX si_agent_jobs_troubles ON si_agent_jobs (sequence) WHERE trouble;

CREATE TABLE si_agent_audit (
    sequence bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    entry    text NOT NULL
);

UPDATE si_agent_version SET version = 2;
