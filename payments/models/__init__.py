from payments.models.disputes import Dispute, EvidenceFile
from payments.models.merchants import Merchant, RiskRule, Transfer
from payments.models.operations import LostCall, Operation, ProviderPause, Step
from payments.models.payments import Payment
from payments.models.webhooks import ProviderEvent

__all__ = [
    "Dispute",
    "EvidenceFile",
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
