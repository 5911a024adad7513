-- One delivered spend for each seeded wallet, as it stands once its event is pruned.
WITH made AS MATERIALIZED (
    SELECT subledger, lot.id AS lot, remaining - 1 AS balance, nextval('ledger_posting_number') AS posting,
        encode(int8send(subledger) || substr(uuid_send(gen_random_uuid()), 9), 'hex')::uuid AS id
    FROM wallets_lot lot JOIN wallets_wallet USING (subledger) WHERE player LIKE 'player-%%' ORDER BY subledger
), spends AS (
    INSERT INTO wallets_spend (id, subledger, client_id, key, created_at, item, price, balance, lots, status)
    SELECT id, subledger, (SELECT min(id) FROM core_client), gen_random_uuid(), %(at)s, 'sword', 1, balance, ARRAY[[lot, 1]], 'delivered' FROM made
), lots AS (
    UPDATE wallets_lot SET remaining = balance FROM made WHERE wallets_lot.id = lot
)
SELECT ledger_post(array_agg((posting, subledger, id, 'spend', account, '', 'credits', amount, amount < 0)::ledger_leg), %(at)s)
FROM made, (VALUES ('spent', 1), ('free', -1)) AS leg (account, amount)
