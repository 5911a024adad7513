-- Captured card payments that wait to settle, with references as scattered as a provider's.
WITH made AS MATERIALIZED (
    SELECT subledger, 500 + n %% 50000 AS amount, name, nextval('ledger_posting_number') AS posting,
        encode(int8send(subledger) || int8send(0::bigint), 'hex')::uuid AS id, n / 100 AS batch
    FROM generate_series(1, %(count)s::integer) AS n, left(md5(%(salt)s || n), 24) AS name,
        LATERAL (SELECT -abs(hashtextextended(name, 0)) AS subledger) AS own
    ORDER BY subledger
), requests AS (
    INSERT INTO core_request (id, subledger, client_id, key, fingerprint, created_at, refusal)
    SELECT id, subledger, (SELECT min(id) FROM core_client), id, 0, %(at)s, '' FROM made
), payments AS (
    INSERT INTO payments_payment (
        id, subledger, created_at, merchant_id, provider_reference, charge_reference, settle_at,
        amount, authorized, captured, unsettled, product, currency, provider, token, status, automatic,
        cardholder_present, multicapture, incremental, reference, customer, failure_code,
        version, remaining, released, refunded, over_refunded, disputed, settled, fee, drawn,
        fee_bps, fixed_fee, keep_fee_on_refund, settlement_days, abandoned, fingerprint, screening, rejected_by
    )
    SELECT id, subledger, %(at)s, %(merchant)s, 'pi_' || name, 'ch_' || name, %(settle_at)s,
        amount, amount, amount, amount, 'card', 'EUR', 'stripe', 'tok_ok', 'captured', true,
        true, false, false, '', '', '',
        0, 0, 0, 0, 0, 0, 0, 0, 0,
        0, 0, false, 2, false, '', '', ''
    FROM made
), operations AS (
    INSERT INTO payments_operation (
        id, subledger, payment_id, created_at, ended_at, merchant_id, provider_reference, amount,
        kind, provider, currency, status, position, tries, final, external, reason, failure_code, attention,
        payout_account, returned, bank_reference
    )
    SELECT id, subledger, id, %(at)s, %(at)s, %(merchant)s, 'pi_' || name, amount,
        'authorize', 'stripe', 'EUR', 'succeeded', 0, 1, false, false, '', '', '', '', 0, ''
    FROM made
), posted AS (
    SELECT ledger_post(
        array_agg((posting, subledger, id, 'capture', account, party, 'EUR', sign * amount, false)::ledger_leg),
        %(at)s + batch * interval '1 microsecond'
    )
    FROM made, (VALUES ('clearing', 'stripe', -1), ('pending', %(merchant)s, 1)) AS leg (account, party, sign)
    GROUP BY batch ORDER BY batch
)
SELECT name, amount FROM made, (SELECT count(*) FROM posted) AS all_posted
