-- A spend, whole: its key, the debit, the lots, the entries and the event, for any number of spends at once.
-- Each is judged on its own. One player's spends apply in the order given, and a repeated key replays.
DROP TYPE IF EXISTS wallet_made CASCADE;
CREATE TYPE wallet_made AS (
    id uuid, subledger bigint, player text, item text, price bigint, balance bigint, lots bigint[]
);

CREATE OR REPLACE FUNCTION wallet_spend(spends jsonb, now timestamptz, remind timestamptz)
RETURNS TABLE (place bigint, replayed boolean, refused text, balance_after bigint, spent_at timestamptz)
LANGUAGE plpgsql
-- A plan is made once, perhaps while the tables are empty, and must still suit them when they are huge.
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    -- Free credits first, soonest expiry first; then paid ones, oldest first.
    lots_of CURSOR (owner bigint) FOR
        SELECT id, paid, remaining, expires_at FROM wallets_lot
        WHERE subledger = owner AND has_credits ORDER BY paid, expires_at, id;
    asked record;
    lot record;  -- The player's next lot, less what this call has taken from it.
    in_wallet bigint;  -- Likewise, what the player can spend.
    blocked boolean;
    locked bigint;
    owner_name text;
    missing bigint;
    taken bigint;
    from_lots bigint[];
    free_credits bigint;
    posting bigint;
    -- Gathered in the loop, and written after it.
    owners bigint[] := '{}';
    taken_lots bigint[] := '{}';
    taken_credits bigint[] := '{}';
    made wallet_made[] := '{}';
    legs ledger_leg[] := '{}';
BEGIN
    FOR asked IN
        SELECT *, (SELECT price FROM wallets_itemprice WHERE item = given.item) AS listed_price
        FROM ROWS FROM (jsonb_to_recordset(spends) AS (
            id uuid, subledger bigint, player text, client bigint, key text, fingerprint bigint, item text, price bigint
        )) WITH ORDINALITY AS given ORDER BY subledger, ordinality  -- Ascending subledgers are the lock order.
    LOOP
        IF asked.subledger IS DISTINCT FROM locked THEN
            IF locked IS NOT NULL THEN
                CLOSE lots_of;
            END IF;
            locked := asked.subledger;
            owners := owners || locked;
            owner_name := core_lock(asked.subledger, 'player:' || asked.player);
            SELECT coalesce(sum(balance), 0), EXISTS (
                SELECT FROM wallets_wallet WHERE subledger = asked.subledger AND frozen
            ) INTO in_wallet, blocked FROM ledger_balance WHERE subledger = asked.subledger AND account <> 'parked';
            blocked := blocked OR in_wallet < 0;
            OPEN lots_of (asked.subledger);
            LOOP  -- Credits lapse on time, whether or not the expiry job has booked them yet.
                FETCH lots_of INTO lot;
                EXIT WHEN lot.expires_at IS NULL OR lot.expires_at > now;
                in_wallet := in_wallet - lot.remaining;
            END LOOP;
        END IF;

        place := asked.ordinality;
        replayed := false;
        INSERT INTO core_request (id, subledger, client_id, key, fingerprint, created_at, refusal)
        VALUES (asked.id, asked.subledger, asked.client, asked.key, asked.fingerprint, now, CASE
            WHEN blocked THEN 'wallet_blocked'
            WHEN asked.listed_price <> asked.price THEN 'price_changed'
            WHEN in_wallet < asked.price THEN 'insufficient_credits'
            ELSE ''
        END) ON CONFLICT DO NOTHING RETURNING refusal INTO refused;

        IF NOT FOUND THEN
            SELECT (key, fingerprint) = (asked.key, asked.fingerprint), refusal INTO STRICT replayed, refused
            FROM core_request WHERE subledger = asked.subledger AND id = asked.id;
            refused := CASE WHEN replayed THEN refused ELSE 'idempotency_key_reused' END;
            SELECT balance, created_at INTO balance_after, spent_at
            FROM wallets_spend WHERE subledger = asked.subledger AND id = asked.id;
            IF NOT FOUND THEN
                SELECT balance, now INTO balance_after, spent_at FROM unnest(made) WHERE id = asked.id;
            END IF;
        ELSIF refused = '' THEN
            missing := asked.price;
            free_credits := 0;
            from_lots := '{}';
            WHILE missing > 0 LOOP
                IF lot.remaining = 0 THEN
                    FETCH lots_of INTO lot;
                END IF;
                IF lot.id IS NULL THEN
                    RAISE EXCEPTION 'A wallet''s lots hold less than its balance';
                END IF;
                taken := least(lot.remaining, missing);
                lot.remaining := lot.remaining - taken;
                missing := missing - taken;
                free_credits := free_credits + CASE WHEN lot.paid THEN 0 ELSE taken END;
                from_lots := from_lots || ARRAY[[lot.id, taken]];
                taken_lots := taken_lots || lot.id;
                taken_credits := taken_credits || taken;
            END LOOP;

            in_wallet := in_wallet - asked.price;
            balance_after := in_wallet;
            spent_at := now;
            made := made || (asked.id, asked.subledger, asked.player, asked.item, asked.price, in_wallet, from_lots)::wallet_made;
            posting := nextval('ledger_posting_number');
            legs := legs || (posting, asked.subledger, asked.id, 'spend', 'spent', '', 'credits', asked.price, false)::ledger_leg;
            IF free_credits > 0 THEN
                legs := legs || (posting, asked.subledger, asked.id, 'spend', 'free', '', 'credits', -free_credits, true)::ledger_leg;
            END IF;
            IF free_credits < asked.price THEN
                legs := legs || (posting, asked.subledger, asked.id, 'spend', 'paid', '', 'credits', free_credits - asked.price, true)::ledger_leg;
            END IF;
        END IF;
        RETURN NEXT;
    END LOOP;
    CLOSE lots_of;

    IF cardinality(made) > 0 THEN
        UPDATE wallets_lot SET remaining = remaining - taking.credits
        FROM (
            SELECT t.lot, sum(t.credits) AS credits FROM unnest(taken_lots, taken_credits) AS t (lot, credits) GROUP BY 1
        ) AS taking WHERE id = taking.lot AND (subledger = ANY (owners) OR owners IS NULL);  -- As in ledger_post.

        INSERT INTO wallets_spend (id, subledger, created_at, item, price, balance, lots, status, remind_at)
        SELECT id, subledger, now, item, price, balance, lots, 'pending', remind FROM unnest(made);

        INSERT INTO core_event (subledger, type, merchant, created_at, data)
        SELECT subledger, 'spend.created', '', now,
            jsonb_build_object('id', id, 'player', player, 'item', item, 'price', price)
        FROM unnest(made);

        PERFORM ledger_post(legs, now);
    END IF;
END
$$;
