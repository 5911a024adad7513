-- Tells which staged lines are rows that we hold already.
-- Two reports of one row may differ in the references and the card's amount that their columns show.
CREATE TEMP TABLE seen ON COMMIT DROP AS
WITH numbered AS (
    SELECT *, row_number() OVER (PARTITION BY key, net, fee, kind, net_currency, adds_up ORDER BY line) AS copy,
        row_number() OVER (PARTITION BY key ORDER BY net, fee, kind, net_currency, adds_up, line) AS nth_of_key
    FROM staged
), held AS MATERIALIZED (
    SELECT * FROM reconciliation_row WHERE subledger = %(subledger)s AND key IN (SELECT key FROM staged)
), twin AS (
    SELECT DISTINCT ON (l.line) l.line, h.id, h.report_id, h.booked, h.problem, h.cause, h.batch,
        h.payment_reference, h.reference
    FROM numbered l JOIN held h USING (key, copy, kind, net_currency, fee, net, adds_up)
    WHERE (l.currency = h.currency) = (l.amount = h.amount)
      AND ('' IN (l.reference, h.reference) OR l.reference = h.reference)
      AND ('' IN (l.payment_reference, h.payment_reference) OR l.payment_reference = h.payment_reference)
    ORDER BY l.line, h.booked DESC, h.id
), settled AS (
    SELECT DISTINCT ON (key) key, amount, currency, net, net_currency FROM held WHERE booked
)
SELECT coalesce(t.id, nextval('reconciliation_row_id_seq')) AS id, t.id IS NULL AS is_new,
    coalesce(t.report_id, %(report)s) AS report_id, coalesce(t.booked, false) AS booked, t.problem, t.cause,
    l.amount, l.fee, l.net, l.line, l.copy::integer, l.day, l.adds_up, l.key, l.type, l.kind, l.our_key,
    l.currency, l.net_currency, l.batch, l.batch <> '' AND t.batch = '' AS tells_batch,
    known.key IS NOT NULL AS key_is_held,
    greatest(l.payment_reference, t.payment_reference) AS payment_reference,
    greatest(l.reference, t.reference) AS reference,
    CASE WHEN l.copy = 1 AND (s.currency, s.net_currency) = (l.currency, l.net_currency) THEN
        coalesce(nullif(l.amount - s.amount, 0), CASE WHEN l.currency = l.net_currency THEN nullif(l.net - s.net, 0) END)
    END AS restated_by,
    -- What is wrong with the line whatever our books say.
    CASE WHEN l.kind = 'unknown' THEN 'unknown_type'
         WHEN NOT l.adds_up THEN 'does_not_add_up'
         WHEN l.copy > 1 THEN 'duplicate'
         WHEN (s.currency, s.net_currency) <> (l.currency, l.net_currency) THEN 'other_currency'
         WHEN (s.amount, s.net) <> (l.amount, l.net) THEN 'other_amount'
         WHEN s.key IS NOT NULL OR l.nth_of_key > 1 AND l.kind = ANY (%(self_booking)s) THEN 'duplicate'
    END AS fault
FROM numbered l LEFT JOIN twin t USING (line) LEFT JOIN settled s USING (key)
LEFT JOIN (SELECT DISTINCT key FROM held) AS known USING (key);
ANALYZE seen;

-- One pass gives the days, batches and totals that later steps ask for.
CREATE TEMP TABLE summary ON COMMIT DROP AS
SELECT batch, kind, net_currency, count(*) AS lines, sum(net) AS net, min(day) AS first_day, max(day) AS last_day
FROM seen GROUP BY 1, 2, 3;
