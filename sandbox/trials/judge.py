"""What must be true once the faults have stopped and the jobs have drained. Each finding is a sentence."""

from collections import Counter
from datetime import timedelta
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from django.db.models import Q, QuerySet, Sum

from core.events import outbox
from core.invariants import run_checks
from ledger.models import Entry
from payments.models import Operation, Payment, ProviderEvent, Transfer
from payments.reconciliation.imports import import_file
from payments.reconciliation.models import Break
from payments.reconciliation.outstanding import open_items
from payments.services import ABANDONED_REASON
from sandbox.client import ask_simulator, movements
from sandbox.simulator.records import INCOMING
from sandbox.trials.workload import PAID_ON_SCHEDULE, PROVIDERS, Workload
from schedules.models import LEFT_OWING, Charge, Plan
from wallets.models import Lot, Purchase, Spend

LONGEST_CALM = timedelta(days=30)  # For the last plan's check-in, retries and deadline, and for every hold to lapse.
MOVING_MONEY = r"^(capture|refund|chargeback|payout)(_confirmed|_failed|_reversed)?$"


def repeat_every_request(clients: Workload) -> None:
    """The clients themselves note any answer that differs from the first."""
    for ask in clients.asks:
        if ask.key in clients.answers or "spends" in ask.body:
            clients.resend(ask)


def verdict(clients: Workload) -> list[str]:
    unanswered = [f"The {ask.kind} {ask.key} has no answer" for ask in clients.unanswered.values()]
    return [
        *clients.findings,
        *unanswered,
        *broken_invariants(),
        *wrong_charges(),
        *lost_or_doubled_records(clients),
        *unfinished(),
        *reconciliation_breaks(),
    ]


def broken_invariants() -> list[str]:
    return [f"Not true: {statement}: {rows[0]}" for statement, rows in run_checks().items() if rows]


def wrong_charges() -> list[str]:
    """Holds the ledger against the simulator's own record, for each card and each payout account."""
    moved: Counter[tuple[str, str, str]] = Counter()
    for movement in movements():
        sign = 1 if movement["kind"] in INCOMING else -1
        moved[movement["token"], movement["provider"], movement["currency"]] += sign * movement["amount"]
    tokens = dict(Payment.objects.values_list("id", "token"))
    # A payout that was read back after a restore has no call of its own.
    payouts = Operation.objects.filter(kind="payout").values_list("id", "call", "merchant__payout_account")
    tokens |= {payout: call["payout_account"] if call else account for payout, call, account in payouts}
    booked: Counter[tuple[str, str, str]] = Counter()
    cleared = Entry.objects.filter(account="clearing", kind__regex=MOVING_MONEY)
    for cause, provider, currency, amount in cleared.values_list("cause", "party", "currency").annotate(Sum("amount")):
        booked[tokens.get(cause, ""), provider, currency] -= int(amount)
    return [
        f"The provider moved {moved[card]} for {' '.join(card)}, and the ledger says {booked[card]}"
        for card in sorted({*moved, *booked})
        if moved[card] != booked[card]
    ]


def lost_or_doubled_records(clients: Workload) -> list[str]:
    """The records in the database are exactly those that clients were told of."""
    asked = Operation.objects.filter(payment__product=Payment.Product.CARD, external=False)
    asked = asked.exclude(reason=ABANDONED_REASON)  # The client asked for a cancel, and was told of no refund.
    stored: dict[str, QuerySet[Any, Any]] = {
        "payment": Payment.objects.filter(product=Payment.Product.CARD).values_list("id"),
        **{kind: asked.filter(kind=kind).values_list("id") for kind in ("increment", "capture", "refund")},
        "payout": Operation.objects.filter(kind="payout").exclude(merchant=PAID_ON_SCHEDULE).values_list("id"),
        "transfer": Transfer.objects.values_list("id"),
        "plan": Plan.objects.values_list("id"),
        "purchase": Purchase.objects.values_list("id"),
        "grant": Lot.objects.filter(reason="trial").values_list("origin"),
        "spend": Spend.objects.values_list("id"),
    }
    findings = []
    for kind, rows in stored.items():
        kept, told = Counter(str(id_) for (id_,) in rows), Counter(answer["id"] for answer in clients.made[kind])
        findings += [f"The {kind} {id_} was acknowledged, and is lost" for id_ in told - kept]
        findings += [f"The {kind} {id_} is one more than clients were told of" for id_ in kept - told]
    return findings


def unfinished() -> list[str]:
    """Whatever has not ended, and is not waiting for a person."""
    with_staff = Payment.objects.filter(operations__ended_at=None, operations__attention__gt="")
    left: list[QuerySet[Any]] = [
        Operation.objects.filter(ended_at=None, attention="").exclude(payment__in=with_staff),
        Payment.objects.filter(Q(remaining__gt=0) | Q(unsettled__gt=0)).exclude(pk__in=with_staff),
        Purchase.objects.filter(status__in=["started", "charged", "refund_pending"]).exclude(
            pk__in=with_staff.exclude(owner=None).values("owner")
        ),
        Plan.objects.filter(~LEFT_OWING, open__gt=0).exclude(
            pk__in=Charge.objects.filter(pk__in=with_staff.values("owner")).values("plan")
        ),
        ProviderEvent.objects.exclude(status=ProviderEvent.Status.APPLIED),
        outbox.unnumbered(),
    ]
    return [f"An unfinished {rows.model._meta.verbose_name}: {row}" for rows in left for row in rows.values()[:3]]


def reconciliation_breaks() -> list[str]:
    """Imports each provider's report of all time. Every row must match, and no entry in `clearing` may be left."""
    findings = []
    for provider in PROVIDERS:
        for name in (provider, "adyen/accounting") if provider == "adyen" else (provider,):
            with NamedTemporaryFile() as report:
                report.write(ask_simulator(f"reports/{name}").content)
                report.flush()
                import_file(Path(report.name), name=name, source="a trial")
        findings += [f"No report settles the entry {entry}" for entry in open_items(provider).values()[:3]]
    return findings + [f"A break: {row}" for row in Break.objects.filter(status=Break.Status.OPEN).values()[:3]]
