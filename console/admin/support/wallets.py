from functools import partial
from typing import Any

from django.contrib import admin
from django.core import signing
from django.db.models import OuterRef, Q, QuerySet, Subquery, Sum
from django.http import HttpRequest

from console.admin.operations.provider_calls import CheckWithProvider, refunds_table
from console.admin.support import wallet_actions as do
from console.kit import timeline, wording
from console.kit.common_actions import AddNote
from console.kit.display import Badge, Figure, Link, Story, Table, link, span, words
from console.kit.pages import signed_position
from console.kit.records import CreditsAdmin, RecordAdmin, Tab, admin_of
from core import clock
from core.exports import Amount
from core.money import CREDITS, display
from ledger.chart import Code
from ledger.models import Balance, Entry
from payments.models import Operation, Payment
from payments.providers.base import Kind
from wallets import selectors
from wallets.models import CardRefund, Lot, Purchase, Spend, Wallet

HOLDINGS = {"Balance": "balance", "Paid": "paid", "Free": "free", "Set aside": "parked", "Debt": "debt"}
LINES_SHOWN = 25
RECENT_ENTRIES = 2000


def credits(amount: int) -> Amount:
    return Amount(amount, CREDITS)


def _history(request: HttpRequest, wallet: Wallet) -> Table:
    after = signed_position(request.GET.get("before"), wallet.player)
    lines, following = selectors.read_wallet(
        wallet.player, partial(selectors.history, limit=LINES_SHOWN, position=after)
    )
    spent = Spend.within(wallet.subledger).filter(pk__in=[line.cause for line in lines])
    statuses = dict(spent.values_list("id", "status"))
    rows = []
    for line in lines:
        what: list[object] = [words(line.kind)]
        if line.item:
            what += [link(Spend, line.cause, line.item), Badge(statuses[line.cause])]
        after = [Figure(f"{getattr(line, name):,}") for name in HOLDINGS.values()]
        rows.append([what, Figure(f"{line.amount:+,}" if line.amount else "0"), *after, line.created_at])
    older = following and Link("Older", f"?before={signing.dumps(following, salt=wallet.player)}")
    return Table("History, in credits", ["What", "Change", *HOLDINGS, "When"], rows, older)


def standing(wallet: Wallet, held: dict[str, int]) -> str:
    parts = ["Frozen by staff: it refuses spends and purchases, and still takes refunds."] if wallet.frozen else []
    if held["debt"]:
        parts.append(
            f"Blocked by a debt of {display(held['debt'], CREDITS)}: money went back for credits that were already"
            " spent. New credits repay the debt first, and the block lifts when it is repaid."
        )
    if held["parked"]:
        parts.append(f"{display(held['parked'], CREDITS)} are set aside for a refund that is on its way to the card.")
    if not (wallet.frozen or held["debt"]):
        parts.insert(0, f"The player can spend {display(held['balance'], CREDITS)}.")
    return " ".join(parts)


@admin.register(Wallet)
class WalletAdmin(CreditsAdmin):
    title, section, icon = "Wallets", "", "account_balance_wallet"
    columns = ["player", "status", "balance", "created_at"]
    facts = ["id"]
    money_fields = ["balance"]
    tabs = [Tab("All"), Tab("Frozen", Q(frozen=True))]
    record_actions = [do.Grant, do.Freeze, do.Unfreeze, do.WriteOffDebt, AddNote]

    def with_related(self, rows: QuerySet[Wallet]) -> QuerySet[Wallet]:
        own = Balance.objects.filter(subledger=OuterRef("subledger"), account__in=[Code.PAID, Code.FREE, Code.OWED])
        return rows.annotate(balance=Subquery(own.values("subledger").annotate(sum=Sum("balance")).values("sum")))

    def show_balance(self, row: Any) -> Amount:
        return credits(int(row.balance or 0))

    def show_status(self, row: Any) -> Badge:
        return Badge("frozen" if row.frozen else "in_debt" if (row.balance or 0) < 0 else "active")

    def story(self, request: HttpRequest, row: Wallet) -> Story:
        held = selectors.read_wallet(row.player, selectors.holdings)
        bought = list(Purchase.within(row.subledger).order_by("-created_at")[:LINES_SHOWN])
        payments = list(Payment.within(row.subledger).filter(pk__in=[purchase.payment_id for purchase in bought]))
        refunds = Operation.within(row.subledger).filter(payment__in=payments, kind=Kind.REFUND).order_by("-created_at")
        tables = [
            _history(request, row),
            admin_of(Purchase).table(bought, "Purchases", ["pack", "amount", "status", "credits", "created_at"]),
            refunds_table(refunds),
        ]
        return Story(
            sentence=standing(row, held),
            figures={label: credits(held[name]) for label, name in HOLDINGS.items()},
            tables=tables,
            timeline=timeline.of_case(request.user, row.subledger, payments),
        )


