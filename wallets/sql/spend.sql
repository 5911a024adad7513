-- A spend, whole: its key, the debit, the lots, the entries and the event, for any number of spends at once.
-- Each is judged on its own. One player's spends apply in the order given, and a repeated key replays.
CREATE OR REPLACE FUNCTION wallet_spend(spends jsonb, now timestamptz, remind timestamptz)
RETURNS TABLE (place bigint, replayed boolean, refused text, balance_after bigint, spent_at timestamptz)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    asked record;
    earlier record;
    lot record;
    locked_subledger bigint;
    blocked boolean;
    in_wallet bigint;  -- What the player can spend, kept up to date through the batch.
    missing bigint;
    free_credits bigint;
    from_lots bigint[];
    posting bigint;
    legs ledger_leg[] := '{}';
BEGIN
    FOR asked IN
        SELECT * FROM ROWS FROM (jsonb_to_recordset(spends) AS (
            id uuid, subledger bigint, player text, client bigint, key text, fingerprint bigint, item text, price bigint
        )) WITH ORDINALITY ORDER BY subledger, ordinality  -- Ascending subledgers are the lock order.
    LOOP
        IF asked.subledger IS DISTINCT FROM locked_subledger THEN
            locked_subledger := asked.subledger;
            PERFORM core_lock(asked.subledger, 'player:' || asked.player);
            -- Credits lapse on time, whether or not the expiry job has booked them yet.
            SELECT coalesce(sum(balance) FILTER (WHERE account IN ('paid', 'free')), 0) - (
                       SELECT coalesce(sum(remaining), 0) FROM wallets_lot
                       WHERE subledger = asked.subledger AND has_credits AND NOT paid AND expires_at <= now
                   ),
                   coalesce(bool_or(balance < 0), false)
                   OR EXISTS (SELECT FROM wallets_wallet WHERE subledger = asked.subledger AND frozen)
            INTO in_wallet, blocked FROM ledger_balance WHERE subledger = asked.subledger;
        END IF;

        place := asked.ordinality;
        SELECT key, fingerprint, refusal INTO earlier
        FROM core_request WHERE subledger = asked.subledger AND id = asked.id;
        IF FOUND THEN
            replayed := (earlier.key, earlier.fingerprint) = (asked.key, asked.fingerprint);
            refused := CASE WHEN replayed THEN earlier.refusal ELSE 'idempotency_key_reused' END;
            SELECT balance, created_at INTO balance_after, spent_at
            FROM wallets_spend WHERE subledger = asked.subledger AND id = asked.id;
            RETURN NEXT;
            CONTINUE;
        END IF;

        replayed := false;
        INSERT INTO core_request (id, subledger, client_id, key, fingerprint, created_at, refusal)
        VALUES (asked.id, asked.subledger, asked.client, asked.key, asked.fingerprint, now, CASE
            WHEN blocked THEN 'wallet_blocked'
            WHEN (SELECT price FROM wallets_itemprice WHERE item = asked.item) <> asked.price THEN 'price_changed'
            WHEN in_wallet < asked.price THEN 'insufficient_credits'
            ELSE ''
        END) RETURNING refusal INTO refused;

        IF refused = '' THEN
            -- Free credits first, soonest expiry first; then paid ones, oldest first.
            missing := asked.price;
            free_credits := 0;
            from_lots := '{}';
            -- One scan, left early. A query for each lot would pass over all those just emptied, again and again.
            FOR lot IN
                SELECT id, paid, remaining AS taken FROM wallets_lot
                WHERE subledger = asked.subledger AND has_credits AND (expires_at IS NULL OR expires_at > now)
                ORDER BY paid, expires_at, id
            LOOP
                lot.taken := least(lot.taken, missing);
                UPDATE wallets_lot SET remaining = remaining - lot.taken
                WHERE subledger = asked.subledger AND id = lot.id;
                missing := missing - lot.taken;
                free_credits := free_credits + CASE WHEN lot.paid THEN 0 ELSE lot.taken END;
                from_lots := from_lots || ARRAY[[lot.id, lot.taken]];
                EXIT WHEN missing = 0;
            END LOOP;
            ASSERT missing = 0, 'A wallet''s lots hold less than its balance';

            in_wallet := in_wallet - asked.price;
            balance_after := in_wallet;
            spent_at := now;
            WITH spend AS (
                INSERT INTO wallets_spend (id, subledger, created_at, item, price, balance, lots, status, remind_at)
                VALUES (asked.id, asked.subledger, now, asked.item, asked.price, in_wallet, from_lots, 'pending', remind)
            )
            INSERT INTO core_event (subledger, type, merchant, created_at, data)
            VALUES (asked.subledger, 'spend.created', '', now, jsonb_build_object(
                'id', asked.id, 'player', asked.player, 'item', asked.item, 'price', asked.price
            ));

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

    IF cardinality(legs) > 0 THEN
        PERFORM ledger_post(legs, now);
    END IF;
END
$$;
