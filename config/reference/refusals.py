"""The refusals that each operation can answer with."""

from typing import Any

from core.refusals import Reason, reasons_by_code

_ALWAYS = "invalid unauthenticated forbidden rate_limited internal_error unavailable"
_KEYED = "idempotency_key_missing idempotency_key_in_use idempotency_key_reused"
_OWN = {
    "create_merchant": "already_exists",
    "increment_payment": "no_authorization managed_payment increment_unavailable blocked",
    "capture_payment": "no_authorization managed_payment exceeds_hold final_capture_required",
    "cancel_payment": "no_authorization managed_payment",
    "refund_payment": "managed_payment exceeds_captured insufficient_funds payment_disputed",
    "send_evidence": "dispute_answered dispute_closed",
    "accept_dispute": "dispute_answered dispute_closed",
    "create_payout": "insufficient_funds no_payout_account",
    "create_transfer": "insufficient_funds",
    "create_plan": "plan_exists",
    "change_plan": "plan_ended stale_version",
    "cancel_plan": "plan_ended stale_version",
    "refund_plan": "exceeds_captured payment_disputed payment_processing stale_version",
    "create_pack": "already_exists",
    "buy_pack": "wallet_blocked",
    "refund_purchase": "payment_processing payment_disputed nothing_to_refund refund_changed",
    "spend_credits": "insufficient_credits price_changed wallet_blocked",
    "report_delivery": "already_delivered already_refunded",
    "refund_spend": "already_refunded item_consumed",
    "summary_journal": "period_open account_unmapped",
}


def refusals_of(operation: dict[str, Any]) -> list[Reason]:
    codes = [_ALWAYS, _OWN.get(operation["operationId"], "")]
    if "requestBody" in operation:
        codes.append("too_large")
    if operation.get("parameters") or "requestBody" in operation:
        codes.append("not_found")
    if any(parameter["name"] == "Idempotency-Key" for parameter in operation.get("parameters", [])):
        codes.append(_KEYED)
    return [reasons_by_code()[code] for code in " ".join(codes).split()]
