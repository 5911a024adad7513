"""The parameters that the simulator knows. As at Stripe, any other is an error."""

from typing import Annotated, Literal
from urllib.parse import parse_qsl

import msgspec
from msgspec import Meta, Struct, field

from sandbox.simulator.wire import Json

Positive = Annotated[int, Meta(gt=0)]
Metadata = dict[Annotated[str, Meta(max_length=40)], Annotated[str, Meta(max_length=500)]]
Wish = Literal["if_available", "never"]


def parse_form(text: str) -> Json:
    """`a[b]=1` nests. A list comes out as a dict by position."""
    params: Json = {}
    for name, value in parse_qsl(text, keep_blank_values=True):
        *parents, leaf = name.replace("]", "").split("[")
        level = params
        for parent in parents:
            level = level.setdefault(parent, {})
            if not isinstance(level, dict):
                raise msgspec.ValidationError(f"Invalid object: {parent}")
        level[leaf] = value
    return params


class Params(Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class Expandable(Params, kw_only=True):
    expand: dict[str, Literal["latest_charge"]] = {}


class CardOptions(Params, kw_only=True):
    request_incremental_authorization: Wish = "never"
    request_multicapture: Wish = "never"


class MethodOptions(Params, kw_only=True):
    card: CardOptions = field(default_factory=CardOptions)


class CreateIntent(Expandable, kw_only=True):
    amount: Positive
    currency: str
    payment_method: str
    confirm: Literal["true"]
    allowed_payment_method_types: dict[str, Literal["card"]] = {}
    capture_method: Literal["automatic", "manual"] = "automatic"
    customer: str = ""
    metadata: Metadata = {}
    off_session: bool = False
    payment_method_options: MethodOptions = field(default_factory=MethodOptions)
    return_url: str = ""
    setup_future_usage: Literal["off_session"] | None = None


class Increment(Params, kw_only=True):
    amount: Positive


class Capture(Params, kw_only=True):
    amount_to_capture: Annotated[int, Meta(ge=0)]
    final_capture: bool | None = None
    metadata: Metadata = {}


class CreateRefund(Params, kw_only=True):
    payment_intent: str
    amount: Positive
    metadata: Metadata = {}


class CreateTransfer(Params, kw_only=True):
    amount: Positive
    currency: str
    destination: str
    transfer_group: str
    metadata: Metadata = {}


class Page(Params, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=100)] = 10
    starting_after: str = ""


class ListIntents(Page, kw_only=True):
    created: dict[Literal["gte"], int] = {}
    customer: str = ""


class ListRefunds(Page, kw_only=True):
    payment_intent: str


class ListTransfers(Page, kw_only=True):
    transfer_group: str


class Search(Params, kw_only=True):
    query: Annotated[str, Meta(pattern=r"^metadata\['\w+'\]:'[^']*'$")]


class ReportParameters(Params, kw_only=True):
    interval_start: Positive
    interval_end: Positive
    columns: dict[str, str]


class CreateReportRun(Params, kw_only=True):
    report_type: Literal[
        "balance_change_from_activity.itemized.3", "payout_reconciliation.itemized.5", "payouts.itemized.3"
    ]
    parameters: ReportParameters
