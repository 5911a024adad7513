-- The rules that may apply to some subjects: tokens, customers or fingerprints. Also, whether anything is blocked at all.
SELECT kind, subject, "limit", merchant_id, '' FROM payments_riskrule
WHERE subject = ANY (%(subjects)s) OR kind <> 'blocked_card'
UNION ALL
(SELECT 'block_list', '', 0, '', '' FROM payments_riskrule WHERE kind = 'blocked_card' LIMIT 1)
