-- Moves `incoming` to `staged`, with what each line names. That lies in another subledger, so only references cross.
WITH asked AS MATERIALIZED (
    SELECT line, coalesce(nullif(payment_reference, ''), reference) AS name, payment_reference = '' AS by_source
    FROM incoming WHERE payment_reference <> '' OR reference <> ''
    ORDER BY coalesce(nullif(payment_reference, ''), reference) COLLATE "C"  -- The index is then read nearly in order.
)
INSERT INTO named SELECT DISTINCT ON (line) * FROM (
    SELECT line, coalesce(payment_id, id) FROM asked JOIN payments_operation ON provider_reference = name
    WHERE provider = %(provider)s
    UNION ALL
    SELECT line, id FROM asked JOIN payments_payment  -- The index is on the hash.
        ON (hashtext(lower(charge_reference)), charge_reference) = (hashtext(lower(name)), name)
    WHERE by_source AND provider = %(provider)s
    UNION ALL
    SELECT line, payment_id FROM asked JOIN payments_dispute ON provider_reference = name WHERE by_source
) AS found;
ANALYZE named;

INSERT INTO staged SELECT * FROM incoming LEFT JOIN named USING (line);
TRUNCATE incoming, named;
