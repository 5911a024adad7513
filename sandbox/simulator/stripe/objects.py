"""The books as Stripe's objects and events, with the fields that a client of ours can need."""

from sandbox.simulator import methods, units
from sandbox.simulator.books import Books, new_id
from sandbox.simulator.disputes import TIME_TO_RESPOND
from sandbox.simulator.records import Change, DailyReport, Dispute, Money, Payment, Payout, Subject
from sandbox.simulator.wire import Json

API_VERSION = "2026-12-16.endive"
DECLINES: dict[str, Json] = {
    "not_allowed": {"decline_code": "transaction_not_allowed", "advice_code": "do_not_try_again"},
    "do_not_retry": {"decline_code": "generic_decline", "network_advice_code": "03"},
    "stolen": {"decline_code": "stolen_card"},
    "expired": {"code": "expired_card", "decline_code": "expired_card", "advice_code": "confirm_card_data"},
    "try_later": {"decline_code": "try_again_later", "advice_code": "try_again_later"},
    "no_funds": {"decline_code": "insufficient_funds", "network_advice_code": "25"},
    "needs_authentication": {"code": "authentication_required", "decline_code": "authentication_required"},
    "failed_authentication": {
        "type": "invalid_request_error",
        "code": "payment_intent_authentication_failure",
    },
}
INTENT_STATUSES = {
    "pending": "processing",
    "needs_action": "requires_action",
    "declined": "requires_payment_method",
    "held": "requires_capture",
    "unconfirmed": "requires_payment_method",
}


def charge_id(payment_id: str) -> str:
    return "ch" + payment_id.removeprefix("pi")


def card_error(reason: str, token: str) -> Json:
    return {
        "type": "card_error",
        "code": "card_declined",
        "message": "The card was declined.",
        "payment_method": methods.stripe_method(token),
        **DECLINES[reason],
    }


def intent(payment: Payment, *, origin: str = "", expand: bool = False) -> Json:
    status = INTENT_STATUSES.get(payment.status, "succeeded" if payment.captured else "canceled")
    remaining = payment.amount - payment.captured if payment.status == "held" else 0
    body = {
        **_common(payment, "payment_intent"),
        "status": status,
        "amount_capturable": _wire(payment, remaining),
        "amount_received": _wire(payment, payment.captured),
        "cancellation_reason": "expired" if (payment.status, status) == ("expired", "canceled") else None,
        "capture_method": "manual" if payment.manual else "automatic",
        "client_secret": f"{payment.id}_secret_simulated",
        "customer": payment.customer or None,
        "last_payment_error": card_error(payment.decline, payment.token) if payment.decline else None,
        "latest_charge": None,
        "metadata": payment.metadata,
        "next_action": None,
        "payment_method": payment.token,
    }
    if payment.expires_at or payment.captured:
        body["latest_charge"] = charge(payment) if expand else charge_id(payment.id)
    if payment.status == "needs_action":
        url = f"{origin}/_sim/authenticate/{payment.id}"
        body["next_action"] = {"type": "redirect_to_url", "redirect_to_url": {"url": url}}
    return body


def charge(payment: Payment) -> Json:
    card = {
        **methods.stripe_charge_details(payment),
        "capture_before": int(payment.expires_at.timestamp()) if payment.expires_at else None,
        "incremental_authorization": {"status": "available" if payment.incremental else "unavailable"},
        "multicapture": {"status": "available" if payment.multicapture else "unavailable"},
    }
    return {
        **_common(payment, "charge"),
        "id": charge_id(payment.id),
        "status": "succeeded",
        "amount_captured": _wire(payment, payment.captured),
        "captured": payment.captured > 0,
        "metadata": payment.metadata,
        "payment_intent": payment.id,
        "payment_method_details": {"type": "card", "card": card},
    }


def refund(change: Change) -> Json:
    failed = change.status in ("failed", "reversed")
    return {
        **_common(change, "refund"),
        "status": "failed" if failed else change.status,
        "failure_reason": "expired_or_canceled_card" if failed else None,
        "balance_transaction": None if change.status == "pending" else "txn" + change.id.removeprefix("re"),
        "charge": charge_id(change.payment_id),
        "destination_details": methods.stripe_refund_destination(change),
        "metadata": change.metadata,
        "payment_intent": change.payment_id,
        "reason": None,
    }


def lapse(payment: Payment) -> Json:
    """Stripe tells of a hold that ran out as a refund, though no money had moved."""
    return {
        **_common(payment, "refund"),
        "id": "re" + payment.id.removeprefix("pi"),
        "status": "succeeded",
        "balance_transaction": None,
        "charge": charge_id(payment.id),
        "metadata": {},
        "payment_intent": payment.id,
        "reason": "expired_uncaptured_charge",
    }