@admin.register(Purchase)
class PurchaseAdmin(RecordAdmin):
    title, section, icon = "Purchases", "", "shopping_bag"
    columns = ["amount", "status", "belongs_to", "pack", "credits", "created_at"]
    facts = ["bonus_credits", "payment", "reference", "id"]
    headings = CreditsAdmin.headings
    filters = ["created_at__gte", "created_at__lt"]
    record_actions = [do.RefundPurchase, CheckWithProvider, AddNote]

    def show_credits(self, row: Purchase) -> Amount:
        return credits(row.credits)

    def show_payment(self, row: Purchase) -> Link | None:
        return link(Payment, row.payment_id, "Open the payment")

    def story(self, request: HttpRequest, row: Purchase) -> Story:
        payment = Payment.with_id(row.payment_id).get()
        waited_for = "the cardholder to confirm" if payment.status == "requires_action" else "the provider's answer"
        sentences = {
            "started": f"Waiting for {waited_for}. The credits arrive with the payment.",
            "charged": "Paid, and waiting to be credited.",
            "credited": "Paid and credited.",
            "refund_pending": "A refund is on its way to the card, and its credits are set aside.",
            "refunded": f"{display(payment.all_refunds, row.currency)} went back to the card, for its credits.",
            "charged_back": "The bank took the money back, so the credits were taken back too.",
            "failed": f"Not paid: {wording.decline(payment.failure_code or payment.status)} No credits were given.",
        }
        refunds = refunds_table(Operation.within(row.subledger).filter(payment=payment, kind=Kind.REFUND))
        return Story(
            [row.pack, "for", Amount(row.amount, row.currency)],
            sentences[row.status],
            tables=[refunds],
            timeline=timeline.of_case(request.user, row.subledger, [payment], only=[row.id, payment.id]),
        )


def _recent_spends() -> QuerySet[Spend]:
    """Spends have no index by time, which would slow each one down. The ledger's latest entries stand in for it."""
    return Spend.objects.filter(
        pk__in=list(Entry.objects.order_by("-posted_at").values_list("cause", flat=True)[:RECENT_ENTRIES])
    )


@admin.register(Spend)
class SpendAdmin(CreditsAdmin):
    title, section, icon = "Spends", "", "swords"
    columns = ["item", "price", "status", "belongs_to", "created_at"]
    facts = ["balance", "client", "key", "id"]
    headings = CreditsAdmin.headings | {"balance": "Balance afterwards", "key": "Idempotency key"}
    money_fields = ["price", "balance"]
    tabs = [Tab("Recent", _recent_spends), Tab("All, by wallet", order="id")]
    record_actions = [do.ResendDelivery, do.RefundSpend, AddNote]

    def story(self, request: HttpRequest, row: Spend) -> Story:
        sentences = {
            "pending": f"Paid, and waiting {span(clock.now() - row.created_at)} for the game to report its delivery.",
            "delivered": "Paid and delivered.",
            "consumed": "Paid, delivered and used up.",
            "refunded": "The credits are back in the wallet, and the game was told to take the item back.",
        }
        items = timeline.of_case(request.user, row.subledger, [], only=[row.id])
        return Story([row.item, "for", credits(row.price)], sentences[row.status], timeline=items)


@admin.register(Lot)
class LotAdmin(CreditsAdmin):
    title, section, icon = "Credit lots", "Records", "toll"
    columns = ["credits", "remaining", "debt", "paid", "belongs_to", "reason", "expires_at", "created_at"]
    facts = ["refunded", "origin"]
    money_fields = ["credits", "remaining", "debt", "refunded"]
    order = "-id"


@admin.register(CardRefund)
class CardRefundAdmin(RecordAdmin):
    title, section, icon = "Purchase refunds", "Records", "undo"
    columns = ["amount", "status", "belongs_to", "purchase", "created_at"]
    facts = ["credits", "id"]
    headings = CreditsAdmin.headings
    related = ["purchase"]
    currency_from = "purchase.currency"

    def show_purchase(self, row: CardRefund) -> Link | None:
        return link(Purchase, row.purchase_id, row.purchase.pack)
