from core.invariants import invariant, offenders


@invariant("A payment's hold adds up, and its figures are those of its operations and disputes")
def payments_add_up() -> list[str]:
    return offenders(
        """SELECT p.id AS payment, authorized, captured, remaining, released, refunded, disputed
           FROM payments_payment p LEFT JOIN (
               SELECT o.subledger, payment_id,
                   sum(o.amount) FILTER (WHERE kind = 'capture'
                       OR kind = 'authorize' AND automatic AND o.status = 'succeeded') AS captures,
                   sum(o.amount) FILTER (WHERE kind = 'refund') AS refunds
               FROM payments_operation o JOIN payments_payment q ON (q.subledger, q.id) = (o.subledger, payment_id)
               WHERE o.status <> 'failed' GROUP BY 1, 2
           ) o ON (o.subledger, o.payment_id) = (p.subledger, p.id) LEFT JOIN (
               SELECT subledger, payment_id, sum(withdrawn) AS withdrawn FROM payments_dispute GROUP BY 1, 2
           ) d ON (d.subledger, d.payment_id) = (p.subledger, p.id)
           WHERE captured + remaining + released <> authorized OR refunded > captured
              OR (captured, refunded + over_refunded, disputed)
                 <> (coalesce(captures, 0), coalesce(refunds, 0), coalesce(withdrawn, 0))"""
    )


@invariant("The ledger holds for each payment what the payment says")
def payments_match_ledger() -> list[str]:
    return offenders(
        """SELECT p.id AS payment, remaining, held, unsettled, pending, at_provider
           FROM payments_payment p LEFT JOIN (
               SELECT subledger, cause,
                   sum(amount) FILTER (WHERE account = 'held') AS held,
                   sum(amount) FILTER (WHERE account = 'pending') AS pending,
                   -sum(amount) FILTER (
                       WHERE account IN ('authorized', 'clearing', 'refunds_due') AND kind <> 'dispute_fee'
                   ) AS at_provider
               FROM ledger_entry WHERE currency <> 'credits' GROUP BY 1, 2
           ) e ON (e.subledger, e.cause) = (p.subledger, p.id)
           WHERE (remaining, unsettled, remaining + captured - refunded - over_refunded - disputed)
              <> (coalesce(held, 0), coalesce(pending, 0), coalesce(at_provider, 0))"""
    )


@invariant("Each payout that has not failed took its amount from the merchant, once")
def payouts_match_ledger() -> list[str]:
    return offenders(
        """SELECT o.id AS payout, o.amount, taken FROM payments_operation o LEFT JOIN (
               SELECT subledger, cause, -sum(amount) AS taken FROM ledger_entry
               WHERE account IN ('available', 'debt') AND kind LIKE 'payout%%' GROUP BY 1, 2
           ) e ON (e.subledger, e.cause) = (o.subledger, o.id)
           WHERE kind = 'payout'
             AND coalesce(taken, 0) <> CASE status WHEN 'failed' THEN 0 ELSE o.amount - returned END"""
    )


@invariant("Every unfinished operation, hold and unsettled capture has a time at which a job looks at it")
def nothing_is_forgotten() -> list[str]:
    return offenders(
        """WITH moving AS (SELECT subledger, payment_id FROM payments_operation WHERE run_at IS NOT NULL)
           SELECT id AS operation, status FROM payments_operation o
           WHERE status NOT IN ('succeeded', 'failed') AND run_at IS NULL
             AND NOT EXISTS (SELECT FROM moving m WHERE (m.subledger, m.payment_id) = (o.subledger, o.payment_id))"""
    ) + offenders(
        """SELECT id AS payment, status, remaining, unsettled FROM payments_payment p
           WHERE remaining > 0 AND expires_at IS NULL
              OR (unsettled > 0 AND settle_at IS NULL OR status IN ('processing', 'requires_action'))
              AND NOT EXISTS (
                  SELECT FROM payments_operation o
                  WHERE (o.subledger, o.payment_id) = (p.subledger, p.id) AND run_at IS NOT NULL
              )"""
    )
