from datetime import timedelta

from core import clock
from core.invariants import invariant, offenders


@invariant("A plan's paid - refunded + open + waived is its total, and agrees with its charges and payments")
def plans_add_up() -> list[str]:
    return offenders(
        """SELECT booking, total, paid, p.refunded, open, waived, captured, sent_back, running, unpaid
           FROM schedules_plan p LEFT JOIN (
               SELECT subledger, plan_id,
                   coalesce(sum(amount) FILTER (WHERE status = 'in_progress'), 0) AS running,
                   coalesce(sum(amount) FILTER (WHERE status IN ('scheduled', 'queued', 'failed')), 0) AS unpaid,
                   count(*) FILTER (WHERE status IN ('scheduled', 'queued')) AS waiting
               FROM schedules_charge GROUP BY 1, 2
           ) c ON (c.subledger, c.plan_id) = (p.subledger, p.id) LEFT JOIN (
               SELECT c.subledger, plan_id, sum(captured) AS captured, sum(disputed) AS disputed,
                   sum(refunded + over_refunded) AS sent_back
               FROM schedules_charge c JOIN payments_payment a ON (a.subledger, a.owner) = (c.subledger, c.id)
               WHERE rejected_by = '' GROUP BY 1, 2
           ) a ON (a.subledger, a.plan_id) = (p.subledger, p.id)
           WHERE paid - p.refunded + open + waived <> total
              OR (paid, p.disputed) <> (coalesce(captured, 0), coalesce(a.disputed, 0))
              OR refund_owed <> greatest(p.refunded - coalesce(sent_back, 0) - refunded_elsewhere - p.disputed, 0)
              OR p.refunded < greatest(sent_back + refunded_elsewhere, promised)
              OR CASE WHEN status IN ('cancelled', 'declined') THEN open <> running OR waiting > 0
                      ELSE open IS DISTINCT FROM running + unpaid END"""
    )


@invariant("Every plan with money open has a charge lined up, one open attempt or a deadline, or is listed as owing")
def no_plan_is_forgotten() -> list[str]:
    """Only a failed extra, or a failure during the stay, is left owing. The hotel's date can be a day ahead."""
    return offenders(
        """SELECT booking, status, open, attempts AS open_attempts, running FROM schedules_plan p JOIN (
               SELECT c.subledger, plan_id, count(a.id) AS attempts, count(c.run_at) AS lined_up,
                   count(*) FILTER (WHERE c.status = 'in_progress') AS running,
                   bool_and(extra) FILTER (WHERE c.status = 'failed') AS only_extras_failed
               FROM schedules_charge c LEFT JOIN payments_payment a
                   ON (a.subledger, a.owner) = (c.subledger, c.id) AND a.status IN ('processing', 'requires_action')
               GROUP BY 1, 2
           ) c ON (c.subledger, c.plan_id) = (p.subledger, p.id)
           WHERE attempts <> running OR running > 1
              OR open > 0 AND running + lined_up = 0 AND CASE
                  WHEN deadline_at IS NOT NULL THEN review_at IS NULL
                  ELSE status <> 'past_due' OR only_extras_failed IS NULL OR NOT only_extras_failed AND check_in > %s
              END""",
        clock.now().date() + timedelta(days=1),
    )
