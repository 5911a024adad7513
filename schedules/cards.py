"""Which cards a booking may no longer be charged on.

It is read from the booking's attempts, so neither another card in between nor a new plan makes it forget.
"""

from itertools import takewhile
from operator import attrgetter

from payments.models import Payment
from payments.operations.outcomes import RESOLVED_BY_STAFF
from payments.providers.base import NEVER_RETRY, UNSUPPORTED
from schedules.state import PlanState

CHARGED_BACK = "charged_back"
# Counts the retries that people ask for too. Stripe advises at most eight, which fits every card network's limit.
MOST_DECLINES = 9


def refusal(state: PlanState) -> str:
    """The failure code of a charge on the plan's card, if that card may not be sent to the provider again."""
    plan = state.plan
    attempts = _attempts(state)
    with_token = [payment for payment in attempts if (payment.token, payment.provider) == (plan.token, plan.provider)]
    fingerprints = {payment.fingerprint for payment in with_token} - {""}
    return _bar([payment for payment in attempts if payment in with_token or payment.fingerprint in fingerprints])


def barred_fingerprints(state: PlanState) -> dict[str, str]:
    """Each with its failure code. A token that is new to the booking may turn out to be one of these cards."""
    attempts = _attempts(state)
    fingerprints = {payment.fingerprint for payment in attempts} - {""}
    bars = {card: _bar([payment for payment in attempts if payment.fingerprint == card]) for card in fingerprints}
    return {card: code for card, code in bars.items() if code}


def _attempts(state: PlanState) -> list[Payment]:
    """Newest first."""
    attempts = state.tx.filter(Payment, state.plan.subledger) if state.plan.number > 1 else state.attempts()
    return sorted(attempts, key=attrgetter("created_at"), reverse=True)


def _bar(on_card: list[Payment]) -> str:
    for payment in on_card:
        if payment.failure_code in NEVER_RETRY:
            return payment.failure_code
    if any(payment.disputed for payment in on_card):
        return CHARGED_BACK
    declines = [
        payment.failure_code
        for payment in takewhile(lambda payment: not payment.is_paid, on_card)
        if payment.status in (Payment.Status.DECLINED, Payment.Status.FAILED)
        and payment.failure_code not in (RESOLVED_BY_STAFF, "not_sent", UNSUPPORTED)  # None is the bank's word.
    ]
    return (declines[0] or "declined") if len(declines) >= MOST_DECLINES else ""
