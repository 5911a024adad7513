from payments.models.merchants import Merchant, RiskRule, Transfer
from payments.models.operations import LostCall, Operation, ProviderEvent, ProviderPause, Step
from payments.models.payments import Dispute, Payment

__all__ = [
    "Dispute",
    "LostCall",
    "Merchant",
    "Operation",
    "Payment",
    "ProviderEvent",
    "ProviderPause",
    "RiskRule",
    "Step",
    "Transfer",
]
