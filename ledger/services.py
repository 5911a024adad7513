"""Writes to the ledger."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.db import connection, transaction

from core import clock
from core.db.transaction import Transaction
from ledger.chart import GUARDED, Account, Code
from ledger.models import Balance, Entry, Rollup
from ledger.selectors import balances

ROLLED_TOGETHER = 50_000
_POST = """SELECT ledger_post(array_agg(
        (number, subledger, cause, kind, code, party, currency, amount, guarded)::ledger_leg ORDER BY number
    ), max(at))
    FROM (
        SELECT nextval('ledger_posting_number') AS number, *
        FROM json_to_recordset(%(rows)s) AS posting (cause uuid, kind text, currency text, at timestamptz, legs json)
    ) AS posting,
    json_to_recordset(legs) AS leg (subledger bigint, code text, party text, amount bigint, guarded boolean)
"""


class Move(NamedTuple):
    source: Account  # Debited.
    target: Account  # Credited.
    amount: int

    def reversed(self) -> "Move":
        return Move(self.target, self.source, self.amount)


class Posting(NamedTuple):
    kind: str
    cause: UUID
    currency: str
    moves: Sequence[Move]


def post(tx: Transaction, kind: str, cause: UUID, currency: str, *moves: Move) -> None:
    """Books the moves as one posting in each subledger that they touch, joined through `transit`."""
    _write(tx, Posting(kind, cause, currency, moves), clock.now())


def post_all(tx: Transaction, postings: Iterable[Posting], at: datetime) -> None:
    """Books under another time than now. A time in a closed month becomes the first moment that is still open."""
    tx.flush()  # Postings that are sent together share one time.
    for posting in postings:
        _write(tx, posting, at)
    tx.flush()


def balance_of(tx: Transaction, account: Account, currency: str) -> int:
    """Of a guarded account, with the transaction's own postings. A debt is negative."""
    tx.require(account.subledger)
    return tx.total((account.subledger, currency), account.code, lambda _: balances(account.subledger, currency))


def _write(tx: Transaction, posting: Posting, at: datetime) -> None:
    legs = []
    for account, amount in _changes(posting.moves).items():
        if amount:
            tx.require(account.subledger)
            tx.add_to_total((account.subledger, posting.currency), account.code, amount)
            legs.append({**account._asdict(), "amount": amount, "guarded": account.code in GUARDED})
    if legs:
        facts = {"kind": posting.kind, "cause": posting.cause, "currency": posting.currency, "at": at}
        tx.write(_POST, facts | {"legs": legs}, changes=(Entry, Balance))


def _changes(moves: Sequence[Move]) -> Counter[Account]:
    changes: Counter[Account] = Counter()
    for source, target, amount in moves:
        if amount < 0:
            raise ValueError(f"A posting cannot move {amount}")
        for account, change in ((source, -amount), (target, amount)):
            changes[account] += change
            changes[Account(account.subledger, Code.TRANSIT)] -= change
    return changes


@transaction.atomic
def roll_up() -> int:
    """Moves a batch of unrolled sums into the totals by hour, day, month and year."""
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
        (count,) = cursor.fetchone()
        cursor.execute("LOCK ledger_rollup IN EXCLUSIVE MODE")  # Readers of totals wait for the commit.
        return count
