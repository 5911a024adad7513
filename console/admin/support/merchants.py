from django.contrib import admin
from django.http import HttpRequest

from console.admin.finance.reports import report_link
from console.kit.common_actions import AddNote, saving
from console.kit.display import Story, Table, by_currency, list_link
from console.kit.records import RecordAdmin, admin_of
from console.roles import BOOKKEEPERS, FINANCE, MANAGERS, has_role
from core.exports import Amount
from ledger.chart import Code
from ledger.selectors import totals
from payments.models import Merchant, Operation, Payment, Transfer

TERMS = ["name", "providers", "fee_bps", "fixed_fees", "keep_fee_on_refund", "settlement_days", "payout_every_days"]
TERMS += ["charge_window_start", "charge_window_end", "card_update_hours"]


@admin.register(Merchant)
class MerchantAdmin(RecordAdmin):
    title, section, icon = "Merchants", "", "storefront"
    columns = ["id", "name", "fee", "settlement_days", "created_at"]
    facts = ["providers", "payout_provider", "payout_account", "next_payout_at", "charge_window", "card_update_hours"]
    record_actions = [
        saving("Edit merchant", Merchant, TERMS, MANAGERS),
        saving("Change payout account", Merchant, ["payout_provider", "payout_account"], FINANCE, approval=True),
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
        payments.note = list_link(Payment, "All of its payments", merchant=row.id)
        payouts = Operation.objects.filter(merchant=row, kind="payout").order_by("-created_at")[:10]
        statement = report_link("merchant-balances", merchant=row.id) if has_role(request.user, BOOKKEEPERS) else ""
        tables = [
            Table("Funds", ["Currency", "Held", "Pending", "Available", "Debt"], funds, statement),
            payments,
            admin_of(Operation).table(
                payouts, "Latest payouts", ["amount", "status", "provider_reference", "created_at"]
            ),
        ]
        return Story(row.name, tables=tables)


@admin.register(Transfer)
class TransferAdmin(RecordAdmin):
    title, section, icon = "Transfers", "Records", "swap_horiz"
    columns = ["amount", "payer", "payee", "created_at"]
    facts = ["id"]
