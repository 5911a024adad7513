-- Locks a subledger until the end of the transaction, and returns its name. Given a name, it opens a new one.
CREATE OR REPLACE FUNCTION core_lock(subledger bigint, owner text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    known_owner text;
BEGIN
    SELECT name INTO known_owner FROM core_subledger WHERE id = subledger FOR UPDATE;
    IF NOT FOUND THEN
        INSERT INTO core_subledger (id, name) VALUES (subledger, owner) ON CONFLICT DO NOTHING;
        SELECT name INTO known_owner FROM core_subledger WHERE id = subledger FOR UPDATE;
    END IF;
    -- The number is a hash of the name. Should two names ever share one, they must not share money.
    IF known_owner <> owner THEN
        RAISE EXCEPTION 'Subledger % is taken by another owner', subledger;
    END IF;
    RETURN known_owner;
END
$$;
