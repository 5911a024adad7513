"""The `/_sim` endpoints for what happens at a provider without Quittance's asking."""

from typing import Annotated, Literal

from aiohttp import web
from msgspec import Meta, Struct

from core.money import EXPONENTS, MAX_AMOUNT
from sandbox.simulator import cards, disputes, payouts, tokens, units
from sandbox.simulator.books import new_id
from sandbox.simulator.endpoints import Endpoints, error, read, reply
from sandbox.simulator.records import Change, ChangeKind, Dispute, DisputeStage, Money, Payment, SavedCard

Amount = Annotated[int, Meta(gt=0, le=MAX_AMOUNT)]


class About(Struct):
    provider_reference: str


class Sum(About):
    amount: Amount


class Capture(About):
    amount: Amount | None = None
    final: bool = True


class Cancel(About):
    or_refund: bool = False


class NewDispute(Sum):
    inquiry: bool = False


class Verdict(Struct):
    result: Literal["open", "won", "lost", "expired"]
    returned: Amount | None = None


class Stage(Struct):
    event: DisputeStage


class NewCard(Struct):
    provider: Literal["stripe", "adyen"]
    token: str = "tok_ok-other"
    currency: str = "EUR"


class NewToken(Struct):
    provider: Literal["stripe", "adyen"]
    customer: str = ""


class NewPayment(NewCard, kw_only=True):
    amount: Amount


