-- From version 2 to version 3. Records gain optional fields, and the tables stay as they are. The new
-- number keeps a hub of 0.2.0 from starting, which would drop those fields.
--
-- A crawl that is not known to have reached its end now has the gap `stopped`, and so is in trouble.
UPDATE si_agent_jobs SET trouble = true WHERE kind = 'crawl' AND (state = 'canceled' OR was_late);
UPDATE si_agent_version SET version = 3;
