"""Demo data, hard cases included, made as clients and staff would. Its keys are fixed, so a cut-off load resumes."""

from contextlib import suppress
from datetime import date, timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import Model

from console.admin.support.payments import Refund
from console.admin.support.wallet_actions import Freeze, Grant
from console.kit import actions
from console.kit.actions import Action
from console.kit.common_actions import AddNote
from console.models import StaffAction
from console.roles import Role
from core import clock
from core.jobs import JOBS
from core.models import Endpoint
from core.refusals import Refused
from payments.models import Payment
from sandbox.client import SandboxClient, tell_simulator
from schedules.models import Plan
from wallets.models import Wallet

HALVES = [{"percent": "50", "at": "booking"}, {"percent": "50", "days_before_check_in": 2}]
POLICY = [{"days_before_check_in": 7, "refund_percent": "100"}, {"days_before_check_in": 2, "refund_percent": "50"}]


def load(api: SandboxClient, first_day: date) -> None:
    api.post("merchants", id="demo-shop", name="Demo Shop", fee_bps=290, fixed_fees={"EUR": 25}, settlement_days=0)
    api.post("merchants", id="demo-hotel", name="Demo Hotel", providers={"EUR": "adyen"})
    api.post("merchants", id="demo-game", name="Demo Game")
    # It is switched off, so its events wait, and show as undelivered.
    waiting = {"url": f"{settings.SANDBOX_URL}/demo-shop/webhooks", "type_prefixes": ["dispute."], "active": False}
    Endpoint.objects.get_or_create(merchant="demo-shop", defaults=waiting)
    _payments(api)
    _plans(api, first_day)
    _wallets(api)
    api.post("sandbox/clock", advance_to=clock.now().isoformat())
    api.post("payouts", "demo-payout", merchant="demo-shop", amount=2000, currency="EUR")
    _staff_work()
    JOBS["audit"]()


def _staff_work() -> None:
    agent = User.objects.get(username=Role.SUPPORT)

    def do(kind: type[Action], target: Model | None, reason: str, **inputs: object) -> None:
        action = kind(target, agent, actions.new_id(target, agent, kind.label), inputs, reason)
        with actions.holding(action), suppress(Refused):  # Someone may have got there first, if this load resumes.
            if action.is_valid() and not StaffAction.objects.filter(pk=action.id).exists():
                actions.carry_out(action, actions.rehearse(action))

    do(
        AddNote,
        Plan.objects.filter(booking="demo-booking-5").first(),
        "The guest called, and will add a new card tonight.",
    )
    do(
        Grant,
        Wallet.objects.filter(player="demo-player-2").first(),
        "A match was lost to our outage",
        credits=150,
        ticket="T-1042",
    )
    do(
        Freeze,
        Wallet.objects.filter(player="demo-player-4").first(),
        "The player reports that someone else is using the account",
    )
    do(Refund, Payment.objects.filter(reference="demo-order-8").first(), "The parcel never arrived", amount="780.00")


def _charge_back(api: SandboxClient, payment_id: str) -> None:
    payment = api.get(f"payments/{payment_id}")
    if not payment["disputes"]:
        tell_simulator("disputes", provider_reference=payment["provider_reference"], amount=payment["amount"])


def _payments(api: SandboxClient) -> None:
    def pay(order: str, amount: int, token: str, capture: str = "automatic", currency: str = "EUR") -> str:
        card = {"token": f"{token}-{order}"}
        body = {"amount": amount, "currency": currency, "card": card, "capture": capture, "reference": order}
        return api.post("payments", order, merchant="demo-shop", **body)["id"]

    api.post(f"payments/{pay('demo-order-1', 14_990, 'tok_ok')}/refunds", "demo-refund", amount=1000, reason="Late")
    api.post(f"payments/{pay('demo-order-2', 10_000, 'tok_ok', 'manual')}/captures", "demo-capture", amount=6000)
    pay("demo-order-3", 5800, "tok_ok", currency="JPY")
    pay("demo-order-4", 2500, "tok_lost_reply")
    pay("demo-order-5", 7900, "tok_declined")
    pay("demo-order-6", 3200, "tok_needs_action")
    pay("demo-order-10", 129_900, "tok_stolen")
    # This refund fails a day later.
    api.post(f"payments/{pay('demo-order-11', 8900, 'tok_refund_fails')}/refunds", "demo-refund-2", amount=8900)
    pay("demo-order-8", 78_000, "tok_ok")
    for key in ("demo-order-9", "demo-order-9-again"):  # A shop that retried under a new key charges twice.
        body = {"amount": 4500, "currency": "EUR", "card": {"token": "tok_ok-demo-order-9"}, "capture": "automatic"}
        api.post("payments", key, merchant="demo-shop", reference="demo-order-9", **body)
    _charge_back(api, pay("demo-order-7", 6400, "tok_ok"))


def _plans(api: SandboxClient, first_day: date) -> None:
    def book(booking: str, total: int, token: str, days_ahead: int) -> None:
        terms: dict[str, Any] = {"merchant": "demo-hotel", "total": total, "currency": "EUR", "parts": HALVES}
        terms |= {"check_in": str(first_day + timedelta(days=days_ahead)), "time_zone": "Europe/Lisbon"}
        card = {"token": f"{token}-{booking}"}
        api.post("plans", booking, booking=booking, card=card, cancellation_policy=POLICY, **terms)

    book("demo-booking-1", 40_000, "tok_ok", 30)
    book("demo-booking-2", 10_101, "tok_ok", 1)
    book("demo-booking-3", 64_000, "tok_ok", 20)
    api.post("plans/demo-booking-3/cancel", "demo-cancel", reason="Change of plans")
    book("demo-booking-4", 22_000, "tok_declined", 12)
    # A higher total after full payment adds a charge, which this card declines.
    book("demo-booking-5", 30_000, "tok_ok_once", 1)
    api.post("plans/demo-booking-5/changes", "demo-change", total=45_000)
    for number, (total, days_ahead) in enumerate([(88_000, 9), (31_500, 4), (52_400, 6), (19_900, 12)], start=6):
        book(f"demo-booking-{number}", total, "tok_ok", days_ahead)


def _wallets(api: SandboxClient) -> None:
    api.post("packs", id="demo-pack", merchant="demo-game", credits=1000, bonus_credits=100, prices={"EUR": 999})

    def buy(player: str, *items: tuple[str, int]) -> Any:
        card = {"token": f"tok_ok-{player}"}
        purchase = api.post(f"wallets/{player}/purchases", "demo-buy", pack="demo-pack", currency="EUR", card=card)
        for item, price in items:
            api.post(f"wallets/{player}/spends", item, item=item, expected_price=price)
        return purchase

    buy("demo-player-1", ("demo-sword", 300), ("demo-potion", 50), ("demo-dragon", 500), ("demo-map", 20))
    api.post("wallets/demo-player-1/grants", "demo-grant", credits=200, reason="Outage")
    refunded = buy("demo-player-2", ("demo-shield", 500))
    api.post(f"wallets/demo-player-2/purchases/{refunded['id']}/refund", "demo-refund", reason="Bought by mistake")
    buy("demo-player-4", ("demo-shield", 500))
    _charge_back(api, buy("demo-player-3", ("demo-sword", 800))["payment"])
