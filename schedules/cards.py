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
    attempts = state.tx.filter(Payment, plan.subledger) if plan.number > 1 else state.payments()
    on_card = [payment for payment in attempts if (payment.token, payment.provider) == (plan.token, plan.provider)]
    on_card.sort(key=attrgetter("created_at"), reverse=True)
    for payment in on_card:
        if payment.failure_code in NEVER_RETRY:
            return payment.failure_code
    if any(payment.disputed for payment in on_card):
        return CHARGED_BACK
    declines = [
        payment.failure_code
        for payment in takewhile(lambda payment: not payment.captured, on_card)
        if payment.status in (Payment.Status.DECLINED, Payment.Status.FAILED)
        and payment.failure_code not in (RESOLVED_BY_STAFF, "not_sent", UNSUPPORTED)  # None is the bank's word.
    ]
    return (declines[0] or "declined") if len(declines) >= MOST_DECLINES else ""
