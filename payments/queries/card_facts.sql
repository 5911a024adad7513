-- What the risk checks read, in one statement. A subject is a token, a customer or a fingerprint.
SELECT kind, subject, "limit", merchant_id, '' FROM payments_riskrule
WHERE subject = ANY (%(subjects)s) OR kind <> 'blocked_card'
UNION ALL
(SELECT 'block_list', '', 0, '', '' FROM payments_riskrule WHERE kind = 'blocked_card' LIMIT 1)
UNION ALL
SELECT 'recent', token, count(*) FILTER (WHERE cardholder_present AND status <> 'blocked'), provider, max(fingerprint)
FROM payments_payment WHERE token = ANY (%(subjects)s) AND created_at > %(since)s GROUP BY token, provider
UNION ALL
SELECT 'recent', fingerprint, count(*) FILTER (WHERE cardholder_present AND status <> 'blocked'), '', ''
FROM payments_payment WHERE fingerprint = ANY (%(subjects)s) AND fingerprint <> '' AND created_at > %(since)s
GROUP BY fingerprint
