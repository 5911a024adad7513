-- Tells which staged lines are rows that we hold already, repeat each other, or are wrong in themselves.
WITH held AS MATERIALIZED (
    SELECT * FROM reconciliation_row WHERE subledger = %(subledger)s AND key IN (SELECT key FROM staged)
), unusual AS (
    SELECT key, bool_or(is_held) AS key_is_held FROM (
        SELECT key, true AS is_held FROM held
        UNION ALL
        SELECT key, false FROM staged GROUP BY key HAVING count(*) > 1 OR bool_or(kind = 'unknown' OR NOT adds_up)
    ) AS keys GROUP BY key
), numbered AS (
    SELECT line, key, kind, payment_reference, reference, amount, currency, fee, net, net_currency, adds_up,
        unusual.key_is_held,
        row_number() OVER (PARTITION BY key, net, fee, kind, net_currency, adds_up ORDER BY line) AS copy,
        row_number() OVER (PARTITION BY key ORDER BY net, fee, kind, net_currency, adds_up, line) AS nth_of_key
    FROM staged JOIN unusual USING (key)
), twin AS (
    -- Two reports of one row may differ in the references and the card's amount that their columns show.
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
UPDATE staged SET
    id = coalesce(t.id, staged.id), copy = l.copy, booked = t.booked IS TRUE, key_is_held = l.key_is_held,
    tells_batch = staged.batch <> '' AND t.batch = '',
    held_report = t.report_id, held_problem = t.problem, cause = coalesce(staged.cause, t.cause),
    payment_reference = greatest(l.payment_reference, t.payment_reference),
    reference = greatest(l.reference, t.reference),
    restated_by = CASE WHEN l.copy = 1 AND (s.currency, s.net_currency) = (l.currency, l.net_currency) THEN
        coalesce(nullif(l.amount - s.amount, 0), CASE WHEN l.currency = l.net_currency THEN nullif(l.net - s.net, 0) END)
    END,
    fault = CASE
        WHEN l.kind = 'unknown' THEN 'unknown_type'
        WHEN NOT l.adds_up THEN 'does_not_add_up'
        WHEN l.copy > 1 THEN 'duplicate'
        WHEN (s.currency, s.net_currency) <> (l.currency, l.net_currency) THEN 'other_currency'
        WHEN (s.amount, s.net) <> (l.amount, l.net) THEN 'other_amount'
        WHEN s.key IS NOT NULL OR l.nth_of_key > 1 AND l.kind = ANY (%(self_booking)s) THEN 'duplicate'
    END
FROM numbered l LEFT JOIN twin t USING (line) LEFT JOIN settled s USING (key)
WHERE staged.line = l.line;
ANALYZE staged;

-- One pass gives the days, batches and totals that later steps ask for.
CREATE TEMP TABLE summary ON COMMIT DROP AS
SELECT batch, kind, net_currency, count(*) AS lines, sum(net) AS net, min(day) AS first_day, max(day) AS last_day
FROM staged GROUP BY 1, 2, 3;
