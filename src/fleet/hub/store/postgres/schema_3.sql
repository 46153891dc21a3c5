-- From version 2 to version 3. Records gain optional fields, and the tables stay as they are. The new
-- number keeps a hub of 0.2.0 from starting, which would drop those fields.
UPDATE si_agent_version SET version = 3;
