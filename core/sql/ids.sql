-- A record's ID begins with its subledger's number.
CREATE OR REPLACE FUNCTION core_subledger_of(id uuid) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT ('x' || left(encode(uuid_send(id), 'hex'), 16))::bit(64)::bigint
$$;
