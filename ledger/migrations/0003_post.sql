-- The one function that writes entries, in the order of `legs`. Its caller holds the lock of every subledger there.
-- A leg is (posting, subledger, cause, kind, account, party, currency, amount, guarded). `migrations/0002_post.sql`
-- made that type, the sequence `ledger_posting_number`, and the trigger that makes each posting sum to zero.
CREATE OR REPLACE FUNCTION ledger_post(legs ledger_leg[], now timestamptz) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    owners bigint[];
    goes_both_ways boolean;
BEGIN
    -- A closed month takes no more entries. This read also holds the table lock that a close waits for.
    SELECT greatest(now, (SELECT max(ends_at) FROM ledger_period)), array_agg(subledger), min(amount) < 0 AND max(amount) > 0
    INTO now, owners, goes_both_ways FROM unnest(legs) WHERE guarded;

    -- The table's check refuses a debit that the balance does not cover, and with it the whole call.
    IF owners IS NOT NULL THEN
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

    -- That checked where each balance ends, which is enough while it only falls, as in a list of spends. One that
    -- turns round may have crossed zero on the way. So the balance at each turn is offered to the table as well,
    -- whose check judges a row before the conflict discards it.
    IF goes_both_ways THEN
        WITH leg AS MATERIALIZED (  -- Or Citus would send `legs` to workers that do not know its type.
            SELECT subledger, account, currency, sum(amount) OVER latest_first - amount AS still_to_come,
                sign(amount) <> sign(lag(amount) OVER latest_first) AS turns
            FROM unnest(legs) WITH ORDINALITY WHERE guarded
            WINDOW latest_first AS (PARTITION BY subledger, account, currency ORDER BY ordinality DESC)
        )
        INSERT INTO ledger_balance (subledger, account, currency, balance)
        SELECT subledger, account, currency, balance - still_to_come
        FROM leg JOIN ledger_balance USING (subledger, account, currency) WHERE turns AND subledger = ANY (owners)
        ON CONFLICT DO NOTHING;
    END IF;

    INSERT INTO ledger_entry (posting, subledger, cause, kind, account, party, currency, amount, posted_at)
    SELECT posting, subledger, cause, kind, account, party, currency, amount, now FROM unnest(legs);

    INSERT INTO ledger_unrolled (subledger, kind, account, party, currency, amount, starts_at)
    SELECT min(subledger), kind, account, party, currency, sum(amount), date_trunc('hour', now, 'UTC')
    FROM unnest(legs) GROUP BY kind, account, party, currency;
END
$$;
