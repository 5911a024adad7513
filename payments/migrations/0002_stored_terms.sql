-- A merchant who has a fee agreed that a refund after settlement returns none of it.
UPDATE payments_merchant SET keep_fee_on_refund = true
WHERE fee_bps > 0 OR jsonb_path_exists(fixed_fees, '$.* ? (@ > 0)');

-- Earlier terms were not kept, so the present ones are the nearest.
UPDATE payments_payment AS payment SET
    fee_bps = merchant.fee_bps,
    fixed_fee = coalesce((merchant.fixed_fees ->> currency)::bigint, 0),
    keep_fee_on_refund = merchant.keep_fee_on_refund OR fee > 0,
    settlement_days = merchant.settlement_days,
    held_until = CASE WHEN status = 'authorized' THEN expires_at END
FROM payments_merchant AS merchant WHERE merchant.id = merchant_id;

UPDATE payments_operation AS payout SET payout_account = coalesce(call ->> 'payout_account', merchant.payout_account)
FROM payments_merchant AS merchant WHERE merchant.id = merchant_id AND kind = 'payout';

UPDATE payments_operation AS operation SET attention = CASE
    WHEN attention LIKE 'The provider has given no outcome%' THEN 'no_outcome'
    WHEN attention LIKE 'The provider refused to cancel%' THEN 'cancel_refused'
    WHEN attention LIKE 'It succeeded after%' THEN 'late_success'
    WHEN kind <> 'refund' THEN 'over_refunded'
    WHEN EXISTS (
        SELECT FROM payments_payment AS payment
        WHERE payment.subledger = operation.subledger AND payment.id = payment_id AND product = 'wallet'
    ) THEN 'credits_returned'
    ELSE 'refund_owed'
END WHERE attention <> '';

UPDATE payments_providerpause SET after_restore = true WHERE reason = 'Catching up after a restore';
