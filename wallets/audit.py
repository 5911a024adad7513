from core.invariants import invariant, offenders


@invariant("A wallet's accounts equal its lots, its parked refunds and its debt, and debt leaves no credits")
def wallets_match_lots() -> list[str]:
    return offenders(
        """SELECT name AS wallet, account, sum(in_ledger) AS ledger, sum(in_lots) AS lots FROM (
               SELECT subledger, account, balance AS in_ledger, 0 AS in_lots
                   FROM ledger_balance WHERE currency = 'credits'
               UNION ALL SELECT subledger, CASE WHEN paid THEN 'paid' ELSE 'free' END, 0, remaining FROM wallets_lot
               UNION ALL SELECT subledger, 'owed', 0, -debt FROM wallets_lot WHERE debt > 0
               UNION ALL SELECT subledger, 'parked', 0, lots[i][2]
                   FROM wallets_cardrefund, generate_subscripts(lots, 1) AS i WHERE status = 'parked'
           ) AS both_sides LEFT JOIN core_subledger ON id = subledger
           GROUP BY subledger, name, account HAVING sum(in_ledger) <> sum(in_lots)"""
    ) + offenders(
        """SELECT subledger, sum(debt) AS debt, sum(remaining) AS credits FROM wallets_lot
           GROUP BY 1 HAVING sum(debt) > 0 AND sum(remaining) > 0"""
    )


@invariant("A purchase is credited, once, exactly when its card was charged")
def purchases_match_payments() -> list[str]:
    return offenders(
        """SELECT p.id AS purchase, p.status, payment.status AS payment, credited FROM wallets_purchase p
           LEFT JOIN payments_payment payment ON (payment.subledger, payment.owner) = (p.subledger, p.id)
           LEFT JOIN (
               SELECT subledger, cause, sum(amount) AS credited FROM ledger_entry
               WHERE kind = 'purchase' AND amount > 0 GROUP BY 1, 2
           ) e ON (e.subledger, e.cause) = (p.subledger, p.id)
           WHERE coalesce(credited, 0)
               IS DISTINCT FROM sign(authorized) * (rejected_by = '')::int * (credits + bonus_credits)"""
    )


@invariant("Every spend is debited once, and is delivered, refunded, or waiting with its event in the outbox")
def spends_are_accounted_for() -> list[str]:
    return offenders(
        """SELECT s.id AS spend, status, price, spent FROM wallets_spend s FULL JOIN (
               SELECT subledger, cause, sum(amount) AS spent FROM ledger_entry WHERE account = 'spent' GROUP BY 1, 2
           ) e ON (e.subledger, e.cause) = (s.subledger, s.id)
           WHERE spent IS DISTINCT FROM CASE status WHEN 'refunded' THEN 0 ELSE price END"""
    ) + offenders(
        """SELECT id AS spend, status FROM wallets_spend s WHERE status = 'pending' AND NOT EXISTS (
               SELECT FROM core_event e
               WHERE e.subledger = s.subledger AND data ->> 'id' = s.id::text AND type LIKE 'spend.%%'
           )"""
    )


@invariant("Every purchase and lone payment has the idempotency key that made it")
def records_have_keys() -> list[str]:
    return offenders(
        """SELECT id AS record FROM (
               SELECT subledger, id FROM wallets_purchase
               UNION ALL SELECT subledger, id FROM payments_payment WHERE product = 'card'
           ) AS made WHERE NOT EXISTS (
               SELECT FROM core_request r WHERE (r.subledger, r.id) = (made.subledger, made.id) AND refusal = ''
           )"""
    )


@invariant("A purchase's deferred revenue is the price of the credits that its lot had when it was last valued")
def paid_credits_are_valued() -> list[str]:
    return offenders(
        """SELECT p.id AS purchase, remaining, valued, deferred FROM wallets_purchase p
           JOIN wallets_lot lot ON (lot.subledger, origin) = (p.subledger, p.id) AND paid LEFT JOIN (
               SELECT subledger, cause, sum(amount) AS deferred FROM ledger_entry
               WHERE account = 'deferred_revenue' GROUP BY 1, 2
           ) e ON (e.subledger, e.cause) = (p.subledger, p.id)
           WHERE valued < remaining
              OR coalesce(deferred, 0) <> amount - div(amount::numeric * (p.credits - valued), p.credits)"""
    )
