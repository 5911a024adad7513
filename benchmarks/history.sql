-- Some delivered spends for each of these wallets, as they stand once their events are pruned.
-- Each turn has one spend of every wallet, so a wallet's rows lie as far apart as they do in use.
WITH lots AS (
    UPDATE wallets_lot SET remaining = remaining - %(turns)s WHERE subledger = ANY (%(wallets)s) RETURNING *
), balances AS (
    UPDATE ledger_balance SET balance = balance - %(turns)s WHERE subledger = ANY (%(wallets)s)
), made AS MATERIALIZED (
    SELECT subledger, id AS lot, remaining + %(turns)s - turn AS balance, %(since)s + turn * %(turn_takes)s AS at,
        nextval('ledger_posting_number') AS posting,
        encode(int8send(subledger) || int8send(hashtextextended(random()::text, 0)), 'hex')::uuid AS id
    FROM generate_series(1, %(turns)s) AS turn, lots ORDER BY turn
), spends AS (
    INSERT INTO wallets_spend (id, subledger, client_id, key, created_at, item, price, balance, lots, status)
    SELECT id, subledger, (SELECT min(id) FROM core_client), md5(id::text)::uuid, at, 'sword', 1, balance,
        ARRAY[[lot, 1]], 'delivered'
    FROM made
)
SELECT ledger_post(array_agg((posting, subledger, id, 'spend', account, '', 'credits', amount, false)::ledger_leg), at)
FROM made, (VALUES ('spent', 1), ('free', -1)) AS leg (account, amount) GROUP BY at ORDER BY at
