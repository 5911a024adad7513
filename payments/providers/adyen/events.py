"""What each of Adyen's event codes means here. One that is not decided goes to a person, if it is about us."""

from enum import Enum, auto

from payments.providers.base import DisputeStatus, Kind

MODIFICATIONS = {
    "AUTHORISATION_ADJUSTMENT": Kind.INCREMENT,
    "CAPTURE": Kind.CAPTURE,
    "CANCELLATION": Kind.CANCEL,
    "TECHNICAL_CANCEL": Kind.CANCEL,
    "REFUND": Kind.REFUND,
    "REFUND_WITH_DATA": Kind.REFUND,
    "CANCEL_OR_REFUND": Kind.REFUND,  # Unless its `modification.action` is `cancel`.
}
REVERSALS = {
    "CAPTURE_FAILED": Kind.CAPTURE,
    "REFUND_FAILED": Kind.REFUND,
    "REFUNDED_REVERSED": Kind.REFUND,
    "VOID_PENDING_REFUND": Kind.REFUND,
}
ENDINGS = ("EXPIRE", "OFFER_CLOSED")


class Money(Enum):
    STAYS = auto()
    TAKEN = auto()
    RETURNED = auto()
    TAKEN_AGAIN = auto()
    # Adyen does not say whether a verdict moves money by itself. It is booked, and the report confirms it or not.
    FOLLOWS_VERDICT = auto()


DISPUTE_STEPS = {
    "REQUEST_FOR_INFORMATION": (DisputeStatus.INQUIRY, Money.STAYS),
    "NOTIFICATION_OF_CHARGEBACK": (DisputeStatus.INQUIRY, Money.STAYS),
    "INFORMATION_SUPPLIED": (DisputeStatus.INQUIRY, Money.STAYS),  # As an inquiry, it overrules no chargeback.
    "CHARGEBACK": (DisputeStatus.OPEN, Money.TAKEN),
    "CHARGEBACK_REVERSED": (DisputeStatus.WON, Money.RETURNED),
    "SECOND_CHARGEBACK": (DisputeStatus.LOST, Money.TAKEN_AGAIN),
    "DISPUTE_DEFENSE_PERIOD_ENDED": (DisputeStatus.LOST, Money.STAYS),
    "ISSUER_RESPONSE_TIMEFRAME_EXPIRED": (DisputeStatus.WON, Money.FOLLOWS_VERDICT),
    "PREARBITRATION_OPEN": (DisputeStatus.OPEN, Money.STAYS),
    "PREARBITRATION_DECLINED": (DisputeStatus.OPEN, Money.STAYS),
    "PREARBITRATION_ACCEPTED": (DisputeStatus.LOST, Money.FOLLOWS_VERDICT),
    "PREARBITRATION_ISSUER_WITHDRAWN": (DisputeStatus.WON, Money.FOLLOWS_VERDICT),
    "PREARBITRATION_WON": (DisputeStatus.WON, Money.FOLLOWS_VERDICT),
    "PREARBITRATION_LOST": (DisputeStatus.LOST, Money.FOLLOWS_VERDICT),
    "SCHEME_ARBITRATION": (DisputeStatus.OPEN, Money.STAYS),
    "SCHEME_ARBITRATION_WON": (DisputeStatus.WON, Money.FOLLOWS_VERDICT),
    "SCHEME_ARBITRATION_LOST": (DisputeStatus.LOST, Money.FOLLOWS_VERDICT),
}
NO_MONEY = {
    # Remarks on a dispute.
    *("ISSUER_COMMENTS", "NOTIFICATION_OF_FRAUD"),
    # Steps whose result has an event of its own.
    *("AUTORESCUE", "CANCEL_AUTORESCUE", "MANUAL_REVIEW_ACCEPT", "MANUAL_REVIEW_REJECT"),
    *("ORDER_OPENED", "ORDER_CLOSED", "POSTPONED_REFUND"),
    # Saved cards and bank accounts, and reports, which the hourly job fetches.
    *("RECURRING_CONTRACT", "ACH_NOTIFICATION_OF_CHANGE", "DIRECT_DEBIT_NOTICE_OF_CHANGE_NOTIFICATION"),
    "REPORT_AVAILABLE",
}
FOR_A_PERSON = {
    *("AUTHENTICATION", "HANDLED_EXTERNALLY"),  # Adyen does not describe these.
    *("PAYOUT_THIRDPARTY", "PAIDOUT_REVERSED", "PAYOUT_DECLINE", "PAYOUT_EXPIRE"),  # From an API that we do not call.
}
DECIDED = {"AUTHORISATION", *MODIFICATIONS, *REVERSALS, *ENDINGS, *DISPUTE_STEPS, *NO_MONEY, *FOR_A_PERSON}
