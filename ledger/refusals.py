from core.refusals import Reason


class LedgerRefusal(Reason):
    PERIOD_CLOSED = 409, "The month is closed already."
    PERIOD_OPEN = 409, "The month is not closed."
    BOOKS_BUSY = 409, "A long transaction is using the books."
    ACCOUNT_UNMAPPED = 409, "An account has no code in the accounting system."
    ALREADY_REVERSED = 409, "The adjustment is reversed already, or is itself a reversal."
    EXCEEDS_DEBT = 409, "The amount is more than the debt."
