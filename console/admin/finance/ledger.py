from django.contrib import admin
from django.http import HttpRequest

from console.kit.display import Link, Reference, Story, search_link, words
from console.kit.records import RecordAdmin
from console.roles import BOOKKEEPERS
from core.exports import Amount
from ledger.models import Balance, Entry, Rollup


class AccountAdmin(RecordAdmin):
    roles = BOOKKEEPERS
    order = "-id"


@admin.register(Entry)
class EntryAdmin(AccountAdmin):
    title, section, icon = "Ledger entries", "Finance", "menu_book"
    columns = ["id", "kind", "account", "party", "debit", "credit", "belongs_to", "posted_at"]
    facts = also_exported = ["posting", "cause"]
    money_fields = ["debit", "credit"]
    order = "-posted_at"
    filters = ["subledger", "cause", "account", "party", "currency", "kind", "posted_at__gte", "posted_at__lt"]

    def show_debit(self, row: Entry) -> Amount | None:
        return Amount(-row.amount, row.currency) if row.amount < 0 else None

    def show_credit(self, row: Entry) -> Amount | None:
        return Amount(row.amount, row.currency) if row.amount > 0 else None

    def show_cause(self, row: Entry) -> Link:
        return search_link(Reference(row.cause), row.cause)

    def story(self, request: HttpRequest, row: Entry) -> Story:
        # A posting's entries are written together, so they share their time.
        legs = Entry.objects.filter(posted_at=row.posted_at, posting=row.posting).order_by("id")
        table = self.table(
            self.with_related(legs), "Its posting", ["id", "account", "party", "debit", "credit", "belongs_to"]
        )
        return Story(f"{words(row.kind)}, entry {row.pk}", tables=[table])


@admin.register(Balance)
class BalanceAdmin(AccountAdmin):
    title, section, icon = "Stored balances", "Records", "account_balance"
    columns = ["balance", "account", "belongs_to"]
    money_fields = ["balance"]


@admin.register(Rollup)
class RollupAdmin(AccountAdmin):
    title, section, icon = "Roll-ups", "Records", "functions"
    columns = ["amount", "span", "starts_at", "account", "party", "kind"]
