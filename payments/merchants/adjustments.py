"""Manual adjustments, their reversal, and the write-off of a merchant's debt.

They may touch only accounts that no other record mirrors, so none can break what the audit checks.
"""

from datetime import date, timedelta

from core import clock
from core.db.transaction import Transaction
from core.fields import check_currency
from core.ids import random_id
from core.models import Subledger
from core.money import MAX_AMOUNT, display
from core.refusals import Invalid, Refusal, Refused
from ledger import calendar
from ledger.chart import Account, Code
from ledger.models import Adjustment
from ledger.refusals import LedgerRefusal
from ledger.selectors import balances
from ledger.services import Move, Posting, post_all
from payments.merchants import funds
from payments.models import Merchant
from payments.models.merchants import ProviderName

BOOKS = Subledger.named("platform", "adjustments")
FUNDS = (Code.AVAILABLE, Code.DEBT)
OF_MERCHANTS = (*FUNDS, Code.PLATFORM_FEES)
OF_PROVIDERS = (Code.PROVIDER_FEES, Code.CONVERSION, Code.WRITE_OFFS)
PARTYLESS = (Code.BANK, Code.WRITE_OFFS, Code.ADJUSTMENTS)
ADJUSTABLE = {*OF_MERCHANTS, *OF_PROVIDERS, *PARTYLESS}


def check(draft: Adjustment) -> None:
    """What can be known before anyone approves."""
    check_currency(draft.currency)
    if not 0 < draft.amount <= MAX_AMOUNT:
        raise Invalid("amount", "Expected an amount above zero, of at most twelve digits")
    if not draft.reason.strip():
        raise Invalid("reason", "Say why")
    if not date(2000, 1, 1) <= draft.dated <= calendar.today():
        raise Invalid("dated", "Expected today or an earlier day")
    _check_side("debit", draft.debit, draft.debit_party)
    _check_side("credit", draft.credit, draft.credit_party)
    same_account = draft.debit == draft.credit or {draft.debit, draft.credit} <= {*FUNDS}
    if same_account and draft.debit_party == draft.credit_party:
        raise Invalid("credit", "Expected another account than the one debited")
    if draft.credit == Code.DEBT and not draft.reverses:
        debt = -balances(Merchant(id=draft.credit_party).subledger.id, draft.currency)[Code.DEBT]
        if draft.amount > debt:
            raise Refused(LedgerRefusal.EXCEEDS_DEBT, f"The merchant owes {display(debt, draft.currency)}.")
    if draft.reverses and (draft.reverses.reverses_id or reversal_of(draft.reverses)):
        raise Refused(LedgerRefusal.ALREADY_REVERSED)


def _check_side(side: str, account: str, party: str) -> None:
    if account not in ADJUSTABLE:
        raise Invalid(side, "This account changes only through its payments, wallets or breaks")
    if account in OF_MERCHANTS:
        if not Merchant.objects.filter(pk=party).exists():
            raise Invalid(f"{side}_party", "Expected a merchant's ID")
        return
    parties = ProviderName.values * (account in OF_PROVIDERS) + [""] * (account in PARTYLESS)
    if party not in parties:
        raise Invalid(f"{side}_party", f"Expected {' or '.join(name or 'no party' for name in parties)}")


def reversal_of(adjustment: Adjustment) -> Adjustment | None:
    return Adjustment.within(adjustment.subledger).filter(reverses=adjustment).first()


def opposite(original: Adjustment, reason: str) -> Adjustment:
    """The draft that reverses an adjustment. It belongs to the same day."""
    return Adjustment(
        dated=original.dated,
        debit=original.credit,
        debit_party=original.credit_party,
        credit=original.debit,
        credit_party=original.debit_party,
        amount=original.amount,
        currency=original.currency,
        reason=reason,
        reverses=original,
    )


def adjust(tx: Transaction, draft: Adjustment, *, asked_by: str, approved_by: str) -> Adjustment:
    """Posts on the day that the draft names or, if that is closed, on the first that is open."""
    if approved_by in ("", asked_by):
        raise Refused(Refusal.FORBIDDEN, "An adjustment needs a second person's approval.")
    sides = (draft.debit, draft.debit_party), (draft.credit, draft.credit_party)
    tx.lock(BOOKS, *(Merchant(id=party).subledger for account, party in sides if account in FUNDS))
    check(draft)
    draft.id, draft.subledger = random_id(BOOKS.id), BOOKS.id
    draft.asked_by, draft.approved_by = asked_by, approved_by
    tx.save(draft)

    amount, currency, between = draft.amount, draft.currency, Account(BOOKS.id, Code.TRANSIT)
    if draft.debit in FUNDS:
        debits = funds.debit(tx, draft.debit_party, amount, currency, between, forced=True)
    else:
        debits = [Move(Account(BOOKS.id, Code(draft.debit), draft.debit_party), between, amount)]
    if draft.credit in FUNDS:
        credits = funds.credit(tx, draft.credit_party, amount, currency, between)
    else:
        credits = [Move(between, Account(BOOKS.id, Code(draft.credit), draft.credit_party), amount)]
    at = min(calendar.end_of(draft.dated) - timedelta(microseconds=1), clock.now())
    post_all(tx, [Posting("adjustment", draft.id, currency, debits + credits)], at)
    return draft
