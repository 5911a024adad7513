from core.refusals import Reason


class WalletRefusal(Reason):
    INSUFFICIENT_CREDITS = 409, "The wallet does not hold enough credits."
    PRICE_CHANGED = 409, "The item has another price."
    WALLET_BLOCKED = 409, "The wallet is frozen or in debt."
    ALREADY_REFUNDED = 409, "The spend is refunded."
    ALREADY_DELIVERED = 409, "The item is delivered."
    ITEM_CONSUMED = 409, "The item is consumed."
    REFUND_CHANGED = 409, "The refund is no longer the amount that was expected."
