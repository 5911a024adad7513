-- Stages the rows with an open break that name something that we know of. The others cannot have come to match.
WITH broken AS MATERIALIZED (
    SELECT r.id, coalesce(nullif(payment_reference, ''), reference) AS name, reference, our_key
    FROM reconciliation_break b JOIN reconciliation_row r ON (r.subledger, r.id) = (b.subledger, b.row_id)
    WHERE b.subledger = %(subledger)s AND b.status = 'open' AND b.kind = ANY (%(kinds)s) AND r.copy = 1
      AND (payment_reference <> '' OR reference <> '')
), hopeful AS MATERIALIZED (
    SELECT id FROM broken WHERE name IN (SELECT provider_reference FROM payments_operation)
    UNION ALL
    SELECT id FROM broken WHERE name IN (SELECT subject FROM payments_providerevent WHERE status = 'not_ours')
    UNION ALL
    SELECT id FROM broken WHERE reference IN (SELECT subject FROM payments_providerevent WHERE status = 'not_ours')
    UNION ALL
    SELECT id FROM broken WHERE name = reference AND name IN (SELECT provider_reference FROM payments_dispute)
    UNION ALL
    SELECT id FROM broken WHERE name = reference AND (hashtext(lower(name)), name) IN (
        SELECT hashtext(lower(charge_reference)), charge_reference FROM payments_payment
    )
)
INSERT INTO incoming
-- Two versions with the same figures would be taken for a file's two copies, so only the later is staged.
SELECT DISTINCT ON (key, net, fee, kind, net_currency)
    id, key, type, kind, day, batch, payment_reference, reference, our_key, amount, currency, fee, net, net_currency, adds_up
FROM reconciliation_row WHERE subledger = %(subledger)s AND id IN (SELECT id FROM hopeful)
ORDER BY key, net, fee, kind, net_currency, id DESC;
