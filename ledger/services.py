"""Writes to the ledger."""

from collections import Counter
from typing import NamedTuple
from uuid import UUID

import msgspec
from django.db import connection, transaction

from core import clock
from ledger.chart import GUARDED, Account, Code
from ledger.models import Rollup

ROLLED_TOGETHER = 50_000


class Move(NamedTuple):
    source: Account  # Debited.
    target: Account  # Credited.
    amount: int

    def reversed(self) -> "Move":
        return Move(self.target, self.source, self.amount)


def post(kind: str, cause: UUID, currency: str, *moves: Move) -> None:
    """Books the moves as one posting in each subledger that they touch, joined through `transit`."""
    amounts: Counter[Account] = Counter()
    for source, target, amount in moves:
        if amount < 0:
            raise ValueError(f"A {kind} cannot move {amount}")
        for account, change in ((source, -amount), (target, amount)):
            amounts[account] += change
            amounts[Account(account.subledger, Code.TRANSIT)] -= change
    legs = [
        {**account._asdict(), "amount": amount, "guarded": account.code in GUARDED}
        for account, amount in amounts.items()
        if amount
    ]
    if not legs:
        return
    with connection.cursor() as cursor:
        cursor.execute(
            """SELECT ledger_post(array_agg((
                   posting.number, subledger, %s, %s, code, party, %s, amount, guarded)::ledger_leg), %s)
               FROM (SELECT nextval('ledger_posting_number')) AS posting (number), jsonb_to_recordset(%s)
                   AS leg (subledger bigint, code text, party text, amount bigint, guarded boolean)""",
            [cause, kind, currency, clock.now(), msgspec.json.encode(legs).decode()],
        )


@transaction.atomic
def roll_up() -> int:
    """Moves a batch of unrolled sums into the hourly, daily and monthly totals."""
    with connection.cursor() as cursor:
        cursor.execute("LOCK ledger_rollup IN SHARE ROW EXCLUSIVE MODE")  # Two at once could deadlock.
        cursor.execute(
            """WITH taken AS (
                   DELETE FROM ledger_unrolled WHERE id IN (SELECT id FROM ledger_unrolled LIMIT %s) RETURNING *
               ), added AS (
                   INSERT INTO ledger_rollup (span, starts_at, account, party, currency, kind, amount)
                   SELECT span, date_trunc(span, starts_at, 'UTC'), account, party, currency, kind, sum(amount)
                   FROM taken, unnest(%s::text[]) AS span GROUP BY 1, 2, 3, 4, 5, 6
                   ON CONFLICT (span, party, starts_at, account, currency, kind)
                   DO UPDATE SET amount = ledger_rollup.amount + excluded.amount
               )
               SELECT count(*) FROM taken""",
            [ROLLED_TOGETHER, Rollup.Span.values],
        )
        return cursor.fetchone()[0]
