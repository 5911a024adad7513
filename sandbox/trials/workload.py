"""Clients of all three products. They repeat their requests, and remember every answer."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from random import Random
from threading import Lock
from typing import Any

import requests

from core import clock
from sandbox.client import tell_simulator
from sandbox.simulator.tokens import ACCOUNTS, CARDS

Json = dict[str, Any]
# Takes a method, a path, a body and an idempotency key. Returns None if no answer came.
Send = Callable[[str, str, Json, str], Json | None]

PROVIDERS = ["stripe", "adyen"]
CURRENCIES = ["EUR", "EUR", "JPY"]
MERCHANTS = ["shop", "hotel", "studio"]
PAID_ON_SCHEDULE = "studio"
# A partial approval is left out: by design its money is not booked until a person has seen to it.
TOKENS = ["tok_ok"] * 20 + [token for token, card in CARDS.items() if not (card.delay_seconds or card.partial)]
# How often a client takes each step, which is a method of `Workload`.
MIX = {
    "spend": 7,
    "spend_in_batch": 2,
    "grant": 2,
    "follow_up_spend": 3,
    "buy": 9,
    "refund_purchase": 5,
    "pay": 10,
    "change_payment": 16,
    "book": 8,
    "change_plan": 10,
    "move_funds": 4,
    "act_at_provider": 16,
    "repeat": 8,
}
PLAYERS = 6  # At any one time. Now and then the oldest leaves, and a new one comes.
RECENT = 6  # Requests crowd on the latest few records, so that they meet.
TRY_AGAIN = ("unavailable", "rate_limited", "idempotency_key_in_use")


@dataclass(frozen=True, eq=False)
class Ask:
    kind: str
    path: str
    body: Json
    key: str


class Workload:
    def __init__(self, seed: int, send: Send) -> None:
        self.dice = Random(seed)
        self.send = send
        self.operations: Counter[str] = Counter()
        self.repeats = 0
        self.findings: list[str] = []
        self.asks: list[Ask] = []
        self.unanswered: dict[str, Ask] = {}
        self.answers: dict[str, Json] = {}  # By key.
        self.made: defaultdict[str, list[Json]] = defaultdict(list)  # The first answers, by kind of request.
        self._disputes: list[str] = []
        self._numbers = count()
        self._listening = Lock()

    def set_up(self) -> None:
        for name in MERCHANTS:
            terms = {
                "fee_bps": self.dice.choice([0, 250]),
                "settlement_days": self.dice.choice([0, 0, 2]),
                "payout_provider": self.dice.choice(PROVIDERS),
                "payout_account": f"{self.dice.choice(['acct_ok', *ACCOUNTS])}-{name}",
                "payout_every_days": 3 if name == PAID_ON_SCHEDULE else 0,
            }
            self.send("POST", "merchants", {"id": name, "name": name} | terms, name)
        pack = {"credits": 900, "bonus_credits": 100, "prices": {"EUR": 499, "JPY": 700}}
        self.send("POST", "packs", {"id": "trial-pack", "merchant": "studio"} | pack, "pack")

    def step(self) -> None:
        waiting = list(self.unanswered.values())
        if waiting and self.dice.random() < min(len(waiting) / 30, 0.9):
            self.resend(self.dice.choice(waiting))
        else:
            [step] = self.dice.choices(list(MIX), list(MIX.values()))
            getattr(self, f"_{step}")()

    def resend(self, ask: Ask) -> None:
        self.repeats += 1
        self._send(ask)

    def ask(self, kind: str, path: str, **body: Any) -> Json:
        """Sends a new request, and returns the reply, which is empty if none came."""
        self.operations[kind] += len(body.get("spends", [body]))
        self.asks.append(ask := Ask(kind, path, body, self._name("key")))
        return self._send(ask)

    def _send(self, ask: Ask) -> Json:
        reply = self.send("POST", ask.path, ask.body, ask.key) or {}
        with self._listening:
            self._note(ask, reply)
        return reply

    def _note(self, ask: Ask, reply: Json) -> None:
        if "results" in reply:
            keys = [spend["idempotency_key"] for spend in ask.body["spends"]]
            heard = [self._hear("spend", key, result) for key, result in zip(keys, reply["results"], strict=True)]
        else:
            heard = [self._hear(ask.kind, ask.key, reply)]
        if all(heard):
            self.unanswered.pop(ask.key, None)
        else:
            self.unanswered[ask.key] = ask

    def _hear(self, kind: str, key: str, reply: Json) -> bool:
        """Holds the reply against the earlier ones to the same key. Returns whether it was an answer."""
        code, earlier = reply.get("code"), self.answers.get(key)
        if not reply or code in TRY_AGAIN:
            return False
        answer = {"code": code} if code else reply  # A refusal's request ID differs each time.
        if code == "internal_error":
            self.findings.append(f"The {kind} {key} was answered with a 500")
        elif earlier is None:
            if code != "invalid":  # This one is not stored, so the key is still free.
                self.answers[key] = answer
            if "id" in answer:
                self.made[kind].append(answer)
        elif not _agree(earlier, answer):
            self.findings.append(f"The {kind} {key} was answered {earlier}, and then {answer}")
        elif not _processing(answer):
            self.answers[key] = answer
        return True

    def _name(self, prefix: str) -> str:
        return f"{prefix}-{next(self._numbers)}"

    def _card(self) -> Json:
        return {"token": self._name(self.dice.choice(TOKENS)), "provider": self.dice.choice(PROVIDERS)}

    def _player(self) -> str:
        return f"player-{len(self.asks) // 50 + self.dice.randrange(PLAYERS)}"

    def _recent(self, kind: str) -> Json | None:
        among = self.made[kind][-self.dice.choice([1, RECENT, 100]) :]
        return self.dice.choice(among) if among else None

    def _repeat(self) -> None:
        if self.asks:
            self.resend(self.dice.choice(self.asks[-self.dice.choice([2, 1000]) :]))

    def _item(self) -> Json:
        return {"item": "sword", "expected_price": self.dice.choice([1, 8, 21, 150, 300, 700])}

    def _spend(self) -> None:
        self.ask("spend", f"wallets/{self._player()}/spends", **self._item())

    def _spend_in_batch(self) -> None:
        spends = [
            {"player": self._player(), "idempotency_key": self._name("key")} | self._item()
            for _ in range(self.dice.randint(1, 10))
        ]
        self.ask("batched spend", "spends/batch", spends=spends)

    def _grant(self) -> None:
        lapse = clock.now() + timedelta(hours=self.dice.randint(1, 100))
        expires_at = self.dice.choice([None, lapse.isoformat()])
        credits = self.dice.randint(1, 2000)
        self.ask("grant", f"wallets/{self._player()}/grants", credits=credits, reason="trial", expires_at=expires_at)

    def _follow_up_spend(self) -> None:
        if spend := self._recent("spend"):
            path = f"wallets/{spend['player']}/spends/{spend['id']}"
            if result := self.dice.choice(["delivered", "consumed", "failed", None]):
                self.ask("delivery", f"{path}/delivery", result=result)
            else:
                self.ask("item refund", f"{path}/refund", reason="Asked for")

    def _buy(self) -> None:
        order = {"pack": "trial-pack", "currency": self.dice.choice(CURRENCIES), "card": self._card()}
        self.ask("purchase", f"wallets/{self._player()}/purchases", **order)

    def _refund_purchase(self) -> None:
        if bought := self._recent("purchase"):
            path = f"wallets/{bought['player']}/purchases/{bought['id']}/refund"
            self.ask("purchase refund", path, reason="Asked for")

    def _pay(self) -> None:
        self.ask(
            "payment",
            "payments",
            merchant=self.dice.choice(MERCHANTS),
            amount=self.dice.randint(1000, 9000),
            currency=self.dice.choice(CURRENCIES),
            card=self._card(),
            capture=self.dice.choice(["manual", "manual", "automatic"]),
        )

    def _change_payment(self) -> None:
        if not (payment := self._recent("payment")):
            return
        path, amount = f"payments/{payment['id']}", self.dice.randint(1, payment["amount"] // 2)
        held = ["capture"] * 5 + ["refund"] * 2 + ["increment", "cancel"]
        match "refund" if payment["status"] == "captured" else self.dice.choice(held):
            case "capture":
                self.ask("capture", f"{path}/captures", amount=amount, final=self.dice.random() < 0.3)
            case "cancel":
                self.ask("cancel", f"{path}/cancel")
            case kind:
                self.ask(kind, f"{path}/{kind}s", amount=amount)

    def _check_in(self) -> str:
        return (clock.now() + timedelta(days=self.dice.randint(1, 9))).date().isoformat()

    def _book(self) -> None:
        later = [{"percent": "35", "days_before_check_in": days} for days in (3, 1)]
        self.ask(
            "plan",
            "plans",
            booking=self._name("booking"),
            merchant="hotel",
            total=self.dice.randint(5000, 90_000),
            currency=self.dice.choice(CURRENCIES),
            card=self._card(),
            check_in=self._check_in(),
            time_zone="Europe/Berlin",
            parts=[{"percent": "30", "at": "booking"}, *later],
            cancellation_policy=[{"days_before_check_in": 2, "refund_percent": "80"}],
        )

    def _change_plan(self) -> None:
        if not (plan := self._recent("plan")):
            return
        changes = {"total": self.dice.randint(5000, 90_000), "check_in": self._check_in(), "card": self._card()}
        if field := self.dice.choice([*changes, None]):
            self.ask("plan change", f"plans/{plan['booking']}/changes", **{field: changes[field]})
        else:
            self.ask("plan cancel", f"plans/{plan['booking']}/cancel", keep=self.dice.choice([None, 0]))

    def _move_funds(self) -> None:
        payer, payee = self.dice.sample(MERCHANTS, 2)
        money = {"amount": self.dice.randint(100, 9000), "currency": self.dice.choice(CURRENCIES)}
        if payer != PAID_ON_SCHEDULE and self.dice.random() < 0.6:
            self.ask("payout", "payouts", merchant=payer, **money)
        else:
            self.ask("transfer", "transfers", **{"from": payer, "to": payee}, **money)

    def _act_at_provider(self) -> None:
        """What cardholders, banks and the provider's dashboard do behind our back."""
        if self._disputes and self.dice.random() < 0.3:
            result = self.dice.choice(["won", "lost"])
            self._simulate("verdict", f"disputes/{self.dice.choice(self._disputes)}", result=result)
            return
        made = self._recent(kind := self.dice.choice(["payment", "purchase", "plan"]))
        if not made:
            return
        attempts = made["charges"][0]["attempts"] if kind == "plan" else [made]
        payment = attempts and self.send("GET", f"payments/{attempts[0].get('payment', made['id'])}", {}, "")
        if not (payment and (reference := payment.get("provider_reference"))):
            return
        money = {"provider_reference": reference, "amount": max(payment["captured"] // self.dice.choice([1, 3]), 1)}
        if payment["status"] == "requires_action":
            self._simulate("authentication", f"authenticate/{reference}", result=self.dice.choice(["passed", "failed"]))
        elif self.dice.random() < 0.3:
            self._simulate("dashboard refund", "refunds", **money)
        elif dispute := self._simulate("dispute", "disputes", inquiry=self.dice.random() < 0.2, **money):
            self._disputes.append(dispute["id"])

    def _simulate(self, kind: str, path: str, **body: Any) -> Json | None:
        try:
            reply = tell_simulator(path, **body)
        except requests.RequestException:
            return None  # The provider is down, or nothing is captured yet.
        self.operations[kind] += 1
        return reply


def _agree(one: Json, other: Json) -> bool:
    """A record may still change while it is processing. Any other answer is final."""
    return one == other or (one.get("id") == other.get("id") and (_processing(one) or _processing(other)))


def _processing(answer: Json) -> bool:
    return answer.get("status") == "processing" or answer.get("processing", False)
