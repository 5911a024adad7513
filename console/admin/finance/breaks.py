"""The queue of breaks, which finance works through."""

from typing import Any, ClassVar

from django import forms
from django.contrib import admin
from django.contrib.auth.models import User
from django.db.models import Q
from django.http import HttpRequest

from console.admin.finance.reconciliation import ROW_IN_BRIEF, cause_link
from console.kit.actions import Action, Effect
from console.kit.common_actions import AddNote
from console.kit.display import Button, Story, Table, counted, words
from console.kit.records import RecordAdmin, Tab, admin_of, watch_url
from console.roles import BOOKKEEPERS, FINANCE
from core import clock
from core.exports import Amount
from core.ids import subledger_of
from core.money import display
from ledger.models import Entry
from ops.watches import EXPIRED_HOLDS
from payments.reconciliation import resolutions
from payments.reconciliation.models import BankPayout, Break, Row

MEANINGS = {
    Break.Kind.OURS_ONLY: "We booked this, and no report has it after the provider's normal delay.",
    Break.Kind.THEIRS_ONLY: "The provider reports this, and we have no record of it.",
    Break.Kind.OTHER_AMOUNT: "The provider reports another amount than we booked, or than it reported before.",
    Break.Kind.OTHER_CURRENCY: "The provider reports another currency than we booked, or than it reported before.",
    Break.Kind.DUPLICATE: "The provider reports again what is settled already.",
    Break.Kind.UNKNOWN_TYPE: "The row is of a type that Quittance does not book by itself.",
    Break.Kind.DOES_NOT_ADD_UP: "The row's gross, less its fees, is not its net.",
    Break.Kind.PAYOUT_DIFFERS: "The payout is not the sum of its rows.",
    Break.Kind.ARRIVAL_DIFFERS: "Our bank shows another amount than the provider paid out.",
}


class BreakAction(Action):
    roles = FINANCE
    target: Break

    @classmethod
    def offered(cls, target: Break) -> bool:
        return target.status == Break.Status.OPEN


class Assign(BreakAction):
    label = "Assign"
    owner = forms.ModelChoiceField(
        User.objects.filter(Q(groups__name__in=FINANCE) | Q(is_superuser=True), is_active=True).distinct(),
        required=False,
        empty_label="Nobody",
    )

    @classmethod
    def suggest(cls, target: Break) -> dict[str, Any]:
        return {"owner": target.owner_id}

    def run(self) -> Effect:
        owner = self.cleaned_data["owner"]
        Break.within(self.target.subledger).filter(pk=self.target.pk).update(owner=owner)
        return Effect(f"Gives the break to {owner or 'nobody'}.")


class Resolution(BreakAction):
    ending: ClassVar[Break.Status]

    @classmethod
    def offered(cls, target: Break) -> bool:
        allows = resolutions.can_book if cls.ending in resolutions.ACCOUNTS else resolutions.can_dismiss
        return super().offered(target) and allows(target)

    def run(self) -> Effect:
        legs = resolutions.resolve(self.tx, self.target.id, self.ending, reason=self.reason, by=str(self.user))
        if self.ending == Break.Status.DISMISSED:
            return Effect("Closes the break, and books nothing.")
        account = resolutions.ACCOUNTS[self.ending]
        parts = [Amount(amount, currency) for (code, currency), amount in legs.items() if code == account and amount]
        sums = " and ".join(f"a {'gain' if n > 0 else 'loss'} of {display(abs(n), of)}" for n, of in parts)
        # Two currencies cannot be held against one daily limit.
        self.always_needs_approval = len(parts) > 1
        return Effect(
            f"Takes the provider's word, and books {sums or 'no difference'} to {words(account).lower()}.",
            Amount(abs(parts[0].minor), parts[0].currency) if parts else None,
        )


class AdjustBreak(Resolution):
    label, ending = "Adjust", Break.Status.ADJUSTED


class WriteOffBreak(Resolution):
    label, ending = "Write off the break", Break.Status.WRITTEN_OFF


class DismissBreak(Resolution):
    label, ending = "Dismiss the break", Break.Status.DISMISSED


@admin.register(Break)
class BreakAdmin(RecordAdmin):
    title, section, icon = "Breaks", "Finance", "rule"
    roles = BOOKKEEPERS
    columns = ["kind", "provider", "status", "amount", "day", "age", "owner"]
    facts = ["created_at", "closed_at", "closed_by", "reason"]
    tabs = [Tab("Closed", ~Q(status=Break.Status.OPEN))]
    filters = ["kind", "provider", "owner"]
    related = ["owner"]
    record_actions = [Assign, AddNote, AdjustBreak, WriteOffBreak, DismissBreak]

    def all_tabs(self) -> list[Tab]:
        return super().all_tabs()[::-1]  # The open ones come first.

    def show_kind(self, row: Break) -> str:
        return row.get_kind_display()

    def show_age(self, row: Break) -> str:
        return counted(max(((row.closed_at or clock.now()).date() - row.day).days, 0), "day")

    def list_buttons(self, request: HttpRequest) -> list[Button]:
        return [
            Button("Mine", f"?owner={request.user.pk}"),
            Button("Holds that expired uncaptured", watch_url(EXPIRED_HOLDS)),
        ]

    def story(self, request: HttpRequest, row: Break) -> Story:
        tables = [admin_of(Row).table([row.row], "Theirs", ROW_IN_BRIEF)] if row.row else []
        if row.payout:
            tables.append(admin_of(BankPayout).table([row.payout], "Payout"))
        if row.entry and row.cause:
            entry = Entry.within(subledger_of(row.cause)).get(pk=row.entry)
            kind, amount = entry.kind.removesuffix("_confirmed"), Amount(-entry.amount, entry.currency)
            cells = [cause_link(entry.cause, kind), words(kind), amount, entry.posted_at]
            tables.append(Table("Ours", ["Record", "Kind", "Amount", "Posted"], [cells]))
        return Story(str(row), MEANINGS[Break.Kind(row.kind)], tables=tables)
