-- A dispute's status used to say where its money was, so its history gives its movements.
UPDATE payments_dispute AS dispute SET movements = moved.movements, withdrawn = moved.withdrawn
FROM (
    SELECT subledger, subject, provider_reference, jsonb_agg(change ORDER BY id) AS movements, sum(change) AS withdrawn
    FROM (
        SELECT *, withdrawn - lag(withdrawn, 1, 0::bigint) OVER (
            PARTITION BY subledger, subject, provider_reference ORDER BY id
        ) AS change
        FROM (
            SELECT id, subledger, subject, provider_reference,
                CASE WHEN type IN ('dispute.open', 'dispute.lost') THEN amount ELSE 0 END AS withdrawn
            FROM payments_step WHERE type LIKE 'dispute.%'
        ) AS steps
    ) AS changes WHERE change <> 0 GROUP BY 1, 2, 3
) AS moved
WHERE dispute.subledger = moved.subledger AND dispute.payment_id = moved.subject
  AND dispute.provider_reference = moved.provider_reference;
