-- A spend, whole: its key, the debit, the lots, the entries and the event, for any number of spends at once.
-- Each is judged on its own, and one player's apply in the order given. A key that is known already gets no row back.
-- Without `wait`, the spends of a wallet that another transaction holds are refused as 'busy', and nothing is stored.
-- `migrations/0002_spend.sql` made the type `wallet_made`, which has the columns of a new spend and its player.
DROP FUNCTION IF EXISTS wallet_spend(jsonb, timestamptz, timestamptz);
CREATE OR REPLACE FUNCTION wallet_spend(orders jsonb, now timestamptz, remind timestamptz, wait boolean DEFAULT true)
RETURNS TABLE (place bigint, refused text, in_wallet bigint)
LANGUAGE plpgsql
-- A plan is made once, perhaps while the tables are empty, and must still suit them when they are huge.
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    wallet bigint;
    -- Free credits first, soonest expiry first; then paid ones, oldest first.
    lots_of CURSOR FOR
        SELECT id, paid, remaining, expires_at FROM wallets_lot
        WHERE subledger = wallet AND has_credits ORDER BY paid, expires_at, id;
    owners bigint[];
    busy bigint[];
    ids uuid[];
    seen uuid[];
    asked record;
    lot record;  -- The wallet's next lot, less what this call has taken from it.
    missing bigint;
    taken bigint;
    from_lots bigint[];
    free_credits bigint;
    posting bigint;
    -- Gathered in the loop, and written after it.
    used_lots bigint[];
    left_in_lots bigint[];
    made wallet_made[];
    legs ledger_leg[];
    events jsonb;
BEGIN
    SELECT array_agg(subledger), array_agg(id), array_agg(subledger) FILTER (WHERE NOT is_locked) INTO owners, ids, busy
    FROM (
        SELECT id, subledger, core_lock(subledger, 'player:' || player, wait) AS is_locked
        FROM jsonb_to_recordset(orders) AS (id uuid, subledger bigint, player text) ORDER BY subledger
    ) AS in_lock_order;

    -- Each test of `owners` names the shards for Citus, as in ledger_post.
    FOR asked IN
        SELECT given.*, frozen, credits, (SELECT price FROM wallets_itemprice WHERE item = given.item) AS listed_price
        FROM ROWS FROM (jsonb_to_recordset(orders) AS (
            id uuid, subledger bigint, player text, client bigint, key text, fingerprint bigint, item text, price bigint
        )) WITH ORDINALITY AS given LEFT JOIN (
            SELECT subledger, frozen, (
                SELECT sum(balance)::bigint FROM ledger_balance WHERE subledger = w.subledger AND account <> 'parked' AND (subledger = ANY (owners) OR owners IS NULL)
            ) AS credits FROM wallets_wallet AS w WHERE subledger = ANY (owners) OR owners IS NULL
        ) AS wallets USING (subledger)
        WHERE id <> ALL (ARRAY(
            SELECT id FROM wallets_spend WHERE id = ANY (ids) AND (subledger = ANY (owners) OR owners IS NULL) UNION ALL
            SELECT id FROM core_request WHERE id = ANY (ids) AND (subledger = ANY (owners) OR owners IS NULL)
        )) ORDER BY subledger, ordinality
    LOOP
        place := asked.ordinality;
        IF asked.subledger = ANY (busy) THEN
            refused := 'busy';
            RETURN NEXT;
            CONTINUE;
        END IF;
        CONTINUE WHEN asked.id = ANY (seen);
        seen := seen || asked.id;
        IF asked.subledger IS DISTINCT FROM wallet THEN
            IF wallet IS NOT NULL THEN
                CLOSE lots_of;
            END IF;
            wallet := asked.subledger;
            in_wallet := coalesce(asked.credits, 0);
            OPEN lots_of;
            LOOP  -- Credits lapse on time, whether or not the expiry job has booked them yet.
                FETCH lots_of INTO lot;
                EXIT WHEN lot.expires_at IS NULL OR lot.expires_at > now;
                in_wallet := in_wallet - lot.remaining;
            END LOOP;
        END IF;

        refused := CASE
            WHEN asked.frozen OR asked.credits < 0 THEN 'wallet_blocked'
            WHEN asked.listed_price <> asked.price THEN 'price_changed'
            WHEN in_wallet < asked.price THEN 'insufficient_credits'
        END;
        IF refused IS NOT NULL THEN
            INSERT INTO core_request (id, subledger, client_id, key, fingerprint, created_at, refusal)
            VALUES (asked.id, wallet, asked.client, asked.key, asked.fingerprint, now, refused);
            RETURN NEXT;
            CONTINUE;
        END IF;

        missing := asked.price;
        free_credits := 0;
        from_lots := NULL;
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
            IF lot.id IS DISTINCT FROM used_lots[cardinality(used_lots)] THEN
                used_lots := used_lots || lot.id;
            END IF;
            left_in_lots[cardinality(used_lots)] := lot.remaining;
        END LOOP;

        in_wallet := in_wallet - asked.price;
        made := made || (
            asked.id, wallet, asked.player, asked.client, asked.key, asked.item, asked.price, in_wallet, from_lots
        )::wallet_made;
        posting := nextval('ledger_posting_number');
        legs := legs || (posting, wallet, asked.id, 'spend', 'spent', '', 'credits', asked.price, false)::ledger_leg;
        IF free_credits > 0 THEN
            legs := legs || (posting, wallet, asked.id, 'spend', 'free', '', 'credits', -free_credits, true)::ledger_leg;
        END IF;
        IF free_credits < asked.price THEN
            legs := legs || (posting, wallet, asked.id, 'spend', 'paid', '', 'credits', free_credits - asked.price, true)::ledger_leg;
        END IF;
        RETURN NEXT;
    END LOOP;
    IF wallet IS NOT NULL THEN
        CLOSE lots_of;
    END IF;

    IF made IS NOT NULL THEN
        UPDATE wallets_lot SET remaining = used.credits FROM unnest(used_lots, left_in_lots) AS used (lot_id, credits)
        WHERE id = lot_id AND (subledger = ANY (owners) OR owners IS NULL);

        INSERT INTO wallets_spend (id, subledger, client_id, key, created_at, item, price, balance, lots, status, remind_at)
        SELECT id, subledger, client, key, now, item, price, balance, lots, 'pending', remind FROM unnest(made);

        SELECT jsonb_agg(jsonb_build_object(
            'subledger', subledger, 'type', 'spend.created', 'created_at', now,
            'data', jsonb_build_object('id', id, 'player', player, 'item', item, 'price', price)
        )) INTO events FROM unnest(made);
        PERFORM core_emit(events);

        PERFORM ledger_post(legs, now);
    END IF;
END
$$;
