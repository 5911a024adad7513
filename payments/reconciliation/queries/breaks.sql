-- Opens a break for each row of `judged` that has a problem, and closes those that its other rows answer.

UPDATE reconciliation_break b SET
    kind = j.problem, cause = coalesce(j.cause, b.cause), entry = coalesce(near_entry, b.entry),
    amount = coalesce(restated_by, s.amount - near_amount)
FROM judged j JOIN staged s USING (id)
WHERE b.subledger = %(subledger)s AND b.status = 'open' AND b.row_id = j.id
  AND j.problem <> '' AND j.problem <> b.kind;

UPDATE reconciliation_break b SET status = 'cleared', closed_at = %(now)s, reason = 'The row now matches.'
WHERE b.subledger = %(subledger)s AND b.status = 'open' AND b.row_id IN (SELECT id FROM judged WHERE problem = '');

UPDATE reconciliation_break b SET status = 'cleared', closed_at = %(now)s, reason = 'A later report corrected the row.'
FROM reconciliation_row r
WHERE b.subledger = %(subledger)s AND b.status = 'open' AND (r.subledger, r.id) = (b.subledger, b.row_id)
  AND r.copy = 1 AND r.key IN (
      SELECT key FROM judged JOIN staged USING (id) WHERE problem = '' AND held_report IS NULL AND key_is_held
  );

CREATE TEMP TABLE arrived ON COMMIT DROP AS
SELECT id FROM reconciliation_break b
WHERE b.subledger = %(subledger)s AND b.status = 'open' AND b.kind = 'ours_only' AND (
    EXISTS (SELECT FROM reconciliation_match m WHERE (m.subledger, m.entry) = (b.subledger, b.entry))
    OR b.entry IN (SELECT near_entry FROM judged WHERE near_entry IS NOT NULL)
);
UPDATE reconciliation_break SET status = 'cleared', closed_at = %(now)s, reason = 'Its row has arrived.'
WHERE subledger = %(subledger)s AND id IN (SELECT id FROM arrived);

INSERT INTO reconciliation_break (
    id, subledger, created_at, provider, kind, row_id, entry, cause, amount, currency, day, status, reason, closed_by
)
SELECT (%(id_prefix)s || left(md5('row ' || id), 16))::uuid, %(subledger)s, %(now)s, %(provider)s, j.problem, id,
    near_entry, j.cause, coalesce(restated_by, amount - near_amount), currency, day, 'open', '', ''
FROM judged j JOIN staged USING (id) WHERE j.problem <> '' AND held_report IS NULL;
