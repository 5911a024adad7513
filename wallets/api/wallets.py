from datetime import datetime
from typing import Annotated
from uuid import UUID

import msgspec

from core.api.paging import Page, PageQuery, next_url, position_in
from core.api.routing import ApiRequest, Routes, found
from core.db.transaction import Transaction
from core.fields import Amount, Body, Name, Text, fill
from core.ids import subledger_of
from wallets import lots, selectors, services
from wallets.api.keys import once_in_wallet
from wallets.models import Lot, Wallet

route = Routes("wallets", platform_only=True)


class NewGrant(Body):
    credits: Amount
    reason: Text | None = None
    expires_at: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class Freeze(Body):
    frozen: bool
    reason: Text


class WalletView(selectors.Holdings):
    player: str
    frozen: bool
    blocked: bool


class GrantView(msgspec.Struct):
    id: UUID
    player: str
    credits: int
    reason: str
    expires_at: datetime | None
    created_at: datetime
    balance: int


def _show(tx: Transaction, wallet: Wallet) -> WalletView:
    holdings = selectors.holdings(tx, wallet)
    return fill(WalletView, wallet, **holdings, blocked=wallet.frozen or holdings["debt"] > 0)


def _show_changed(tx: Transaction, player: str) -> WalletView:
    wallet = found(Wallet.of(tx, player))
    if lots.has_lapsed_credits(wallet):
        lots.expire_and_repay(tx, wallet)
    return _show(tx, wallet)


@route("GET", "wallets/<player>")
def get_wallet(call: ApiRequest, player: Name) -> WalletView:
    """`balance` is the paid and free credits less the debt. Parked credits are outside it."""
    return selectors.read_wallet(player, _show)


@route("GET", "wallets/<player>/history")
def get_wallet_history(call: ApiRequest, player: Name, query: PageQuery) -> Page[selectors.Line]:
    """Newest first, with the balance after each line."""
    after = position_in(call, query)
    lines, position = selectors.read_wallet(
        player, lambda tx, wallet: selectors.history(tx, wallet, query.limit, after)
    )
    return Page(lines, position and next_url(call, position))


@route("POST", "wallets/<player>/grants", 201, keyed=True, fingerprint="grant_credits")
def grant_credits(call: ApiRequest, player: Name, body: NewGrant) -> GrantView:
    """Free credits, which never go back to a card."""

    def present(tx: Transaction, grant_id: UUID) -> GrantView:
        [lot] = tx.filter(Lot, subledger_of(grant_id), origin=grant_id)
        return fill(GrantView, lot, id=grant_id, player=player, balance=_show_changed(tx, player).balance)

    return once_in_wallet(
        call,
        player,
        lambda tx, grant_id: services.grant(tx, player, grant_id, body.credits, body.reason or "", body.expires_at),
        present,
    )


@route("POST", "wallets/<player>/freeze", keyed=False, fingerprint="freeze_wallet")
def freeze_wallet(call: ApiRequest, player: Name, body: Freeze) -> WalletView:
    """Freezes a wallet, or lifts the freeze."""
    return once_in_wallet(
        call,
        player,
        lambda tx, _: services.set_frozen(tx, found(Wallet.of(tx, player)), body.frozen, body.reason),
        lambda tx, _: _show_changed(tx, player),
        needs_key=False,
    )
