-- The one function that writes entries. Its caller holds the lock of every subledger in `legs`.
CREATE SEQUENCE IF NOT EXISTS ledger_posting_number;

DROP TYPE IF EXISTS ledger_leg CASCADE;
CREATE TYPE ledger_leg AS (
    posting   bigint,  -- From ledger_posting_number.
    subledger bigint,
    cause     uuid,
    kind      text,
    account   text,
    party     text,
    currency  text,
    amount    bigint,
    guarded   boolean
);

CREATE FUNCTION ledger_post(legs ledger_leg[], now timestamptz) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    owners bigint[];
BEGIN
    -- A closed month takes no more entries. This read also holds the table lock that a close waits for.
    SELECT greatest(now, (SELECT max(ends_at) FROM ledger_period)), ARRAY(SELECT subledger FROM unnest(legs) WHERE guarded)
    INTO now, owners;

    -- The table's check refuses a debit that the balance does not cover, and with it the whole call.
    IF owners <> '{}' THEN
        WITH change AS (
            SELECT subledger, account, currency, sum(amount) AS amount FROM unnest(legs) WHERE guarded GROUP BY 1, 2, 3
        ), applied AS (
            UPDATE ledger_balance AS stored SET balance = balance + change.amount FROM change
            WHERE (stored.subledger, stored.account, stored.currency) = (change.subledger, change.account, change.currency)
              AND (stored.subledger = ANY (owners) OR owners IS NULL)  -- Names the shards. The OR keeps it off the index.
            RETURNING change.*
        )
        INSERT INTO ledger_balance (subledger, account, currency, balance) TABLE change EXCEPT TABLE applied;
    END IF;

    INSERT INTO ledger_entry (posting, subledger, cause, kind, account, party, currency, amount, posted_at)
    SELECT posting, subledger, cause, kind, account, party, currency, amount, now FROM unnest(legs);

    INSERT INTO ledger_unrolled (subledger, kind, account, party, currency, amount, starts_at)
    SELECT min(subledger), kind, account, party, currency, sum(amount), date_trunc('hour', now, 'UTC')
    FROM unnest(legs) GROUP BY kind, account, party, currency;
END
$$;

-- Each statement must balance, so no posting can be written in halves or added to unevenly.
-- It is not one of pgtrigger's, whose test of whether to skip costs more than the check itself.
CREATE OR REPLACE FUNCTION ledger_zero_sum() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM added GROUP BY subledger, posting, currency HAVING sum(amount) <> 0;
    IF FOUND THEN
        RAISE check_violation USING MESSAGE = 'A posting must sum to zero in each currency';
    END IF;
    RETURN NULL;
END
$$;

CREATE OR REPLACE TRIGGER zero_sum AFTER INSERT ON ledger_entry REFERENCING NEW TABLE AS added
FOR EACH STATEMENT EXECUTE FUNCTION ledger_zero_sum();
