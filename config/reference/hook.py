from datetime import datetime, timedelta
from itertools import groupby
from operator import attrgetter
from typing import Any, Literal

import msgspec
from django.db.models import TextChoices

from config.reference.events import EVENTS
from config.reference.examples import EXAMPLE_PARAMETERS, example_bodies
from config.reference.refusals import refusals_of
from core import clock
from core.api.openapi import schema_of
from core.api.problems import CONTENT_TYPE, Problem
from core.refusals import Reason, Refused, reasons_by_code
from payments.models.payments import PaymentStatus
from schedules.models import ChargeStatus, PlanStatus
from wallets.models import PurchaseStatus, SpendStatus

Json = dict[str, Any]
SIGNATURE_HEADERS = ("webhook-id", "webhook-timestamp", "webhook-signature")
SHOWN_IN: dict[type[TextChoices], list[str]] = {
    PaymentStatus: ["PaymentView", "PaymentSummary", "AttemptView"],
    PlanStatus: ["PlanView"],
    ChargeStatus: ["ChargeView"],
    PurchaseStatus: ["PurchaseView"],
    SpendStatus: ["SpendView"],
}


def add_reference(result: Json, **_: Any) -> Json:
    bodies = example_bodies(check_in=f"{clock.now() + timedelta(days=12):%Y-%m-%d}")
    for operation in (operation for path in result["paths"].values() for operation in path.values()):
        if operation["operationId"] in bodies:
            operation["requestBody"]["content"]["application/json"]["example"] = bodies[operation["operationId"]]
        for parameter in operation.get("parameters", []):
            if parameter["in"] == "path" and parameter["name"] in EXAMPLE_PARAMETERS:
                parameter["example"] = EXAMPLE_PARAMETERS[parameter["name"]]
        by_status = attrgetter("status")
        for status, refusals in groupby(sorted(refusals_of(operation), key=by_status), by_status):
            operation["responses"][str(status)] = _refusal_response(list(refusals))
    result["webhooks"] = {subject: _webhook(subject, *shape) for subject, shape in EVENTS.items()}
    return result


def add_statuses(result: Json, **_: Any) -> Json:
    """With the refusals' codes. Statuses go in words, since a generated client would fail on a new one in an `enum`."""
    result["components"]["schemas"]["Problem"]["properties"]["code"]["enum"] = list(reasons_by_code())
    for statuses, names in SHOWN_IN.items():
        for name in names:
            status = result["components"]["schemas"][name]["properties"]["status"]
            status["description"] = f"One of {', '.join(f'`{value}`' for value in statuses.values)}."
    return result


def _refusal_response(refusals: list[Reason]) -> Json:
    example = Problem.of(Refused(refusals[0]), request_id="0f8e5c1d9b7a4e3f8c2d6b1a5e9f7c3d")
    return {
        "description": "\n".join(f"- `{refusal.code}`: {refusal.title}" for refusal in refusals),
        "content": {CONTENT_TYPE: {"schema": schema_of(Problem), "example": msgspec.to_builtins(example)}},
    }


def _webhook(subject: str, data: type, happenings: str) -> Json:
    types = tuple(f"{subject}.{happening}" for happening in happenings.split())
    event = msgspec.defstruct(
        f"{subject.title()}Event",
        [("id", str), ("type", Literal[types]), ("created_at", datetime), ("data", data), ("cursor", str)],
    )
    return {
        "post": {
            "operationId": f"{subject}_event",
            "summary": ", ".join(types),
            "description": "Signed as a Standard Webhook. `GET /v1/events` lists the same objects.",
            "parameters": [
                {"name": name, "in": "header", "required": True, "schema": schema_of(str)} for name in SIGNATURE_HEADERS
            ],
            "requestBody": {"content": {"application/json": {"schema": schema_of(event)}}},
            "responses": {"2XX": {"description": "Taken. After any other answer it is sent again."}},
        }
    }
