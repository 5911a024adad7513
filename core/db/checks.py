"""Refuses a field that the bulk writer would store differently from `Model.save()`."""

from typing import Any

from django.apps import apps
from django.core import checks

from core.db.records import InSubledger
from core.db.tables import unsupported_fields


def check_fields(**_: Any) -> list[checks.Error]:
    hint = "Give it a plain field and a Python `default`, or keep it in a model that is not in a subledger."
    return [
        checks.Error(f"A transaction cannot store this field: {problem}.", hint=hint, obj=field, id="core.E001")
        for model in apps.get_models()
        if issubclass(model, InSubledger) and model.is_written_in_bulk
        for field, problem in unsupported_fields(model)
    ]
