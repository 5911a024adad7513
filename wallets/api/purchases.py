from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec

from core.api.paging import Page, PageQuery, newest_first
from core.api.routing import ApiRequest, Routes, found
from core.db.transaction import Transaction, reading
from core.fields import Amount, AmountOrZero, Body, Currency, Name, Text, check_currency, fill
from core.models import Subledger
from core.refusals import Refusal, Refused
from payments.api.merchants import merchant_for
from payments.models import Operation
from payments.providers.base import Kind
from payments.risk import paying_with
from payments.routing import Card
from wallets import purchases
from wallets.api.keys import once_in_wallet
from wallets.models import Pack, Purchase, Wallet, player_subledger

route = Routes("wallets", platform_only=True)


class NewPack(Body):
    id: Name
    merchant: Name
    credits: Amount
    prices: Annotated[dict[Currency, Amount], msgspec.Meta(min_length=1)]
    bonus_credits: AmountOrZero = 0


class PackView(msgspec.Struct):
    id: str
    merchant_id: str = msgspec.field(name="merchant")
    credits: int
    bonus_credits: int
    prices: dict[str, int]
    on_sale: bool


class NewPurchase(Body):
    pack: Name
    currency: Currency
    card: Card
    reference: Text | None = None


class PurchaseQuery(PageQuery):
    reference: Text | None = None


class NewCardRefund(Body):
    reason: Text
    expected_amount: Amount | None = None


class RefundView(msgspec.Struct):
    id: UUID
    status: Literal["pending", "succeeded", "failed"]
    amount: int
    provider_reference: str
    failure_code: str
    created_at: datetime


class PurchaseView(msgspec.Struct):
    id: UUID
    player: str
    pack: str
    reference: str
    status: str
    processing: Annotated[bool, msgspec.Meta(description="The provider's answer is not known yet.")]
    amount: int
    currency: str
    credits: int
    bonus_credits: int
    payment_id: UUID = msgspec.field(name="payment")
    payment_status: str
    failure_code: str
    action: dict[str, Any] | None
    refunded: int
    disputed: int
    refunds: list[RefundView]
    refund_offer: purchases.Offer
    created_at: datetime


def _show(tx: Transaction, purchase_id: UUID) -> PurchaseView:
    purchase = tx.get(Purchase, purchase_id)
    payment = purchases.payment_for(tx, purchase)
    refunds = Operation.of(tx, payment, kind=Kind.REFUND)
    return fill(
        PurchaseView,
        purchase,
        **{name: getattr(payment, name) for name in ("processing", "failure_code", "action", "refunded", "disputed")},
        player=payment.reference,
        payment_status=payment.status,
        refunds=[fill(RefundView, row, status="pending" if row.is_open else row.status) for row in refunds],
        refund_offer=purchases.offer(tx, purchase, payment),
    )


@route("POST", "packs", 201, keyed=False, fingerprint="create_pack")
def create_pack(call: ApiRequest, body: NewPack) -> PackView:
    """Safe to repeat: the same details again give the same pack."""
    for currency in body.prices:
        check_currency(currency, "prices")
    with reading() as tx:
        details = msgspec.structs.asdict(body) | {"merchant": merchant_for(tx, call, body.merchant)}

    def act(tx: Transaction, _: object) -> None:
        pack = Pack.objects.get_or_create(pk=body.id, defaults=details)[0]
        if any(getattr(pack, name) != value for name, value in details.items()):
            raise Refused(Refusal.ALREADY_EXISTS)

    return call.once_if_keyed(Subledger.named("pack", body.id), act, lambda tx, _: get_pack(call, body.id))


@route("GET", "packs/<pack>")
def get_pack(call: ApiRequest, pack: Name) -> PackView:
    return fill(PackView, found(Pack.objects.filter(pk=pack).first()))


@route("POST", "wallets/<player>/purchases", 201, keyed=True, fingerprint="buy_pack")
def buy_pack(call: ApiRequest, player: Name, body: NewPurchase) -> PurchaseView:
    """Charges the card and credits the wallet. It stays `started` while the outcome is unknown."""

    def act(tx: Transaction, purchase_id: UUID) -> None:
        purchases.buy(tx, player, purchase_id, body.pack, body.currency, body.card, body.reference or "")

    return once_in_wallet(call, player, act, _show, wait=True, **paying_with(body.card))


@route("GET", "wallets/<player>/purchases")
def list_purchases(call: ApiRequest, player: Name, query: PurchaseQuery) -> Page[PurchaseView]:
    """Newest first. Filter by `reference` to find a purchase whose answer was lost."""
    rows = Purchase.within(player_subledger(player).id)
    if query.reference is not None:
        rows = rows.filter(reference=query.reference)
    with reading() as tx:
        return newest_first(call, query, rows, lambda row: _show(tx, row.id))


@route("GET", "wallets/<player>/purchases/<purchase>")
def get_purchase(call: ApiRequest, player: Name, purchase: Name) -> PurchaseView:
    with reading() as tx:
        return _show(tx, found(found(Wallet.of(tx, player)).own(tx, Purchase, purchase)).id)


@route("POST", "wallets/<player>/purchases/<purchase>/refund", keyed=True, fingerprint="refund_purchase")
def refund_purchase(call: ApiRequest, player: Name, purchase: Name, body: NewCardRefund) -> PurchaseView:
    """Refunds the paid credits that the player still has to the card, and takes back the unspent bonus."""

    def act(tx: Transaction, refund_id: UUID) -> None:
        wallet = found(Wallet.of(tx, player))
        purchases.refund(
            tx, wallet, found(wallet.own(tx, Purchase, purchase)), refund_id, body.reason, body.expected_amount
        )

    return once_in_wallet(call, player, act, lambda tx, _: _show(tx, UUID(purchase)), wait=True)
