"""Merchants, and the settings that decide what they may sell and charge."""

from typing import Any
from urllib.parse import urlencode

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from console import timeline
from console.action_page import refuse_card_numbers
from console.actions import Action, Effect
from console.admin.base import RecordAdmin, admin_of
from console.admin.common import AddNote, saving
from console.display import Link, Story, Table, url_of
from console.roles import BOOKKEEPERS, Role
from core import fields
from core.exports import Amount
from core.money import CREDITS, EXPONENTS
from core.refusals import Invalid
from ledger.chart import Code
from ledger.selectors import totals
from payments.models import Merchant, Operation, Payment, RiskRule, Transfer
from wallets.models import ItemPrice, Pack

MANAGERS = (Role.FINANCE, Role.OPERATOR)
TERMS = ["name", "providers", "fee_bps", "fixed_fees", "settlement_days", "payout_every_days"]
TERMS += ["charge_window_start", "charge_window_end", "card_update_hours"]
RULE = ["kind", "subject", "limit", "merchant"]
PACK = ["credits", "bonus_credits", "prices", "on_sale"]


def by_currency(amounts: dict[str, int]) -> list[Amount]:
    return [Amount(amount, currency) for currency, amount in sorted(amounts.items())]


@admin.register(Merchant)
class MerchantAdmin(RecordAdmin):
    title, section, icon = "Merchants", "", "storefront"
    columns = ["id", "name", "fee", "settlement_days", "created_at"]
    facts = ["providers", "payout_provider", "payout_account", "next_payout_at", "charge_window", "card_update_hours"]
    record_actions = [
        saving("Edit merchant", Merchant, TERMS, MANAGERS),
        saving("Change payout account", Merchant, ["payout_provider", "payout_account"], [Role.FINANCE], approval=True),
        AddNote,
    ]

    def show_fee(self, row: Merchant) -> list[object]:
        return [f"{row.fee_bps / 100:g}%", *["+"] * bool(row.fixed_fees), *by_currency(row.fixed_fees)]

    def show_providers(self, row: Merchant) -> str:
        chosen = "".join(f"{provider.title()} for {currency}, " for currency, provider in row.providers.items())
        return f"{chosen}otherwise Stripe" if chosen else "Stripe"

    def show_charge_window(self, row: Merchant) -> str:
        return f"{row.charge_window_start:%H:%M} to {row.charge_window_end:%H:%M}, hotel time"

    def story(self, request: HttpRequest, row: Merchant) -> Story:
        signs = {Code.HELD: 1, Code.PENDING: 1, Code.AVAILABLE: 1, Code.DEBT: -1}
        sums = totals("currency", "account", party=row.id, account__in=signs)
        funds = [
            [currency, *(Amount(sign * sums[currency, code], currency) for code, sign in signs.items())]
            for currency in sorted({currency for currency, _ in sums})
        ]
        payments = admin_of(Payment).table(
            Payment.objects.filter(merchant=row).order_by("-created_at")[:10],
            "Latest payments",
            ["amount", "status", "reference", "created_at"],
        )
        payments.note = Link("All of its payments", f"{url_of(Payment)}?{urlencode({'merchant': row.id})}")
        payouts = Operation.objects.filter(merchant=row, kind="payout").order_by("-created_at")[:10]
        tables = [
            Table("Funds", ["Currency", "Held", "Pending", "Available", "Debt"], funds),
            payments,
            admin_of(Operation).table(
                payouts, "Latest payouts", ["amount", "status", "provider_reference", "created_at"]
            ),
        ]
        return Story(row.name, tables=[table for table in tables if table.rows], timeline=timeline.of_staff(row))


@admin.register(Transfer)
class TransferAdmin(RecordAdmin):
    title, section, icon = "Transfers", "Records", "swap_horiz"
    columns = ["amount", "payer", "payee", "created_at"]
    facts = ["id"]


class RemoveRule(Action):
    label = "Remove rule"
    roles = MANAGERS

    def run(self) -> Effect:
        rule = self.target
        RiskRule.objects.filter(pk=rule.pk).delete()
        return Effect(f"Removes the rule “{rule}” for {rule.merchant_id or 'all merchants'}.")


class RuleForm(forms.ModelForm):
    def clean_subject(self) -> str:
        refuse_card_numbers(self.cleaned_data["subject"])
        return self.cleaned_data["subject"]


@admin.register(RiskRule)
class RiskRuleAdmin(RecordAdmin):
    title, section, icon = "Risk rules", "Settings", "shield"
    roles = (*BOOKKEEPERS, Role.OPERATOR)
    columns = ["kind", "subject", "limit", "merchant"]
    order = "-id"
    list_actions = [saving("Add rule", RiskRule, RULE, MANAGERS, form=RuleForm)]
    record_actions = [saving("Edit rule", RiskRule, RULE, MANAGERS, form=RuleForm), RemoveRule]

    def show_limit(self, row: RiskRule) -> object:
        is_money = row.kind == RiskRule.Kind.AMOUNT_CAP and row.subject in EXPONENTS
        return Amount(row.limit or 0, row.subject) if is_money else row.limit


class NewPack(forms.ModelForm):
    def clean_id(self) -> str:
        try:
            return fields.convert(self.cleaned_data["id"], fields.Name, "id")
        except Invalid as invalid:
            raise forms.ValidationError(str(invalid).removeprefix("id: ")) from None


@admin.register(Pack)
class PackAdmin(RecordAdmin):
    title, section, icon = "Packs", "Settings", "redeem"
    columns = ["id", "credits", "bonus_credits", "prices", "merchant", "on_sale"]
    money_fields = ["credits", "bonus_credits"]
    order = "id"
    list_actions = [saving("Add pack", Pack, ["id", "merchant", *PACK], MANAGERS, form=NewPack)]
    record_actions = [saving("Edit pack", Pack, PACK, MANAGERS)]

    def currency_of(self, row: Any) -> str:
        return CREDITS

    def show_prices(self, row: Pack) -> list[Amount]:
        return by_currency(row.prices)


@admin.register(ItemPrice)
class ItemPriceAdmin(RecordAdmin):
    title, section, icon = "Item prices", "Records", "sell"
    columns = ["item", "price"]
    money_fields = ["price"]
    order = "item"

    def currency_of(self, row: Any) -> str:
        return CREDITS
