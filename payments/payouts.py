"""Money that leaves a merchant's available funds. The caller holds the merchants' subledgers."""

from datetime import timedelta
from uuid import UUID

from core import clock
from core.events.outbox import emit
from core.ids import derived_id
from core.locks import lock
from core.refusals import Refusal, Refused
from core.unit import unit_of_work
from ledger.chart import Account, Code
from ledger.models import Balance
from ledger.services import post
from payments import effects, funds, history, turns
from payments.models import Merchant, Operation, Transfer
from payments.providers.base import Kind
from payments.routing import check_unit, connected


def pay_out(merchant: Merchant, payout_id: UUID, amount: int, currency: str) -> None:
    if not merchant.payout_account:
        raise Refused(Refusal.NO_PAYOUT_ACCOUNT)
    check_unit(connected(merchant.payout_provider, "merchant"), amount, currency)
    payout = Operation.objects.create(
        id=payout_id,
        subledger=merchant.subledger.id,
        merchant=merchant,
        kind=Kind.PAYOUT.value,
        provider=merchant.payout_provider,
        payout_account=merchant.payout_account,
        amount=amount,
        currency=currency,
    )
    effects.accept_payout(payout, forced=False)
    turns.start(payout)
    history.note_operation(None, payout, "payout.requested")


@unit_of_work()
def pay_out_on_schedule(merchant_id: str) -> None:
    """Pays out all that is available. Run twice, it finds nothing left."""
    subledger = Merchant(id=merchant_id).subledger
    lock(subledger)
    merchant = Merchant.objects.get(pk=merchant_id)
    now = clock.now()
    if merchant.payout_account and merchant.payout_every_days:
        provider = connected(merchant.payout_provider, "merchant")
        for funds_in in Balance.within(subledger.id).filter(account=Code.AVAILABLE).order_by("currency"):
            if amount := funds_in.balance - funds_in.balance % provider.step(funds_in.currency):
                payout_id = derived_id(subledger.id, "scheduled", funds_in.currency, now)
                pay_out(merchant, payout_id, amount, funds_in.currency)
    scheduled = Merchant.objects.filter(pk=merchant_id, payout_every_days__gt=0)
    scheduled.update(next_payout_at=now + timedelta(days=merchant.payout_every_days))


def transfer(payer: Merchant, payee: Merchant, transfer_id: UUID, amount: int, currency: str) -> None:
    transit = Account(payer.subledger.id, Code.TRANSIT)
    debits = funds.debit(payer.id, amount, currency, transit)
    credits = funds.credit(payee.id, amount, currency, transit)
    post("transfer", transfer_id, currency, *debits, *credits)
    Transfer.objects.create(
        id=transfer_id, subledger=transit.subledger, payer=payer, payee=payee, amount=amount, currency=currency
    )
    facts = {"id": transfer_id, "from": payer.id, "to": payee.id, "amount": amount, "currency": currency}
    emit(transit.subledger, "transfer.sent", facts, merchant=payer.id)
    emit(payee.subledger.id, "transfer.received", facts, merchant=payee.id)
