-- Pairs the staged lines that are not booked with our entries in `clearing`, and stores the result.

CREATE TEMP TABLE ours ON COMMIT DROP AS
WITH causes AS MATERIALIZED (SELECT owner, cause FROM staged WHERE NOT booked)
SELECT id AS entry, cause, -amount AS amount, replace(kind, '_confirmed', '') COLLATE "C" AS kind, currency COLLATE "C"
FROM ledger_entry WHERE account = 'clearing' AND party = %(provider)s AND (subledger, cause) IN (TABLE causes);
ANALYZE ours;

-- Older Stripe accounts report a partial capture as the whole hold, and a second row for what was released.
CREATE TEMP TABLE releases ON COMMIT DROP AS
SELECT cause, currency, sum(amount)::bigint AS released FROM staged
WHERE kind = 'release' AND NOT booked AND fault IS NULL GROUP BY 1, 2;
ANALYZE releases;

-- Alike movements of one payment are interchangeable, so the nth such row takes the nth such open entry.
CREATE TEMP TABLE judged ON COMMIT DROP AS
WITH theirs AS (
    SELECT id, cause, kind, amount, currency, fault, row_number() OVER (
        PARTITION BY cause, amount, kind, currency ORDER BY fault IS NOT NULL, held_report IS NULL, line
    ) AS nth
    FROM (
        SELECT id, cause, kind, currency, fault, held_report, line,
            amount + CASE WHEN kind = 'capture' THEN coalesce(released, 0) ELSE 0 END AS amount
        FROM staged LEFT JOIN releases USING (cause, currency) WHERE NOT booked
    ) AS netted
), outstanding AS (
    SELECT *, row_number() OVER (PARTITION BY cause, amount, kind, currency ORDER BY entry) AS nth FROM ours o
    WHERE NOT EXISTS (SELECT FROM reconciliation_match m WHERE m.subledger = %(subledger)s AND m.entry = o.entry)
)
SELECT t.id, t.cause, t.kind, o.entry, NULL::bigint AS fee_entry, NULL::bigint AS near_entry, 0::bigint AS near_amount,
    coalesce(fault, CASE WHEN o.entry IS NULL AND t.kind <> ALL (%(self_booking)s) THEN 'theirs_only' END, '') AS problem
FROM theirs t LEFT JOIN outstanding o
    ON (o.cause, o.amount, o.kind, o.currency, o.nth) = (t.cause, t.amount, t.kind, t.currency, t.nth) AND fault IS NULL;
ANALYZE judged;

-- The release goes with its capture. Where the whole hold was released, the two rows need no entry.
UPDATE judged SET problem = '' WHERE problem = 'theirs_only' AND kind IN ('capture', 'release') AND cause IN (
    SELECT r.cause FROM releases r JOIN judged j USING (cause) JOIN staged s USING (id) WHERE j.kind = 'capture'
    GROUP BY r.cause, released HAVING count(*) = 1 AND bool_and(problem = '' OR fault IS NULL AND s.amount = -released)
);

-- A row is another application's if a webhook showed that. One that may bear a key of ours needs the same key there.
CREATE TEMP TABLE strangers ON COMMIT DROP AS
SELECT id, unnest(ARRAY[payment_reference, reference]) AS subject, our_key FROM judged j JOIN staged USING (id)
WHERE j.problem = 'theirs_only' AND j.cause IS NULL;
ANALYZE strangers;
CREATE TEMP TABLE passed_over ON COMMIT DROP AS
SELECT subject, notice ->> 'key' AS key FROM payments_providerevent
WHERE subledger = %(subledger)s AND status = 'not_ours' AND run_at IS NULL
  AND subject IN (SELECT subject FROM strangers WHERE subject <> '');
UPDATE judged SET problem = '' WHERE id IN (
    SELECT id FROM strangers JOIN passed_over USING (subject) WHERE our_key !~ '^[0-9a-f-]{36}$' OR our_key = key
);

INSERT INTO reconciliation_match (subledger, entry, "row")
SELECT %(subledger)s, entry, id FROM judged WHERE entry IS NOT NULL ORDER BY entry;

-- The few rows that need a closer look, and what is still open of their payments.
CREATE TEMP TABLE odd ON COMMIT DROP AS
SELECT id, j.cause, j.kind, j.problem, amount, currency, fee, net_currency, line
FROM judged j JOIN staged USING (id)
WHERE j.cause IS NOT NULL AND (j.problem <> '' OR j.kind LIKE 'chargeback%%');
ANALYZE odd;
CREATE TEMP TABLE nearby ON COMMIT DROP AS
SELECT *,
    NOT EXISTS (SELECT FROM reconciliation_match m WHERE m.subledger = %(subledger)s AND m.entry = o.entry) AS is_open
FROM ours o WHERE cause IN (SELECT cause FROM odd);
ANALYZE nearby;

