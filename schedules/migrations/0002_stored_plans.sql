-- Earlier terms were not kept, so the present ones are the nearest.
UPDATE schedules_plan AS plan SET
    fee_bps = merchant.fee_bps,
    fixed_fee = coalesce((merchant.fixed_fees ->> currency)::bigint, 0),
    keep_fee_on_refund = merchant.keep_fee_on_refund,
    settlement_days = merchant.settlement_days,
    charge_window_start = merchant.charge_window_start,
    charge_window_end = merchant.charge_window_end,
    card_update_hours = merchant.card_update_hours
FROM payments_merchant AS merchant WHERE merchant.id = merchant_id;

-- A stored duplicate has been refunded, or has shrunk the later parts. Noting it as known keeps it from being owed anew.
UPDATE schedules_plan AS plan SET duplicated = twice.amount
FROM (
    SELECT subledger, plan_id, sum(amount) AS amount FROM (
        SELECT charge.subledger, plan_id,
            sum(captured) - CASE WHEN charge.status = 'in_progress' THEN 0 ELSE coalesce(
                min(captured) FILTER (WHERE captured = charge.amount), (array_agg(captured ORDER BY attempt.created_at))[1]
            ) END AS amount
        FROM schedules_charge AS charge
        JOIN payments_payment AS attempt ON (attempt.subledger, attempt.owner) = (charge.subledger, charge.id)
        WHERE captured > 0 GROUP BY charge.subledger, charge.id, plan_id, charge.status
    ) AS by_charge GROUP BY subledger, plan_id
) AS twice WHERE twice.subledger = plan.subledger AND twice.plan_id = plan.id AND twice.amount > 0;

-- The parts of a booking are older than any change of it, so these were added for a higher total.
UPDATE schedules_charge AS charge SET extra = true
WHERE position > 0 AND percent >= 100 AND EXISTS (
    SELECT FROM schedules_change AS change
    WHERE change.subledger = charge.subledger AND change.plan_id = charge.plan_id
      AND change.total IS NOT NULL AND change.created_at <= charge.created_at
);

-- The next review lifts a deadline that an extra has caused, and tells the hotel.
UPDATE schedules_plan AS plan SET review_at = created_at
WHERE deadline_at IS NOT NULL AND review_at IS NOT NULL AND EXISTS (
    SELECT FROM schedules_charge AS charge WHERE charge.subledger = plan.subledger AND plan_id = plan.id AND extra
);
