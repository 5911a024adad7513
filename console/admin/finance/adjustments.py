"""Manual adjustments and their reversals. Each waits for a second person."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from console.kit.actions import Action, Effect, MoneyField
from console.kit.display import Story, link
from console.kit.records import RecordAdmin
from console.roles import BOOKKEEPERS, FINANCE
from core.exports import Amount
from core.fields import check_currency
from core.money import display
from ledger import calendar
from ledger.chart import Code
from ledger.models import Adjustment
from payments.merchants import adjustments

ACCOUNTS = [("", "")] + [(code.value, f"{code}: {code.label}") for code in Code if code in adjustments.ADJUSTABLE]
PARTY_HELP = "The merchant's ID or the provider's name, if the account has one."


def _side(account: str, party: str) -> str:
    return f"{account} ({party})" if party else account


def _describe(row: Adjustment) -> str:
    debit, credit = _side(row.debit, row.debit_party), _side(row.credit, row.credit_party)
    return f"Debits {debit} and credits {credit} with {display(row.amount, row.currency)}, dated {row.dated}."


class Adjusting(Action):
    roles = FINANCE
    always_needs_approval = True

    def post(self, draft: Adjustment) -> Effect:
        # Until someone approves, this is only a rehearsal.
        adjustments.adjust(self.tx, draft, asked_by=str(self.user), approved_by=str(self.approver or "a second person"))
        return Effect(_describe(draft), Amount(draft.amount, draft.currency))


class PostAdjustment(Adjusting):
    label = "Post an adjustment"
    debit = forms.ChoiceField(choices=ACCOUNTS)
    debit_party = forms.CharField(required=False, max_length=128, help_text=PARTY_HELP)
    credit = forms.ChoiceField(choices=ACCOUNTS, help_text="To write off a debt, debit write_offs and credit debt.")
    credit_party = forms.CharField(required=False, max_length=128, help_text=PARTY_HELP)
    amount = MoneyField()
    currency = forms.CharField(max_length=3)
    dated = forms.DateField(
        widget=forms.DateInput({"type": "date"}), help_text="If that month is closed, it posts to the next open one."
    )

    @classmethod
    def suggest(cls, target: Any) -> dict[str, Any]:
        return {"dated": str(calendar.today())}

    def run(self) -> Effect:
        currency = self.cleaned_data["currency"].upper()
        check_currency(currency)
        money = {"amount": self.minor("amount", currency), "currency": currency}
        return self.post(Adjustment(**self.cleaned_data | money, reason=self.reason))


class ReverseAdjustment(Adjusting):
    label = "Reverse"

    @classmethod
    def offered(cls, target: Adjustment) -> bool:
        return not (target.reverses_id or adjustments.reversal_of(target))

    def run(self) -> Effect:
        return self.post(adjustments.opposite(self.target, self.reason))


@admin.register(Adjustment)
class AdjustmentAdmin(RecordAdmin):
    title, section, icon, roles = "Adjustments", "Finance", "edit_note", BOOKKEEPERS
    columns = ["amount", "debit", "credit", "dated", "reason", "asked_by", "approved_by"]
    facts = ["reverses", "reversed_by", "created_at", "id"]
    list_actions = [PostAdjustment]
    record_actions = [ReverseAdjustment]

    def show_debit(self, row: Adjustment) -> str:
        return _side(row.debit, row.debit_party)

    def show_credit(self, row: Adjustment) -> str:
        return _side(row.credit, row.credit_party)

    def show_reversed_by(self, row: Adjustment) -> object:
        reversal = adjustments.reversal_of(row)
        return reversal and link(Adjustment, reversal.pk, "Open the reversal")

    def story(self, request: HttpRequest, row: Adjustment) -> Story:
        status = "reversed" if adjustments.reversal_of(row) else ""
        return Story("Reversal" if row.reverses_id else "Adjustment", _describe(row), status)
