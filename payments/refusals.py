from core.refusals import Reason


class PaymentRefusal(Reason):
    NO_AUTHORIZATION = 409, "The payment has no authorization to act on."
    MANAGED_PAYMENT = 409, "The payment belongs to a plan or a purchase, and changes only through it."
    PAYMENT_PROCESSING = 409, "The provider has not given its answer yet."
    PAYMENT_DISPUTED = 409, "The payment has an open dispute."
    DISPUTE_ANSWERED = 409, "The dispute has its answer, or one is on its way."
    DISPUTE_CLOSED = 409, "The dispute takes no more answers."
    EXCEEDS_HOLD = 409, "The amount is more than what remains of the hold."
    EXCEEDS_CAPTURED = 409, "The amount is more than what was captured and has not gone back."
    FINAL_CAPTURE_REQUIRED = 422, "The provider allows this payment one capture, so it must be final."
    INCREMENT_UNAVAILABLE = 422, "The provider does not allow this hold to grow."
    INSUFFICIENT_FUNDS = 409, "The merchant's available funds do not cover the amount."
    NO_PAYOUT_ACCOUNT = 422, "The merchant has no payout account."
    NOTHING_TO_REFUND = 409, "Nothing is left to refund."
