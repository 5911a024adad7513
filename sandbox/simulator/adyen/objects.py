"""The books as Adyen's replies and webhooks."""

import hmac
from base64 import b64encode
from datetime import datetime

from sandbox.simulator import methods, units
from sandbox.simulator.adyen.accounting import FOLDER
from sandbox.simulator.books import Books
from sandbox.simulator.disputes import TIME_TO_RESPOND
from sandbox.simulator.records import Change, DailyReport, Dispute, Money, Payment, Payout, Subject
from sandbox.simulator.tokens import behaviour_of
from sandbox.simulator.wire import Json

DECLINES = {
    "not_allowed": ("23", "Transaction Not Permitted"),
    "do_not_retry": ("2", "Refused"),
    "stolen": ("5", "Blocked Card"),
    "expired": ("6", "Expired Card"),
    "try_later": ("9", "Issuer Unavailable"),
    "no_funds": ("12", "Not enough balance"),
    "needs_authentication": ("38", "Authentication required"),
    "failed_authentication": ("11", "3D Not Authenticated"),
}
ADVICE = {"do_not_retry": "03 : Do not try again", "no_funds": "25 : Retry after 24 hours"}
REFUSALS = {
    "declined": "Transaction Not Permitted",
    "exceeds_captured": "Requested refund amount too high",
    "exceeds_hold": "Insufficient balance on payment",
    "not_held": "Operation not possible in the payment's state",
    "not_incrementable": "The amount cannot be adjusted",
    "unknown_payment": "Transaction not found",
    "wrong_currency": "The currency differs from the authorisation's",
}
MODIFICATIONS = {
    "increment": "AUTHORISATION_ADJUSTMENT",
    "capture": "CAPTURE",
    "cancel": "CANCELLATION",
    "refund": "REFUND",
}
DISPUTE_STEPS = {
    "inquiry": ("REQUEST_FOR_INFORMATION", "Unresponded"),
    "expired": ("DISPUTE_DEFENSE_PERIOD_ENDED", "Expired"),
    "open": ("CHARGEBACK", "Undefended"),
    "won": ("ISSUER_RESPONSE_TIMEFRAME_EXPIRED", "Won"),
    "lost": ("DISPUTE_DEFENSE_PERIOD_ENDED", "Lost"),
}
# By default these carry no `originalReference`.
WITHOUT_THE_PAYMENT = {"CHARGEBACK_REVERSED", "SECOND_CHARGEBACK", "PREARBITRATION_WON", "PREARBITRATION_LOST"}


def sign(message: str, settings: Json) -> str:
    return b64encode(hmac.digest(bytes.fromhex(settings["hmac_keys"][0]), message.encode(), "sha256")).decode()


def amount(record: Money, extra: int = 0) -> Json:
    return {
        "value": units.to_wire("adyen", record.amount + extra, record.currency),
        "currency": record.currency,
    }


def payment_reply(payment: Payment, origin: str) -> Json:
    reply: Json = {"pspReference": payment.id, "merchantReference": payment.key}
    if payment.status == "needs_action":
        if behaviour_of(payment.token).unnamed_until_authenticated:
            del reply["pspReference"]
        url = f"{origin}/_sim/authenticate/{payment.id}"
        action = {"type": "redirect", "method": "GET", "paymentMethodType": "scheme", "url": url}
        return {**reply, "resultCode": "RedirectShopper", "action": action}
    if payment.status == "pending":
        return {**reply, "resultCode": "Received"}
    reply["additionalData"] = methods.adyen_additional_data(payment) | _issuer_details(payment)
    if payment.decline:
        number, text = DECLINES[payment.decline]
        return {**reply, "resultCode": "Refused", "refusalReasonCode": number, "refusalReason": text}
    return {**reply, "resultCode": "PartiallyAuthorised" if payment.shortfall else "Authorised"}


def transfer(payout: Payout, settings: Json) -> Json:
    category = payout.category or "bank"
    reasons = {"booked": "approved", "refused": "notEnoughBalance" if payout.unfunded else "amountLimitExceeded"}
    return {
        "id": payout.id,
        "status": payout.status,
        "reason": reasons.get(payout.status, "counterpartyAccountClosed"),
        "reference": payout.key,
        "amount": amount(payout),
        "balanceAccount": {"id": settings["balance_account"]},
        "category": category,
        "counterparty": {"balanceAccountId" if category == "internal" else "transferInstrumentId": payout.token},
        "createdAt": _time(payout.created_at),
        "direction": "outgoing",
        "type": f"{category}Transfer",
    }