class Dashboard(Endpoints):
    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/_sim/captures", self.capture),
            web.post("/_sim/cancels", self.cancel),
            web.post("/_sim/adjustments", self.adjust),
            web.post("/_sim/refunds", self.refund),
            web.post("/_sim/transfer-reversals", self.reverse_transfer),
            web.post("/_sim/disputes", self.raise_dispute),
            web.get("/_sim/disputes/{id}", self.show_dispute),
            web.post("/_sim/disputes/{id}", self.decide_dispute),
            web.post("/_sim/disputes/{id}/stages", self.reach_stage),
            web.post("/_sim/payments", self.pay_elsewhere),
            web.post("/_sim/cards", self.save_card),
            web.post("/_sim/tokens", self.make_token),
        ]

    async def capture(self, request: web.Request) -> web.Response:
        asked = await read(request, Capture)
        with self._simulation.transaction():
            payment = self._payment(asked.provider_reference)
            if payment.provider == "stripe" and not (asked.final or payment.multicapture):
                raise error(web.HTTPConflict, "This hold allows only one capture, which must be final.")
            # Where an Adyen account allows several captures, only a cancel releases the rest.
            releases = (asked.final and payment.provider == "stripe") or self._books.account(payment.provider).plain
            capture = self._change(payment, "capture", asked.amount or _uncaptured(payment), final=releases)
            if asked.final and payment.status == "held":
                self._change(payment, "cancel", _uncaptured(payment))
        return await self._after_webhooks({"id": capture.id}, status=201)

    async def cancel(self, request: web.Request) -> web.Response:
        asked = await read(request, Cancel)
        with self._simulation.transaction():
            payment = self._payment(asked.provider_reference)
            if asked.or_refund:
                _require_provider(payment, "adyen")
            if asked.or_refund and payment.captured:
                change = self._change(payment, "refund", payment.captured - payment.refunded, reversal=True)
            else:
                change = self._change(payment, "cancel", _uncaptured(payment), reversal=asked.or_refund)
        return await self._after_webhooks({"id": change.id}, status=201)

    async def adjust(self, request: web.Request) -> web.Response:
        asked = await read(request, Sum)
        with self._simulation.transaction():
            change = self._change(self._payment(asked.provider_reference), "increment", asked.amount)
        return await self._after_webhooks({"id": change.id}, status=201)

    async def refund(self, request: web.Request) -> web.Response:
        asked = await read(request, Sum)
        with self._simulation.transaction():
            refund = self._change(self._captured_payment(asked), "refund", asked.amount)
        return await self._after_webhooks({"id": refund.id}, status=201)

    async def reverse_transfer(self, request: web.Request) -> web.Response:
        asked = await read(request, Sum)
        with self._simulation.transaction():
            if not (payout := self._books.payouts.get(asked.provider_reference)):
                raise error(web.HTTPNotFound, "No payout has this provider_reference.")
            _require_provider(payout, "stripe")
            _require_exact(payout, asked.amount)
            if payout.status != "booked" or asked.amount > payout.amount - payout.reversed:
                raise error(web.HTTPConflict, "That is more than is left of the transfer.")
            payouts.reverse(self._books, payout, asked.amount)
        return await self._after_webhooks({"id": payout.id, "reversed": payout.reversed}, status=201)

    async def raise_dispute(self, request: web.Request) -> web.Response:
        asked = await read(request, NewDispute)
        with self._simulation.transaction():
            payment = self._captured_payment(asked)
            dispute = disputes.raise_dispute(self._books, payment, asked.amount, inquiry=asked.inquiry)
        return await self._after_webhooks({"id": dispute.id, "status": dispute.history[-1]}, status=201)

    async def show_dispute(self, request: web.Request) -> web.Response:
        dispute = self._dispute(request)
        shown = {name: getattr(dispute, name) for name in ("id", "accepted", "evidence", "documents")}
        return reply(shown | {"status": dispute.history[-1], "submissions": len(dispute.submissions)})

    async def decide_dispute(self, request: web.Request) -> web.Response:
        asked, dispute = await read(request, Verdict), self._dispute(request)
        status = dispute.history[-1]
        if status in ("lost", asked.result):
            raise error(web.HTTPConflict, f"The dispute is already {status}.")
        if asked.result == "expired" and status != "inquiry":
            raise error(web.HTTPConflict, f"Only an inquiry expires, and the dispute is {status}.")
        if asked.result == "open" and status != "inquiry":
            raise error(web.HTTPConflict, f"Only an inquiry becomes a chargeback, and the dispute is {status}.")
        if asked.returned and ((status, asked.result) != ("open", "lost") or asked.returned >= dispute.amount):
            raise error(web.HTTPConflict, "returned is a part of an open dispute, of which the rest is lost.")
        _require_exact(dispute, asked.returned or 0)
        with self._simulation.transaction():
            disputes.decide(self._books, dispute, asked.result, returned=asked.returned or 0)
        return await self._after_webhooks({"id": dispute.id, "status": asked.result})

    async def reach_stage(self, request: web.Request) -> web.Response:
        asked, dispute = await read(request, Stage), self._dispute(request)
        _require_provider(dispute, "adyen")
        with self._simulation.transaction():
            disputes.reach_stage(self._books, dispute, asked.event)
        return await self._after_webhooks({"id": dispute.id, "event": asked.event})

    async def pay_elsewhere(self, request: web.Request) -> web.Response:
        asked = await read(request, NewPayment)
        with self._simulation.transaction():
            payment = self._other_applications_payment(asked, asked.amount)
            cards.authorize(self._books, payment, cardholder_present=True)
        return await self._after_webhooks({"provider_reference": payment.id}, status=201)

    async def save_card(self, request: web.Request) -> web.Response:
        asked = await read(request, NewCard)
        with self._simulation.transaction():
            cards.save_card(self._books, self._other_applications_payment(asked, 0))
        return await self._after_webhooks({"token": asked.token}, status=201)

    async def make_token(self, request: web.Request) -> web.Response:
        asked = await read(request, NewToken)
        if asked.provider == "adyen" and not asked.customer:
            raise error(web.HTTPBadRequest, "Adyen saves a card only for a customer.")
        card = SavedCard(id=new_id(asked.provider, "pm"), provider=asked.provider, customer=asked.customer)
        with self._simulation.transaction():
            self._simulation.journal.save(card)
        return await self._after_webhooks({"token": card.id}, status=201)

    def _change(
        self, payment: Payment, kind: ChangeKind, amount: int, *, final: bool = False, reversal: bool = False
    ) -> Change:
        _require_exact(payment, amount)
        change = cards.new_change(self._books, payment, kind, key="", amount=amount)
        change.reversal = reversal
        if refusal := cards.refusal_of(payment, change):
            raise error(web.HTTPConflict, f"The provider refuses this {kind}: {refusal}.")
        cards.apply(self._books, payment, change, final=final)
        return change

    def _captured_payment(self, asked: Sum) -> Payment:
        payment = self._payment(asked.provider_reference)
        if not payment.captured:
            raise error(web.HTTPConflict, "Nothing of this payment is captured at the provider.")
        _require_exact(payment, asked.amount)
        return payment

    def _dispute(self, request: web.Request) -> Dispute:
        if not (dispute := self._books.disputes.get(request.match_info["id"])):
            raise error(web.HTTPNotFound, "No dispute has this ID.")
        return dispute

    def _other_applications_payment(self, card: NewCard, amount: int) -> Payment:
        if tokens.family(card.token) not in tokens.CARDS:
            raise error(web.HTTPBadRequest, "The token is not one of the test cards.")
        if card.currency not in EXPONENTS:
            raise error(web.HTTPBadRequest, "The currency is not an ISO 4217 code in capitals.")
        payment = Payment(
            id=new_id(card.provider, "pi"),
            provider=card.provider,
            token=card.token,
            key=f"order-{len(self._books.payments) + 1}",
            amount=amount,
            currency=card.currency,
            created_at=self._books.now,
        )
        _require_exact(payment, amount)
        return payment


def _uncaptured(payment: Payment) -> int:
    return payment.amount - payment.captured


def _require_provider(record: Money, provider: str) -> None:
    if record.provider != provider:
        raise error(web.HTTPConflict, f"Only {provider.title()} does this.")


def _require_exact(record: Money, amount: int) -> None:
    if units.round_down(record.provider, amount, record.currency) != amount:
        raise error(web.HTTPBadRequest, f"This provider takes only whole {record.currency} as amount.")
