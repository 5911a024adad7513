-- The operations with no outcome that a staged line settles, by our own key or by the provider's reference.
WITH sent AS MATERIALIZED (
    SELECT id, provider_reference, replace(kind, 'authorize', 'capture') AS kind, currency,
        CASE WHEN kind IN ('refund', 'payout') THEN -amount ELSE amount END AS amount
    FROM payments_operation WHERE run_at IS NOT NULL AND provider = %(provider)s AND status = ANY (%(statuses)s)
)
SELECT sent.id, payment_reference, reference FROM sent JOIN staged USING (kind, amount, currency)
WHERE adds_up AND our_key = sent.id::text
UNION
SELECT sent.id, payment_reference, reference FROM sent JOIN staged USING (kind, amount, currency)
WHERE adds_up AND reference = provider_reference AND reference <> '';
