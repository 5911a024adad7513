-- What is true of this file, whatever other reports have said.
WITH differing_payouts AS (
    SELECT p.row_id FROM reconciliation_break b JOIN reconciliation_bankpayout p ON p.id = b.payout_id
    WHERE b.subledger = %(subledger)s AND kind = 'payout_differs' AND status <> 'cleared'
), unmatched AS MATERIALIZED (
    SELECT id, cause FROM judged WHERE problem <> ''
    UNION ALL
    SELECT id, cause FROM staged WHERE booked AND held_problem <> '' OR id IN (TABLE differing_payouts)
), batches AS MATERIALIZED (
    SELECT DISTINCT batch FROM summary WHERE kind <> 'bank_payout'
), left_out AS (
    -- No report has these.
    SELECT cause FROM reconciliation_break
    WHERE subledger = %(subledger)s AND status = 'open' AND kind = 'ours_only' AND day BETWEEN %(first_day)s AND %(last_day)s
      AND %(scope)s IN ('', CASE WHEN entry = ANY (%(open_payouts)s::bigint[]) THEN 'payouts' ELSE 'payments' END)
    UNION ALL
    -- Another report has these, and this one should have had them too.
    SELECT cause FROM reconciliation_row r
    WHERE subledger = %(subledger)s AND problem = '' AND cause IS NOT NULL AND report_id <> %(report)s
      AND day BETWEEN %(first_day)s AND least(%(last_day)s, %(due_until)s)
      AND %(scope)s IN ('', CASE WHEN kind IN ('payout', 'payout_failed') THEN 'payouts' ELSE 'payments' END)
      AND ('' IN (TABLE batches) OR batch IN (TABLE batches))
      AND NOT EXISTS (SELECT FROM staged s WHERE s.key = r.key)
      AND NOT EXISTS (SELECT FROM unmatched u WHERE u.cause = r.cause)
      AND NOT EXISTS (
          SELECT FROM reconciliation_report later
          WHERE (later.subledger, later.id) = (r.subledger, r.report_id) AND later.created_at > %(first_imported_at)s
      )
)
SELECT (SELECT coalesce(sum(lines), 0)::bigint FROM summary),
    (SELECT count(DISTINCT id) FROM unmatched), (SELECT count(*) FROM left_out),
    (SELECT jsonb_object_agg(net_currency, net) FROM (
        SELECT net_currency, sum(net) AS net FROM summary WHERE kind <> 'bank_payout' GROUP BY 1
    ) AS sums)::text;
