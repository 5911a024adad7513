from datetime import timedelta
from functools import partial
from typing import Any

import msgspec
from django.contrib import admin
from django.db.models import Q
from django.http import HttpRequest

from console.admin.operations.provider_calls import CheckWithProvider, refunds_table
from console.kit import timeline, wording
from console.kit.actions import Action, Effect, MoneyField
from console.kit.common_actions import AddNote
from console.kit.display import (
    Badge,
    Link,
    Reference,
    Story,
    Table,
    link,
    list_link,
    may_view,
    moment,
    words,
)
from console.kit.records import RecordAdmin, Tab, admin_of
from console.roles import AGENTS
from core.exports import Amount
from core.models import Request
from core.money import display, to_major
from core.refusals import Refused
from ledger.models import Entry
from payments import services
from payments.models import Dispute, Operation, Payment, Step
from payments.providers.base import DisputeStatus, Kind
from payments.providers.methods import Method
from payments.reconciliation.models import Row
from payments.reconciliation.outstanding import rows_of
from payments.refusals import PaymentRefusal
from schedules.models import Charge

NEARBY = timedelta(days=30)
METHOD_FACTS = ("fingerprint", "authorization_code", "network_transaction_id", "acquirer_reference", "authentication")


class OwnPaymentAction(Action):
    target: Payment
    roles = AGENTS

    def version(self) -> str:
        """Settlement raises a payment's version too, and must not void a request that is waiting for approval."""
        return f"{self.target.captured} {self.target.all_refunds} {self.target.disputed}"

    def require_unmanaged(self) -> None:
        if self.target.product != Payment.Product.CARD and not self.target.rejected_by:
            raise Refused(PaymentRefusal.MANAGED_PAYMENT)


class Refund(OwnPaymentAction):
    label = "Refund"
    amount = MoneyField()

    @classmethod
    def offered(cls, target: Payment) -> bool:
        is_unmanaged = target.product == Payment.Product.CARD or bool(target.rejected_by)
        return is_unmanaged and target.captured > target.refunded

    @classmethod
    def suggest(cls, target: Payment) -> dict[str, Any]:
        return {"amount": to_major(target.refundable or target.captured - target.refunded, target.currency)}

    def run(self) -> Effect:
        self.require_unmanaged()
        payment, amount = self.target, self.minor("amount", self.target.currency)
        is_uncovered = services.refund(self.tx, payment, self.id, amount, self.reason, owed=True)
        refunded, left = display(amount, payment.currency), display(payment.refundable, payment.currency)
        effect = Effect(f"Refunds {refunded} to the card, and leaves {left} paid.", Amount(amount, payment.currency))
        if not is_uncovered:
            return effect
        sentence = f"{effect.sentence} What the merchant's funds do not cover becomes its debt."
        return effect._replace(sentence=sentence, needs_approval="it puts the merchant in debt.")


class ReleaseHold(OwnPaymentAction):
    label = "Release hold"

    @classmethod
    def offered(cls, target: Payment) -> bool:
        return target.product == Payment.Product.CARD and target.status == Payment.Status.AUTHORIZED

    def run(self) -> Effect:
        self.require_unmanaged()
        self.require_offered("The payment holds nothing.")
        held = Amount(self.target.remaining, self.target.currency)
        services.cancel(self.tx, self.target, self.id)
        return Effect(f"Releases {display(*held)}, which the merchant can then no longer capture.", held)


def standing(payment: Payment) -> str:
    money = partial(display, currency=payment.currency)
    match payment.status:
        case "processing" if payment.abandoned:
            return f"Cancelled before {words(payment.provider)} answered. If it went through, it is given back."
        case "processing":
            return (
                f"{words(payment.provider)} has not given its answer yet. It is asked again, and never charges twice."
            )
        case "requires_action":
            until = f" It expires on {moment(payment.expires_at)}." if payment.expires_at else ""
            return f"The bank is waiting for the cardholder to confirm. Nothing is charged yet.{until}"
        case "blocked" if payment.authorized:
            undone = "is not refunded yet" if payment.refundable else "was given back at once"
            return f"Blocked: {wording.decline(payment.failure_code)} The bank had approved it, and it {undone}."
        case "declined" | "blocked" | "failed":
            return f"{words(payment.status)}: {wording.decline(payment.failure_code or 'declined')} Nothing is charged."
        case "cancelled" | "expired":
            return f"{words(payment.status)}. Nothing is charged, though a bank can show a released hold for some days."
    parts = [f"{money(payment.captured)} is charged." if payment.captured else "Nothing is charged yet."]
    if payment.remaining and payment.expires_at:
        parts.append(f"{money(payment.remaining)} is held on the card until {moment(payment.expires_at)}.")
    if payment.refunded:
        parts.append(f"{money(payment.refunded)} of it is refunded.")
    if dispute := Dispute.within(payment.subledger).filter(payment=payment, status=DisputeStatus.OPEN).first():
        by = f" Respond by {moment(dispute.respond_by)}." if dispute.respond_by and dispute.awaits_answer else ""
        withdrawn = "which is withdrawn and" if dispute.withdrawn else "which"
        parts.append(f"The cardholder disputes {money(dispute.amount)}, {withdrawn} blocks refunds.{by}")
    elif payment.disputed:
        parts.append(f"{money(payment.disputed)} went back in a lost dispute.")
    elif payment.settle_at:
        parts.append(f"It settles to the merchant on {moment(payment.settle_at)}.")
    return " ".join(parts)


