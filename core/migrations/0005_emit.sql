-- The one function that writes events, in the order given.
CREATE OR REPLACE FUNCTION core_emit(events jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO core_event (subledger, type, merchant, created_at, data)
    SELECT subledger, type, coalesce(merchant, ''), created_at, data
    FROM jsonb_to_recordset(events) AS given (subledger bigint, type text, merchant text, created_at timestamptz, data jsonb);
END
$$;
