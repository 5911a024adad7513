"""Each event's type, with the shape of its `data`."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from msgspec import UNSET, Struct, UnsetType, field

from payments.history import OperationPayload, PaymentPayload
from payments.providers.base import DisputeStatus, EvidenceStatus
from schedules.state import ChargePayload, PlanPayload


class DisputePayload(Struct):
    id: UUID
    status: DisputeStatus
    amount: int
    fee: int
    reason: str
    respond_by: datetime | None
    evidence_status: EvidenceStatus | UnsetType = UNSET


class PaymentNews(PaymentPayload):
    operation: OperationPayload | UnsetType = UNSET
    dispute: DisputePayload | UnsetType = UNSET


class TransferNews(Struct):
    id: UUID
    payer: str = field(name="from")
    payee: str = field(name="to")
    amount: int
    currency: str


class PlanNews(PlanPayload):
    charge: ChargePayload | UnsetType = UNSET
    payment: UUID | UnsetType = UNSET
    change: UUID | UnsetType = UNSET
    amount: int | UnsetType = UNSET
    reason: str | UnsetType = UNSET
    audience: Literal["guest", "hotel"] | UnsetType = UNSET


class PurchaseNews(Struct):
    id: UUID
    version: int
    player: str
    reference: str
    status: str
    pack: str
    amount: int
    currency: str
    credits: int
    bonus_credits: int
    payment: UUID
    refunded: int
    disputed: int
    failure_code: str


class SpendNews(Struct):
    id: UUID
    player: str
    item: str
    price: int
    reason: str | UnsetType = UNSET


class CreditsNews(Struct):
    id: UUID
    player: str
    credits: int
    expires_at: datetime | UnsetType | None = UNSET


class WalletNews(Struct):
    player: str
    reason: str
    credits: int | UnsetType = UNSET


_ASKED = "requested succeeded failed"
# By the part of a type before its dot: the shape of `data`, and the parts that can follow the dot.
EVENTS: dict[str, tuple[type[Struct], str]] = {
    "payment": (
        PaymentNews,
        "requires_action authorized captured declined blocked cancelled expired failed settled abandoned",
    ),
    "increment": (PaymentNews, _ASKED),
    "capture": (PaymentNews, _ASKED),
    "cancel": (PaymentNews, _ASKED),
    "refund": (PaymentNews, _ASKED),
    "hold": (PaymentNews, "expired cancelled"),
    "dispute": (PaymentNews, "inquiry open won lost"),
    "evidence": (PaymentNews, _ASKED),
    "acceptance": (PaymentNews, _ASKED),
    "payout": (OperationPayload, _ASKED),
    "transfer": (TransferNews, "sent received"),
    "plan": (
        PlanNews,
        "created requires_action declined charge_upcoming charge_succeeded charge_retrying charge_failed"
        " card_needed card_unusable left_owing deadline_extended change_pending changed refunded cancelled updated",
    ),
    "purchase": (PurchaseNews, "credited failed refund_pending refunded charged_back restored"),
    "spend": (SpendNews, "created undelivered refunded"),
    "credits": (CreditsNews, "granted expired"),
    "wallet": (WalletNews, "frozen unfrozen debt_written_off"),
}