def _same_card(payment: Payment) -> Table:
    """Settles a claim of being charged twice."""
    at = payment.created_at
    same = Q(token=payment.token, customer=payment.customer)
    if payment.fingerprint:
        same |= Q(fingerprint=payment.fingerprint)
    on_card = Payment.objects.filter(same, merchant=payment.merchant_id)
    after = on_card.filter(created_at__range=(at, at + NEARBY)).order_by("created_at")[:6]
    before = on_card.filter(created_at__gte=at - NEARBY, created_at__lt=at).order_by("-created_at")[:5]
    others = [other for other in [*list(after)[::-1], *before] if other != payment]
    table = admin_of(Payment).table(
        others, "Other payments on this card", ["amount", "on_statement", "provider_reference", "created_at"]
    )
    for other, row in zip(others, table.rows, strict=True):
        is_alike = all(getattr(other, name) == getattr(payment, name) for name in ("reference", "amount", "currency"))
        # Two parts of one plan can match in all of these, but each has a charge of its own.
        if is_alike and payment.reference and other.owner == payment.owner and other.refundable and payment.refundable:
            row[1] = "A charge, and likely a duplicate: same order and amount"  # type: ignore[index]
    return table


@admin.register(Payment)
class PaymentAdmin(RecordAdmin):
    title, section, icon = "Payments", "", "credit_card"
    columns = ["amount", "status", "reference", "merchant", "product", "provider", "created_at"]
    facts = [
        "belongs_to",
        "card",
        *METHOD_FACTS,
        "provider_reference",
        "charge_reference",
        "failure_code",
        "request",
        "entries",
        "payout",
        "id",
    ]
    also_exported = ["provider_reference"]
    headings = {
        "payout": "First payout after settlement",
        "authorization_code": "Authorization code",
        "network_transaction_id": "Network transaction ID",
    }
    tabs = [Tab("All"), Tab("Failed", ~Q(failure_code=""))]
    filters = ["merchant", "created_at__gte", "created_at__lt"]
    record_actions = [Refund, ReleaseHold, CheckWithProvider, AddNote]

    def cell(self, row: Payment, name: str) -> object:
        if name not in METHOD_FACTS:
            return super().cell(row, name)
        value = ({"fingerprint": row.fingerprint} | (row.method or {})).get(name)
        return (words if name == "authentication" else Reference)(value) if value else None

    def show_card(self, row: Payment) -> str | None:
        return str(msgspec.convert(row.method or {}, Method)) or None

    def show_status(self, row: Payment) -> Badge:
        if row.rejected_by:
            return Badge(row.status)
        if row.disputed:
            return Badge("disputed")
        return Badge(("partly_refunded" if row.refundable else "refunded") if row.refunded else row.status)

    def show_on_statement(self, row: Payment) -> str:
        return wording.on_statement(row)

    def show_belongs_to(self, row: Payment) -> Link | None:
        return None if row.product == Payment.Product.CARD else super().show_belongs_to(row)

    def show_request(self, row: Payment) -> Link | None:
        """The API call that started it, which for a plan's payment is the one that made the plan."""
        charge = Charge.with_id(row.owner).first() if row.product == Payment.Product.PLAN else None
        request = Request.with_id(charge.plan_id if charge else row.owner or row.id).first()
        return link(Request, request.pk, request.key) if request else None

    def show_entries(self, row: Payment) -> Link:
        return list_link(Entry, "In the ledger", subledger=row.subledger, cause=row.pk)

    def show_payout(self, row: Payment) -> Link | None:
        """Settled funds are pooled, so the nearest to a payment's own payout is the first one afterwards."""
        settled = Step.within(row.subledger).filter(subject=row.id, type="payment.settled").order_by("id").first()
        payouts = Operation.objects.filter(merchant=row.merchant_id, kind=Kind.PAYOUT.value, currency=row.currency)
        payout = payouts.filter(created_at__gte=settled.created_at).order_by("created_at").first() if settled else None
        return link(Operation, payout.pk, Amount(payout.amount, payout.currency)) if payout else None

    def story(self, request: HttpRequest, row: Payment) -> Story:
        operations = list(Operation.within(row.subledger).filter(payment=row).order_by("position"))
        disputes = list(Dispute.within(row.subledger).filter(payment=row))
        names = ("authorized", "captured", "remaining", "released", "refunded", "disputed", "fee")
        figures = {words(name): getattr(row, name) for name in names if getattr(row, name) or name == "captured"}
        calls = [operation for operation in operations if operation.kind != Kind.REFUND]
        tables = [
            refunds_table([operation for operation in operations if operation.kind == Kind.REFUND]),
            admin_of(Dispute).table(
                disputes, "Disputes", ["amount", "status", "evidence_status", "reason", "respond_by"]
            ),
            admin_of(Operation).table(
                calls, "Calls to the provider", ["kind", "amount", "status", "tries", "created_at"]
            ),
            _same_card(row),
        ]
        if may_view(request.user, Row):
            settled = list(rows_of(row.provider, row.id))
            tables.append(admin_of(Row).table(settled, "In settlement reports", ["kind", "day", "fee", "net"]))
        troubles = [operation.get_attention_display() for operation in operations if operation.attention]
        return Story(
            sentence=" ".join([standing(row), *troubles]),
            status="needs_a_person" if troubles else "",
            figures={name: Amount(amount, row.currency) for name, amount in figures.items()},
            tables=tables,
            timeline=timeline.of_case(request.user, row.subledger, [row], only=[row.id, *(op.id for op in operations)]),
        )
