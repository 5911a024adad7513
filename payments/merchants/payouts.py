"""Money that leaves a merchant's available funds."""

from datetime import timedelta
from uuid import UUID

from core import clock
from core.db.transaction import Transaction, locking
from core.events.outbox import emit
from core.ids import derived_id
from core.refusals import Refused
from ledger.chart import Account, Code
from ledger.models import Balance
from ledger.services import post
from payments import history
from payments.merchants import funds
from payments.models import Merchant, Operation, Transfer
from payments.operations import postings, queue
from payments.providers.base import Kind
from payments.refusals import PaymentRefusal
from payments.routing import check_unit, connected


def pay_out(tx: Transaction, merchant: Merchant, payout_id: UUID, amount: int, currency: str) -> None:
    if not merchant.payout_account:
        raise Refused(PaymentRefusal.NO_PAYOUT_ACCOUNT)
    check_unit(connected(merchant.payout_provider, "merchant"), amount, currency)
    payout = Operation(
        id=payout_id,
        subledger=merchant.subledger.id,
        merchant=merchant,
        kind=Kind.PAYOUT.value,
        provider=merchant.payout_provider,
        payout_account=merchant.payout_account,
        amount=amount,
        currency=currency,
    )
    tx.save(payout)
    postings.accept_payout(tx, payout, forced=False)
    queue.start(tx, payout)
    history.note_operation(tx, None, payout, "payout.requested")


def pay_out_on_schedule(merchant_id: str) -> None:
    """Pays out all that is available. Run twice, it finds nothing left."""
    subledger = Merchant(id=merchant_id).subledger
    with locking(subledger) as tx:
        merchant, now = Merchant.named(tx, merchant_id), clock.now()
        if merchant.payout_account and merchant.payout_every_days:
            provider = connected(merchant.payout_provider, "merchant")
            available = tx.filter(Balance, subledger.id, account=Code.AVAILABLE.value)
            for currency, balance in sorted((row.currency, row.balance) for row in available):
                if amount := balance - balance % provider.step(currency):
                    pay_out(tx, merchant, derived_id(subledger.id, "scheduled", currency, now), amount, currency)
        scheduled = Merchant.objects.filter(pk=merchant_id, payout_every_days__gt=0)
        scheduled.update(next_payout_at=now + timedelta(days=merchant.payout_every_days))


def transfer(tx: Transaction, payer: Merchant, payee: Merchant, transfer_id: UUID, amount: int, currency: str) -> None:
    transit = Account(payer.subledger.id, Code.TRANSIT)
    debits = funds.debit(tx, payer.id, amount, currency, transit)
    credits = funds.credit(tx, payee.id, amount, currency, transit)
    post(tx, "transfer", transfer_id, currency, *debits, *credits)
    tx.save(
        Transfer(
            id=transfer_id, subledger=transit.subledger, payer=payer, payee=payee, amount=amount, currency=currency
        )
    )
    facts = {"id": transfer_id, "from": payer.id, "to": payee.id, "amount": amount, "currency": currency}
    emit(tx, transit.subledger, "transfer.sent", facts, merchant=payer.id)
    emit(tx, payee.subledger.id, "transfer.received", facts, merchant=payee.id)
