"""How a person ends a break."""

from uuid import UUID

from core.db.transaction import Transaction
from core.ids import subledger_of
from core.refusals import Invalid, Refusal, Refused
from ledger.chart import Code
from ledger.models import Entry
from payments.reconciliation import bank, postings
from payments.reconciliation.models import Break, Match, Row

ACCOUNTS = {Break.Status.ADJUSTED: Code.ADJUSTMENTS, Break.Status.WRITTEN_OFF: Code.WRITE_OFFS}
# Where the difference lies until then.
PAYOUT_ACCOUNTS = {Break.Kind.PAYOUT_DIFFERS: Code.PROVIDER_BALANCE, Break.Kind.ARRIVAL_DIFFERS: Code.IN_TRANSIT}


def resolve(tx: Transaction, break_id: UUID, ending: Break.Status, *, reason: str, by: str) -> postings.Legs:
    """An adjustment or a write-off takes the provider's word, and books the difference. A dismissal books nothing."""
    if not reason.strip():
        raise Invalid("reason", "Say why")
    found = tx.get(Break, break_id)
    if found.status != Break.Status.OPEN:
        raise Refused(Refusal.ALREADY_RESOLVED)
    if ending not in ACCOUNTS and not can_dismiss(found):
        raise Refused(Refusal.INVALID, "This money is in our books, so it must be adjusted or written off.")
    if ending in ACCOUNTS and not can_book(found):
        raise Refused(Refusal.INVALID, "Another version of this row is booked, so this one can only be dismissed.")
    legs = _settle(found, ACCOUNTS[ending]) if ending in ACCOUNTS else postings.Legs()
    postings.book(tx, postings.RESOLVED, found.id, found.provider, legs)
    found.close(ending, reason=reason, by=by)
    tx.save(found)
    if found.row_id:
        bank.compare_with_rows(found.provider, [Row.within(found.subledger).get(pk=found.row_id).batch])
    return legs


def can_dismiss(found: Break) -> bool:
    return found.kind not in (Break.Kind.OURS_ONLY, Break.Kind.ARRIVAL_DIFFERS)


def can_book(found: Break) -> bool:
    """A provider may really pay twice, but two versions of one row cannot both be true."""
    if not found.row_id or found.kind == Break.Kind.DUPLICATE:
        return True
    rows = Row.within(found.subledger)
    return not rows.filter(key=rows.get(pk=found.row_id).key, booked=True).exists()


def _settle(found: Break, account: Code) -> postings.Legs:
    legs = postings.Legs()
    if found.payout_id:
        legs[PAYOUT_ACCOUNTS[Break.Kind(found.kind)], found.currency] -= found.amount
        legs[account, found.currency] += found.amount
    if found.row_id:
        row = Row.within(found.subledger).get(pk=found.row_id)
        row.booked = True
        row.save()
        figures = postings.Figures(*(getattr(row, name) for name in postings.Figures._fields))
        legs.update(postings.row_legs(figures, account))
    if found.cause and found.entry and not Match.within(found.subledger).filter(entry=found.entry).exists():
        entry = Entry.within(subledger_of(found.cause)).get(pk=found.entry)
        Match.objects.create(subledger=found.subledger, entry=entry.id, row=found.row_id)
        legs[Code.CLEARING, entry.currency] -= entry.amount
        legs[account, entry.currency] += entry.amount
    return legs
