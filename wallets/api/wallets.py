from datetime import datetime
from typing import Annotated
from uuid import UUID

import msgspec

from core.api.paging import Page, PageQuery, next_url, position_in
from core.api.routing import ApiRequest, Routes, found
from core.fields import Amount, Body, Name, Text, fill
from core.ids import subledger_of
from core.models import Scope
from wallets import selectors, services
from wallets.models import Lot, Wallet, player_subledger

route = Routes(Scope.WALLETS, platform_only=True)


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


def _show(player: str) -> WalletView:
    wallet = found(Wallet.of(player))
    holdings = selectors.holdings(wallet)
    return fill(WalletView, wallet, **holdings, blocked=wallet.frozen or holdings["debt"] > 0)


@route("GET", "wallets/<player>")
def get_wallet(call: ApiRequest, player: Name) -> WalletView:
    """`balance` is the paid and free credits less the debt. Parked credits are outside it."""
    return _show(player)


@route("GET", "wallets/<player>/history")
def get_wallet_history(call: ApiRequest, player: Name, query: PageQuery) -> Page[selectors.Line]:
    """Newest first, with the balance after each line."""
    lines, position = selectors.history(found(Wallet.of(player)), query.limit, position_in(call, query))
    return Page(lines, position and next_url(call, position))


@route("POST", "wallets/<player>/grants", 201, keyed=True, fingerprint="grant_credits")
def grant_credits(call: ApiRequest, player: Name, body: NewGrant) -> GrantView:
    """Free credits, which never go back to a card."""

    def present(grant_id: UUID) -> GrantView:
        lot = Lot.within(subledger_of(grant_id)).get(origin=grant_id)
        return fill(GrantView, lot, id=grant_id, player=player, balance=_show(player).balance)

    return call.once(
        player_subledger(player),
        lambda grant_id: services.grant(player, grant_id, body.credits, body.reason or "", body.expires_at),
        present,
    )


@route("POST", "wallets/<player>/freeze", keyed=False, fingerprint="freeze_wallet")
def freeze_wallet(call: ApiRequest, player: Name, body: Freeze) -> WalletView:
    """Freezes a wallet, or lifts the freeze."""
    return call.once_if_keyed(
        player_subledger(player),
        lambda _: services.set_frozen(found(Wallet.of(player)), body.frozen, body.reason),
        lambda _: _show(player),
    )
