-- Locks a subledger until the end of the transaction, and says whether it did. Given a name, it opens a new one.
-- Without `wait`, it gives up at once on a lock that another transaction holds.
DROP FUNCTION IF EXISTS core_lock(bigint, text);
CREATE OR REPLACE FUNCTION core_lock(subledger bigint, owner text, wait boolean DEFAULT true) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    known_owner text;
    flag integer := subledger % 1024;
BEGIN
    SELECT name INTO known_owner FROM core_subledger WHERE id = subledger FOR UPDATE SKIP LOCKED;
    IF NOT FOUND AND owner IS NOT NULL THEN
        -- An insert waits for an uncommitted one of the same row, and cannot skip it. So a caller that may hold its
        -- locks for long raises a flag first, and a caller that must not wait looks for it.
        IF wait THEN
            PERFORM pg_advisory_xact_lock_shared(0, flag);
        ELSIF (CASE WHEN pg_try_advisory_lock(0, flag) THEN NOT pg_advisory_unlock(0, flag) ELSE true END) THEN
            RETURN false;
        END IF;
        INSERT INTO core_subledger (id, name) VALUES (subledger, owner) ON CONFLICT DO NOTHING
        RETURNING name INTO known_owner;
    END IF;
    IF known_owner IS NULL AND wait THEN
        SELECT name INTO STRICT known_owner FROM core_subledger WHERE id = subledger FOR UPDATE;
    END IF;
    -- The number is a hash of the name. Should two names ever share one, they must not share money.
    IF known_owner <> owner THEN
        RAISE EXCEPTION 'Subledger % is taken by another owner', subledger;
    END IF;
    RETURN known_owner IS NOT NULL;
END
$$;