def setup_intent(payment: Payment) -> Json:
    name = "seti" + payment.id.removeprefix("pi")
    return {"id": name, "object": "setup_intent", "status": "succeeded", "payment_method": payment.token}


def transfer(payout: Payout) -> Json:
    came_back = payout.status != "booked"
    return {
        **_common(payout, "transfer"),
        "amount_reversed": _wire(payout, payout.amount if came_back else payout.reversed),
        "destination": payout.token,
        "metadata": payout.metadata,
        "reversed": came_back,
        "transfer_group": payout.key,
    }


def dispute(books: Books, record: Dispute) -> Json:
    won = "won" if record.movement_ids else "warning_closed"
    statuses = {
        "inquiry": "warning_needs_response" if record.awaits_answer else "warning_under_review",
        "open": "needs_response" if record.awaits_answer else "under_review",
        "won": won,
        "expired": won,
        "lost": "lost",
    }
    transactions = [
        {
            **_common(movement, "balance_transaction"),
            "amount": _wire(movement, movement.signed_amount),
            "fee": _wire(movement, movement.fee),
            "net": _wire(movement, movement.signed_amount - movement.fee),
        }
        for movement in (books.movements[movement_id] for movement_id in record.movement_ids)
    ]
    return {
        **_common(record, "dispute"),
        "status": statuses[record.history[-1]],
        "balance_transactions": transactions,
        "charge": charge_id(record.payment_id),
        "evidence": record.evidence,
        "evidence_details": {
            "due_by": int((record.created_at + TIME_TO_RESPOND).timestamp()),
            "has_evidence": bool(record.evidence),
            "submission_count": len(record.submissions),
        },
        "metadata": record.metadata,
        "payment_intent": record.payment_id,
        "reason": "fraudulent",
    }


def events(books: Books, subject: Subject) -> list[Json]:
    def event(event_type: str, stripe_object: Json) -> list[Json]:
        account = books.account("stripe")
        if account.webhook_events is not None and event_type not in account.webhook_events:
            return []
        envelope = {"id": new_id("stripe", "evt"), "object": "event", "created": int(books.now.timestamp())}
        envelope["api_version"] = account.api_version or API_VERSION
        return [{**envelope, "type": event_type, "livemode": False, "data": {"object": stripe_object}}]

    def hold_changed(payment: Payment) -> list[Json]:
        body = intent(payment)
        step = "amount_capturable_updated" if payment.status == "held" else body["status"]
        return event(f"payment_intent.{step}", body)

    match subject:
        case DailyReport():  # Stripe's reports are asked for.
            return []
        case Payment(status="held" | "captured"):
            return event("charge.succeeded", charge(subject))
        case Payment(status="declined"):
            return event("payment_intent.payment_failed", intent(subject))
        case Payment(status="saved"):
            return event("setup_intent.succeeded", setup_intent(subject))
        case Payment(status="expired", captured=0) if subject.expires_at:
            lapsed = event("refund.created", lapse(subject)) + event("charge.expired", charge(subject))
            return lapsed + hold_changed(subject)
        case Payment():
            return hold_changed(subject)
        case Change(kind="refund", status="failed" | "reversed"):
            return event("refund.failed", refund(subject))
        case Change(kind="refund"):
            return event("refund.created" if subject.created_at == books.now else "refund.updated", refund(subject))
        case Change():
            payment = books.payments[subject.payment_id]
            closed = event("charge.captured", charge(payment)) if payment.status == "captured" else []
            return closed + hold_changed(payment)
        case Payout():
            return event("transfer.reversed" if subject.reversed else "transfer.created", transfer(subject))
        case Dispute(stage="INFORMATION_SUPPLIED"):
            return event("charge.dispute.updated", dispute(books, subject))
        case Dispute(history=[_]):
            return event("charge.dispute.created", dispute(books, subject))
        case Dispute():
            step = "funds_withdrawn" if subject.history[-1] == "open" else "closed"
            return event(f"charge.dispute.{step}", dispute(books, subject))


def _wire(record: Money, amount: int) -> int:
    return units.to_wire("stripe", amount, record.currency)


def _common(record: Money, object_name: str) -> Json:
    return {
        "id": record.id,
        "object": object_name,
        "amount": _wire(record, record.amount),
        "currency": record.currency.lower(),
        "created": int(record.created_at.timestamp()),
    }
