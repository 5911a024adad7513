from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import msgspec
from django.conf import settings
from django.db import connection

from core import limits
from core.api.openapi import one_of
from core.api.paging import Page, PageQuery, newest_first
from core.api.routing import ApiRequest, Routes, found
from core.db.group_commit import GroupCommit
from core.db.locks import LockBusy, lock_attempts
from core.db.transaction import Transaction, reading
from core.fields import Amount, Body, Name, Text, fill
from core.refusals import Refused
from wallets import spends
from wallets.api.keys import once_in_wallet
from wallets.models import ItemPrice, Spend, Wallet
from wallets.spends import Answer, Order, SpendView

route = Routes("wallets", platform_only=True)
BUSY = LockBusy()


class NewSpend(Body):
    item: Name
    expected_price: Amount


class Batch(Body):
    spends: Annotated[list[Order], msgspec.Meta(max_length=1000)]


class DeliveryReport(Body):
    result: Literal["delivered", "failed", "consumed"]


class ItemRefund(Body):
    reason: Text
    even_if_consumed: Annotated[bool, msgspec.Meta(description="Support's override.")] = False


class NewPrice(Body):
    price: Annotated[Amount | None, msgspec.Meta(description="Null lets the item cost what a spend says.")]


class PriceView(msgspec.Struct):
    item: str
    price: int | None


class RefusedSpend(msgspec.Struct):
    code: str
    detail: str


class BatchResults(msgspec.Struct):
    results: list[Annotated[Any, one_of(SpendView, RefusedSpend)]]


@dataclass
class SpendRequest:
    client_id: int
    orders: list[Order]
    # For each player whose token was asked for, the seconds until there is one. Zero means that it was taken.
    waits: dict[str, float] = field(default_factory=dict)


def _take_tokens(requests: Sequence[SpendRequest]) -> None:
    """A request counts once against each of its players' rate limits, even if a failed list runs it again."""
    uncounted = [
        (request, player)
        for request in requests
        for player in {order.player for order in request.orders} - request.waits.keys()
    ]
    buckets = [f"player:{player}" for _, player in uncounted]
    waits = limits.take(buckets, per_second=settings.PLAYER_SPENDS_PER_SECOND, burst=settings.PLAYER_SPEND_BURST)
    for (request, player), wait in zip(uncounted, waits, strict=True):
        request.waits[player] = wait


def _spend_singly(requests: Sequence[SpendRequest], *, wait: bool) -> list[Answer | LockBusy]:
    _take_tokens(requests)
    admitted = [(it.client_id, it.orders[0]) for it in requests if not it.waits[it.orders[0].player]]
    answers = iter(spends.spend(admitted, wait=wait))
    return [
        Answer(limits.too_fast(delay)) if (delay := it.waits[it.orders[0].player]) else next(answers) for it in requests
    ]


_spend_with_others = GroupCommit[SpendRequest, Answer](_spend_singly)  # They share one statement and one commit.


def _spend_batch(request: SpendRequest) -> list[SpendView | Refused]:
    """The spends of a wallet that is locked are tried again after the others, apart from any other request."""
    _take_tokens([request])
    outcomes: list[SpendView | Refused] = [
        limits.too_fast(delay) if (delay := request.waits[order.player]) else BUSY for order in request.orders
    ]
    for wait in lock_attempts():
        if not (left := [place for place, outcome in enumerate(outcomes) if outcome is BUSY]):
            break
        asked = [(request.client_id, request.orders[place]) for place in left]
        for place, answer in zip(left, spends.spend(asked, wait=wait), strict=True):
            outcomes[place] = BUSY if isinstance(answer, LockBusy) else answer.outcome
        connection.close()
    return outcomes


@route("POST", "wallets/<player>/spends", 201, keyed=True, fingerprint="spend")
def spend_credits(call: ApiRequest, player: Name, body: NewSpend) -> SpendView:
    """Takes free credits first, soonest expiry first, and then paid ones, oldest first."""
    order = Order(player, body.item, body.expected_price, call.key_text)
    outcome, call.replayed = _spend_with_others(SpendRequest(call.client.pk, [order]))
    if isinstance(outcome, Refused):
        raise outcome
    return outcome


@route("POST", "spends/batch")
def spend_in_batch(call: ApiRequest, body: Batch) -> BatchResults:
    """Each spend is judged on its own. The batch counts once against each of its players' rate limits."""
    outcomes = _spend_batch(SpendRequest(call.client.pk, body.spends))
    return BatchResults([RefusedSpend(it.refusal.code, str(it)) if isinstance(it, Refused) else it for it in outcomes])


@route("GET", "spends/undelivered")
def list_undelivered_spends(call: ApiRequest, query: PageQuery) -> Page[SpendView]:
    """The spends that have had no delivery report for an hour, newest first."""
    return newest_first(call, query, spends.undelivered(), lambda spent: fill(SpendView, spent))


def _find(tx: Transaction, player: str, spend: str) -> tuple[Wallet, Spend]:
    wallet = found(Wallet.of(tx, player))
    return wallet, found(wallet.own(tx, Spend, spend))


def _show(tx: Transaction, player: str, spend: str) -> SpendView:
    return fill(SpendView, _find(tx, player, spend)[1], player=player)


@route("GET", "wallets/<player>/spends/<spend>")
def get_spend(call: ApiRequest, player: Name, spend: Name) -> SpendView:
    """`balance` is the wallet's just after the spend."""
    with reading() as tx:
        return _show(tx, player, spend)


@route("POST", "wallets/<player>/spends/<spend>/delivery", keyed=False, fingerprint="report_delivery")
def report_delivery(call: ApiRequest, player: Name, spend: Name, body: DeliveryReport) -> SpendView:
    """From the inventory service. `failed` returns the credits, and so needs an `Idempotency-Key`."""
    return once_in_wallet(
        call,
        player,
        lambda tx, _: spends.report_delivery(tx, *_find(tx, player, spend), body.result),
        lambda tx, _: _show(tx, player, spend),
        needs_key=body.result == "failed",
    )


@route("POST", "wallets/<player>/spends/<spend>/refund", keyed=True, fingerprint="refund_spend")
def refund_spend(call: ApiRequest, player: Name, spend: Name, body: ItemRefund) -> SpendView:
    """Returns the credits to the lots that they came from. A consumed item is refused, unless overridden."""
    return once_in_wallet(
        call,
        player,
        lambda tx, _: spends.refund(tx, *_find(tx, player, spend), body.reason, even_if_consumed=body.even_if_consumed),
        lambda tx, _: _show(tx, player, spend),
    )


@route("PUT", "items/<item>")
def set_item_price(call: ApiRequest, item: Name, body: NewPrice) -> PriceView:
    """From the catalogue service. A spend that expects another price is refused."""
    if body.price is None:
        ItemPrice.objects.filter(pk=item).delete()
    else:
        ItemPrice.objects.update_or_create(pk=item, defaults={"price": body.price})
    return PriceView(item, body.price)
