from datetime import datetime
from uuid import UUID

import msgspec

from core.api.clients import require_merchant, sees
from core.api.paging import Page, PageQuery, newest_first
from core.api.routing import ApiRequest, Routes, found
from core.db.transaction import reading
from core.fields import Amount, Body, Currency, Name, check_currency, fill
from core.refusals import Invalid
from payments.api.merchants import merchant_for
from payments.api.payments import OperationView, show_operation
from payments.merchants import payouts
from payments.models import Merchant, Operation, Transfer
from payments.providers.base import Kind

route = Routes("payouts")


class NewPayout(Body):
    merchant: Name
    amount: Amount
    currency: Currency


class NewTransfer(Body):
    payer: Name = msgspec.field(name="from")
    payee: Name = msgspec.field(name="to")
    amount: Amount
    currency: Currency


class PayoutQuery(PageQuery):
    merchant: Name


class TransferView(msgspec.Struct):
    id: UUID
    payer_id: str = msgspec.field(name="from")
    payee_id: str = msgspec.field(name="to")
    amount: int
    currency: str
    created_at: datetime


@route("POST", "payouts", 201, keyed=True, fingerprint="create_payout")
def create_payout(call: ApiRequest, body: NewPayout) -> OperationView:
    """Takes the amount from the available funds at once, and puts it back if the payout fails or returns."""
    check_currency(body.currency)
    require_merchant(call.client, body.merchant)
    return call.once(
        Merchant(id=body.merchant).subledger,
        lambda tx, payout_id: payouts.pay_out(
            tx, Merchant.named(tx, body.merchant), payout_id, body.amount, body.currency
        ),
        lambda tx, payout_id: show_operation(tx.get(Operation, payout_id)),
        wait=True,
    )


@route("GET", "payouts")
def list_payouts(call: ApiRequest, query: PayoutQuery) -> Page[OperationView]:
    with reading() as tx:
        merchant = merchant_for(tx, call, query.merchant)
    return newest_first(
        call, query, Operation.within(merchant.subledger.id).filter(merchant=merchant, kind=Kind.PAYOUT), show_operation
    )


@route("GET", "payouts/<payout>")
def get_payout(call: ApiRequest, payout: Name) -> OperationView:
    record = found(Operation.with_id(payout).first())
    return show_operation(
        found(record if record.kind == Kind.PAYOUT and sees(call.client, record.merchant_id) else None)
    )


@route("POST", "transfers", 201, keyed=True, fingerprint="create_transfer")
def create_transfer(call: ApiRequest, body: NewTransfer) -> TransferView:
    """Moves available funds from one merchant to another."""
    check_currency(body.currency)
    with reading() as tx:
        payer, payee = merchant_for(tx, call, body.payer, "from"), Merchant.named(tx, body.payee, "to")
    if payer == payee:
        raise Invalid("to", "Expected another merchant than `from`")
    return call.once(
        payer.subledger,
        lambda tx, transfer_id: payouts.transfer(tx, payer, payee, transfer_id, body.amount, body.currency),
        lambda tx, transfer_id: fill(TransferView, tx.get(Transfer, transfer_id)),
        also_lock=[payee.subledger],
    )
