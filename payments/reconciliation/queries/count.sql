-- What is true of this file, whatever other reports have said.
WITH unmatched AS MATERIALIZED (
    SELECT id, cause FROM judged WHERE problem <> ''
    UNION ALL
    SELECT id, held_cause FROM staged WHERE booked AND held_problem <> '' OR id = ANY (%(differing_payouts)s)
), span AS MATERIALIZED (
    SELECT min(first_day) AS first_day, max(last_day) AS last_day, least(max(last_day), %(due_until)s) AS due_until
    FROM summary WHERE kind <> 'bank_payout'
), batches AS MATERIALIZED (
    SELECT DISTINCT batch FROM summary WHERE kind <> 'bank_payout'
), left_out AS (
    -- No report has these.
    SELECT cause FROM reconciliation_break
    WHERE subledger = %(subledger)s AND status = 'open' AND kind = 'ours_only'
      AND day BETWEEN (SELECT first_day FROM span) AND (SELECT last_day FROM span)
    UNION ALL
    -- Another report has these, and this one should have had them too.
    SELECT cause FROM reconciliation_row r
    WHERE subledger = %(subledger)s AND problem = '' AND cause IS NOT NULL AND report_id <> %(report)s
      AND day BETWEEN (SELECT first_day FROM span) AND (SELECT due_until FROM span)
      AND ('' IN (SELECT batch FROM batches) OR batch IN (SELECT batch FROM batches))
      AND NOT EXISTS (SELECT FROM staged s WHERE s.key = r.key)
      AND NOT EXISTS (SELECT FROM unmatched u WHERE u.cause = r.cause)
      AND NOT EXISTS (
          SELECT FROM reconciliation_report later
          WHERE (later.subledger, later.id) = (r.subledger, r.report_id) AND later.created_at > %(first_imported_at)s
      )
)
SELECT first_day, last_day, (SELECT coalesce(sum(lines), 0)::bigint FROM summary),
    (SELECT count(DISTINCT id) FROM unmatched), (SELECT count(*) FROM left_out),
    (SELECT jsonb_object_agg(net_currency, net) FROM (
        SELECT net_currency, sum(net) AS net FROM summary WHERE kind <> 'bank_payout' GROUP BY 1
    ) AS sums)::text
FROM span;
