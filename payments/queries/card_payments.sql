-- The recent payments of some tokens or fingerprints, in the columns of card_rules.sql so that one statement reads both.
SELECT 'recent', token, count(*) FILTER (WHERE cardholder_present AND status <> 'blocked'), provider, max(fingerprint)
FROM payments_payment WHERE token = ANY (%(subjects)s) AND created_at > %(since)s GROUP BY token, provider
UNION ALL
SELECT 'recent', fingerprint, count(*) FILTER (WHERE cardholder_present AND status <> 'blocked'), '', ''
FROM payments_payment WHERE fingerprint = ANY (%(subjects)s) AND fingerprint <> '' AND created_at > %(since)s
GROUP BY fingerprint
