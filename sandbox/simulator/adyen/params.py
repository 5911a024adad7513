"""The fields that the simulator knows. As at Adyen, any other is an error."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

Reference = Annotated[str, Meta(max_length=80)]


class Params(Struct, kw_only=True, forbid_unknown_fields=True, rename="camel"):
    pass


class Amount(Params, kw_only=True):
    value: int
    currency: str


class AtMerchant(Params, kw_only=True):
    merchant_account: str


class ListMethods(AtMerchant, kw_only=True):
    amount: Amount | None = None


class Checkout(AtMerchant, kw_only=True):
    reference: Reference


class Card(Params, kw_only=True):
    type: Literal["scheme"]
    stored_payment_method_id: Annotated[str, Meta(max_length=64)] = ""
    encrypted_card_number: Literal["test_4111111111111111"] | None = None
    encrypted_expiry_month: Literal["test_03"] | None = None
    encrypted_expiry_year: Literal["test_2030"] | None = None
    encrypted_security_code: Literal["test_737"] | None = None
    holder_name: str = ""


class CreatePayment(Checkout, kw_only=True):
    amount: Amount
    payment_method: Card
    return_url: str
    shopper_interaction: Literal["ContAuth", "Ecommerce"]
    recurring_processing_model: Literal["CardOnFile", "Subscription", "UnscheduledCardOnFile"] | None = None
    shopper_reference: str = ""
    capture_delay_hours: Literal[0] = 0
    additional_data: dict[Literal["manualCapture", "authorisationType"], str] = {}
    metadata: dict[Annotated[str, Meta(max_length=20)], Reference] = {}


class FindTokens(Params, kw_only=True):
    merchant_account: str
    shopper_reference: str


class Modification(Checkout, kw_only=True):
    amount: Amount


class CancelByReference(Checkout, kw_only=True):
    payment_reference: Reference


class Counterparty(Params, kw_only=True):
    transfer_instrument_id: str = ""
    balance_account_id: str = ""


class CreateTransfer(Params, kw_only=True):
    amount: Amount
    balance_account_id: str
    category: Literal["bank", "internal"]
    counterparty: Counterparty
    priority: Literal["regular"] | None = None
    reference: Reference


class FindTransfers(Params, kw_only=True):
    balance_account_id: str
    reference: Reference = ""
    created_since: datetime
    created_until: datetime
