from datetime import time
from typing import Annotated, Any

import msgspec
from django.conf import settings
from msgspec import UNSET, Meta, UnsetType

from core.api.clients import require_merchant, sees
from core.api.routing import ApiRequest, Routes, found
from core.db.group_commit import group_commit
from core.db.transaction import Transaction
from core.fields import AmountOrZero, Body, Currency, Name, Text, Token, fill
from core.refusals import Refusal, Refused
from ledger.chart import Code
from ledger.selectors import totals
from payments.models import Merchant
from payments.models.merchants import ProviderName

route = Routes("merchants")
Days = Annotated[int, Meta(ge=0, le=365)]
LocalTime = Annotated[time, Meta(tz=False)]


class MerchantSettings(Body, kw_only=True):
    providers: dict[Currency, ProviderName] | UnsetType = UNSET
    fee_bps: Annotated[int, Meta(ge=0, le=10_000)] | UnsetType = UNSET
    fixed_fees: dict[Currency, AmountOrZero] | UnsetType = UNSET
    keep_fee_on_refund: bool | UnsetType = UNSET
    settlement_days: Days | UnsetType = UNSET
    payout_provider: ProviderName | UnsetType = UNSET
    payout_account: Token | UnsetType | None = UNSET
    payout_every_days: Days | UnsetType = UNSET
    charge_window_start: LocalTime | UnsetType = UNSET
    charge_window_end: LocalTime | UnsetType = UNSET
    card_update_hours: Annotated[int, Meta(ge=1, le=24 * 365)] | UnsetType = UNSET


class NewMerchant(MerchantSettings, kw_only=True):
    id: Name
    name: Annotated[Text, Meta(min_length=1)]


class Funds(msgspec.Struct):
    held: int
    pending: int
    available: int
    debt: int


class MerchantView(msgspec.Struct):
    id: str
    name: str
    providers: dict[str, str]
    fee_bps: int
    fixed_fees: dict[str, int]
    keep_fee_on_refund: bool
    settlement_days: int
    payout_provider: str
    payout_account: str
    payout_every_days: int
    charge_window_start: time
    charge_window_end: time
    card_update_hours: int
    balances: dict[str, Funds]


def merchant_for(tx: Transaction, call: ApiRequest, merchant_id: str, field: str = "merchant") -> Merchant:
    """The merchant that a request acts for."""
    require_merchant(call.client, merchant_id)
    return Merchant.named(tx, merchant_id, field)


def merchant_funds(merchant: Merchant) -> dict[str, Funds]:
    sums = totals("currency", "account", party=merchant.id, account__in=Funds.__struct_fields__)
    return {
        currency: Funds(
            held=sums[currency, Code.HELD],
            pending=sums[currency, Code.PENDING],
            available=sums[currency, Code.AVAILABLE],
            debt=-sums[currency, Code.DEBT],
        )
        for currency, _ in sorted(sums)
    }


def _show(merchant: Merchant) -> MerchantView:
    return fill(MerchantView, merchant, balances=merchant_funds(merchant))


def _given(body: MerchantSettings) -> dict[str, Any]:
    return {name: value for name, value in msgspec.structs.asdict(body).items() if value not in (UNSET, None)}


def _refuse_bound(call: ApiRequest) -> None:
    if call.client.merchant:
        raise Refused(Refusal.FORBIDDEN, "A merchant's own client cannot set its fees or its payout account.")


@route("POST", "merchants", 201, keyed=False, fingerprint="create_merchant")
def create_merchant(call: ApiRequest, body: NewMerchant) -> MerchantView:
    """Safe to repeat: the same details again give the same merchant."""
    _refuse_bound(call)
    given = _given(body)
    draft = Merchant(**given)
    draft.payout_account = draft.payout_account or settings.DEFAULT_PAYOUT_ACCOUNTS.get(draft.payout_provider, "")
    draft.check_settings()

    def act(tx: Transaction, _: object) -> None:
        existing = Merchant.objects.filter(pk=body.id).first()
        if not existing:
            draft.save(force_insert=True)
        elif any(getattr(existing, name) != value for name, value in given.items()):
            raise Refused(Refusal.ALREADY_EXISTS)

    return call.once_if_keyed(draft.subledger, act, lambda tx, _: _show(Merchant.objects.get(pk=body.id)))


@route("GET", "merchants/<merchant>")
def get_merchant(call: ApiRequest, merchant: Name) -> MerchantView:
    return _show(found(Merchant.objects.filter(pk=merchant).first() if sees(call.client, merchant) else None))


@route("POST", "merchants/<merchant>/settings")
def change_merchant(call: ApiRequest, merchant: Name, body: MerchantSettings) -> MerchantView:
    """Changes the settings that the body names, and leaves the others. A null `payout_account` stops payouts."""
    _refuse_bound(call)

    def change(_: Transaction) -> Merchant:
        record = found(Merchant.objects.filter(pk=merchant).first())
        for name, value in _given(body).items():
            setattr(record, name, value)
        if body.payout_account is None:
            record.payout_account = ""
        record.check_settings()
        record.save()
        return record

    return _show(group_commit(change, Merchant(id=merchant).subledger))
