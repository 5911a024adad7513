"""A card token or a payout account picks how the provider behaves."""

from datetime import timedelta
from typing import Literal

from msgspec import Struct


class Behaviour(Struct, frozen=True, kw_only=True):
    # The issuer's answer to each charge in turn, the last one repeating. An empty one approves.
    answers: tuple[str, ...] = ("",)
    unsupported: bool = False  # The platform's account cannot take it, so no issuer is asked.
    needs_action: bool = False
    unnamed_until_authenticated: bool = False
    pending_for: timedelta | None = None
    partial: bool = False
    multicapture: bool = True
    refuses_increments: bool = False
    capture_fails: bool = False
    recaptures: bool = False
    charged_back: bool = False
    charged_back_after: timedelta = timedelta(days=1)
    converted: bool = False
    refund_ends: Literal["failed", "reversed"] | None = None
    payout_ends: Literal["refused", "failed", "returned"] | None = None
    loses: Literal["request", "reply"] | None = None
    stores_error: bool = False
    webhook_first: bool = False
    delay_seconds: float = 0


ORDINARY = Behaviour()
CARDS = {
    "tok_ok": ORDINARY,
    "tok_declined": Behaviour(answers=("not_allowed",)),
    "tok_ok_once": Behaviour(answers=("", "expired")),
    "tok_retry_twice": Behaviour(answers=("try_later", "try_later", "")),
    "tok_insufficient_funds": Behaviour(answers=("no_funds",)),
    "tok_do_not_retry": Behaviour(answers=("do_not_retry",)),
    "tok_stolen": Behaviour(answers=("stolen",)),
    "tok_unsupported": Behaviour(unsupported=True),
    "tok_needs_action": Behaviour(needs_action=True),
    "tok_needs_action_unnamed": Behaviour(needs_action=True, unnamed_until_authenticated=True),
    "tok_pending": Behaviour(pending_for=timedelta(hours=1)),
    "tok_partial": Behaviour(partial=True),
    "tok_single_capture": Behaviour(multicapture=False),
    "tok_increment_refused": Behaviour(refuses_increments=True),
    "tok_capture_fails": Behaviour(capture_fails=True),
    "tok_recaptured": Behaviour(capture_fails=True, recaptures=True),
    "tok_refund_fails": Behaviour(refund_ends="failed"),
    "tok_refund_reversed": Behaviour(refund_ends="reversed"),
    "tok_chargeback": Behaviour(charged_back=True),
    "tok_converted": Behaviour(converted=True),
    "tok_lost_reply": Behaviour(loses="reply"),
    "tok_lost_request": Behaviour(loses="request"),
    "tok_stored_error": Behaviour(stores_error=True, pending_for=timedelta(minutes=1)),
    "tok_webhook_first": Behaviour(webhook_first=True),
    "tok_slow": Behaviour(delay_seconds=3),
}
_DISPUTED = Behaviour(charged_back=True, charged_back_after=timedelta())
# The providers' own test cards. At Adyen, the name on a typed card picks the behaviour.
STRIPE_CARDS = {
    "pm_card_visa": ORDINARY,
    "pm_card_bypassPending": ORDINARY,
    "pm_card_chargeDeclined": CARDS["tok_declined"],
    "pm_card_createDispute": _DISPUTED,
}
ADYEN_HOLDERS = {"DECLINED": CARDS["tok_declined"], "Chargeback": _DISPUTED}
ACCOUNTS = {
    "acct_ok": ORDINARY,
    "acct_pending": Behaviour(pending_for=timedelta(seconds=1)),
    "acct_refused": Behaviour(payout_ends="refused"),
    "acct_failed": Behaviour(payout_ends="failed"),
    "acct_returned": Behaviour(payout_ends="returned"),
    "acct_lost_reply": Behaviour(loses="reply"),
    "acct_lost_request": Behaviour(loses="request"),
}
OWN_INSTRUMENT = "SE00000000000000000000001"  # The platform's own bank account at Adyen.


def family(token: str) -> str:
    return token.partition("~")[0].partition("-")[0]


def behaviour_of(token: str) -> Behaviour:
    providers_own = STRIPE_CARDS.get(token) or ADYEN_HOLDERS.get(token)
    return providers_own or CARDS.get(family(token)) or ACCOUNTS.get(family(token), ORDINARY)