def webhooks(books: Books, subject: Subject, settings: Json) -> list[Json]:
    now = _time(books.now)
    match subject:
        case Payout():
            sequence_number = 2 if subject.status in ("failed", "returned") else 1
            data = {**transfer(subject, settings), "updatedAt": now, "sequenceNumber": sequence_number}
            legs = [data]
            if subject.category == "internal" and subject.status != "refused":
                theirs = {"id": f"T{subject.id}", "direction": "incoming", "balanceAccount": {"id": subject.token}}
                legs.insert(0, data | theirs | {"counterparty": {"balanceAccountId": settings["balance_account"]}})
            return [_platform_event("transfer.updated", leg, now) for leg in legs]
        case DailyReport():
            report = {
                "fileName": subject.id,
                "reportType": "balanceplatform_accounting_report",
                "creationDate": now,
                # The simulator does not know its own host.
                "downloadUrl": f"https://balanceplatform.invalid{FOLDER}/{subject.id}",
            }
            return [_platform_event("report.created", report, now)]
        case Change(status="pending"):
            return []
        case Payment():
            particulars = _payment_item(subject)
        case Change():
            particulars = _change_item(subject)
        case Dispute():
            particulars = _dispute_item(subject)
    item = {
        "additionalData": {},
        "amount": amount(subject),
        "eventDate": now,
        "merchantAccountCode": settings["merchant_account"],
        "merchantReference": subject.key,
        "pspReference": subject.id,
        "reason": "",
        "success": "true",
        **particulars,
    }
    signed = (
        *(item["pspReference"], item.get("originalReference", "")),
        *(item["merchantAccountCode"], item["merchantReference"]),
        *(str(item["amount"]["value"]), item["amount"]["currency"]),
        *(item["eventCode"], item["success"]),
    )
    item["additionalData"]["hmacSignature"] = sign(":".join(signed), settings)
    return [{"live": "false", "notificationItems": [{"NotificationRequestItem": item}]}]


def _platform_event(name: str, data: Json, now: str) -> Json:
    return {"type": f"balancePlatform.{name}", "environment": "test", "timestamp": now, "data": data}


def _payment_item(payment: Payment) -> Json:
    if payment.status == "expired":
        return {"eventCode": "EXPIRE" if payment.expires_at else "OFFER_CLOSED"}
    metadata = {f"metadata.{name}": value for name, value in payment.metadata.items()}
    return {
        "eventCode": "AUTHORISATION",
        "additionalData": metadata | methods.adyen_additional_data(payment) | _issuer_details(payment),
        "paymentMethod": "visa",
        "amount": amount(payment, payment.shortfall),
        "reason": DECLINES[payment.decline][1] if payment.decline else "",
        "success": "false" if payment.decline else "true",
    }


def _change_item(change: Change) -> Json:
    event = "TECHNICAL_CANCEL" if change.by_key else MODIFICATIONS[change.kind]
    item = {"eventCode": event, "originalReference": change.payment_id}
    if change.reversal and change.status == "succeeded":
        return {**item, "eventCode": "CANCEL_OR_REFUND", "additionalData": {"modification.action": change.kind}}
    match change.status:
        case "refused":
            return {**item, "success": "false", "reason": REFUSALS[change.refusal]}
        case "failed":  # Adyen marks these a success: it is the failure that succeeded.
            return {**item, "eventCode": f"{event}_FAILED", "reason": f"{change.kind.title()} Failed"}
        case "reversed":
            return {**item, "eventCode": "REFUNDED_REVERSED"}
    if change.kind in ("capture", "refund"):
        return {**item, "additionalData": {"arn": methods.acquirer_reference(change)}}
    return item


def _dispute_item(dispute: Dispute) -> Json:
    item: Json = {"reason": "Other Fraud-Card Absent Environment"}
    event: str
    match dispute.history:
        case _ if dispute.stage:
            event, status = dispute.stage, ""
        case _ if dispute.returned:
            event, status = "CHARGEBACK_REVERSED", "Pending"
            item["amount"] = amount(dispute, dispute.returned - dispute.amount)
        case [*_, "open", "won"]:
            event, status = "CHARGEBACK_REVERSED", "Pending"
        case [*_, "won", "lost"]:
            event, status = "SECOND_CHARGEBACK", "Lost"
        case _:
            event, status = DISPUTE_STEPS[dispute.history[-1]]
    if dispute.accepted and dispute.history[-1] == "lost":
        status = "Accepted"
    if event in WITHOUT_THE_PAYMENT:
        return {**item, "eventCode": event}
    details = {"defensePeriodEndsAt": _time(dispute.created_at + TIME_TO_RESPOND)}
    if status:
        details["disputeStatus"] = status
    return {**item, "eventCode": event, "originalReference": dispute.payment_id, "additionalData": details}


def _issuer_details(payment: Payment) -> dict[str, str]:
    if payment.shortfall:
        return {"authorisedAmountValue": str(amount(payment)["value"])}
    return {"merchantAdviceCode": ADVICE[payment.decline]} if payment.decline in ADVICE else {}


def _time(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds")