-- Stripe tells only a hold's total, so captures at its dashboard that we heard of together are one entry.
CREATE TEMP TABLE merged ON COMMIT DROP AS
WITH totals AS (
    SELECT cause, currency, sum(amount) AS amount, array_agg(id ORDER BY line) AS ids FROM odd
    WHERE kind = 'capture' AND problem = 'theirs_only' GROUP BY 1, 2 HAVING count(*) > 1
)
SELECT DISTINCT ON (cause) entry, ids
FROM totals JOIN nearby USING (cause, currency, amount) WHERE kind = 'capture' AND is_open ORDER BY cause, entry;
INSERT INTO reconciliation_match (subledger, entry, "row") SELECT %(subledger)s, entry, ids[1] FROM merged;
UPDATE nearby SET is_open = false WHERE entry IN (SELECT entry FROM merged);
UPDATE judged SET problem = '' WHERE id IN (SELECT unnest(ids) FROM merged);
DELETE FROM odd WHERE id IN (SELECT unnest(ids) FROM merged);

-- A movement whose undoing we heard of first was never booked. Its two rows cancel each other.
-- Their references may differ, since its row may have taken the entry of an alike movement.
WITH lone AS (
    SELECT id, cause, currency, amount, kind, regexp_replace(kind, '_(failed|reversed)$', '') AS movement,
        row_number() OVER (PARTITION BY cause, kind, currency, amount ORDER BY line) AS nth
    FROM odd WHERE problem = 'theirs_only' AND NOT EXISTS (
        SELECT FROM nearby n WHERE (n.cause, n.kind) = (odd.cause, odd.kind) AND is_open
    )
)
UPDATE judged SET problem = '' WHERE id IN (
    SELECT a.id FROM lone a JOIN lone b USING (cause, currency, movement, nth)
    WHERE a.amount = -b.amount AND a.kind <> b.kind
);

-- A dispute's fee that the merchant has borne is in `clearing` too, and is no cost of ours.
WITH charged AS (
    SELECT id, odd.cause, -fee AS amount, net_currency AS currency,
        row_number() OVER (PARTITION BY odd.cause, fee, net_currency ORDER BY line) AS nth
    FROM odd JOIN judged j USING (id) WHERE j.problem = '' AND fee <> 0
), borne AS (
    SELECT *, row_number() OVER (PARTITION BY cause, amount, currency ORDER BY entry) AS nth
    FROM nearby WHERE kind = 'dispute_fee' AND is_open
), paired AS (
    INSERT INTO reconciliation_match (subledger, entry, "row")
    SELECT %(subledger)s, entry, id FROM charged JOIN borne USING (cause, amount, currency, nth) RETURNING *
)
UPDATE judged SET fee_entry = paired.entry FROM paired WHERE judged.id = paired."row";

-- Sets each unmatched row beside the open entry that is nearest to it, or finds that it repeats a matched one.
UPDATE judged j SET
    near_entry = CASE WHEN is_open THEN n.entry END,
    near_amount = CASE WHEN is_open AND n.same_currency AND j.problem = 'theirs_only' THEN n.amount ELSE 0 END,
    problem = CASE WHEN j.problem <> 'theirs_only' THEN j.problem WHEN NOT is_open THEN 'duplicate'
                   WHEN n.same_currency THEN 'other_amount' ELSE 'other_currency' END
FROM (
    SELECT DISTINCT ON (id) id, entry, n.amount, is_open, n.currency = odd.currency AS same_currency
    FROM odd JOIN nearby n ON n.cause = odd.cause AND odd.kind IN (n.kind, 'unknown')
    WHERE problem <> 'duplicate' AND (is_open OR (n.amount, n.currency) = (odd.amount, odd.currency))
    ORDER BY id, is_open DESC, abs(n.amount - odd.amount), entry
) AS n
WHERE j.id = n.id AND j.problem <> '';

INSERT INTO reconciliation_row (
    id, subledger, report_id, cause, amount, fee, net, line, copy, day, adds_up, booked, fee_passed_on,
    key, type, kind, batch, payment_reference, reference, our_key, currency, net_currency, problem
)
SELECT id, %(subledger)s, %(report)s, cause, amount, fee, net, line, copy, day, adds_up, coalesce(problem, '') = '',
    fee_entry IS NOT NULL, key, type, kind, batch, payment_reference, reference, our_key, currency, net_currency,
    coalesce(problem, '')
FROM staged LEFT JOIN (SELECT id, problem, fee_entry FROM judged WHERE problem <> '' OR fee_entry IS NOT NULL) AS few USING (id)
WHERE held_report IS NULL;

UPDATE reconciliation_row r SET
    cause = j.cause, problem = j.problem, booked = j.problem = '', fee_passed_on = fee_entry IS NOT NULL,
    payment_reference = s.payment_reference, reference = s.reference, amount = s.amount, currency = s.currency,
    our_key = greatest(r.our_key, s.our_key)
FROM staged s JOIN judged j USING (id)
WHERE r.subledger = %(subledger)s AND r.id = s.id AND held_report IS NOT NULL
  AND ((r.problem, r.cause, r.reference) IS DISTINCT FROM (j.problem, j.cause, s.reference) OR s.our_key > r.our_key);

UPDATE reconciliation_row r SET batch = s.batch FROM staged s
WHERE r.subledger = %(subledger)s AND r.id = s.id AND tells_batch;
