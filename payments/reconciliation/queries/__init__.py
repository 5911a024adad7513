"""Runs the statements that lie beside this file."""

from pathlib import Path
from typing import Any

from django.db import connection

from core import clock
from core.ids import derived_id
from payments.reconciliation.models import subledger_for
from payments.reconciliation.postings import SELF_BOOKING

# Read once: while a thread reads a report, each system call here would wait long for the interpreter's lock.
STATEMENTS = {path.stem: path.read_text() for path in Path(__file__).parent.glob("*.sql")}


def run(name: str, provider: str, **parameters: object) -> list[tuple[Any, ...]]:
    subledger = subledger_for(provider).id
    common = {
        "provider": provider,
        "subledger": subledger,
        "id_prefix": derived_id(subledger).hex[:16],
        "self_booking": [kind.value for kind in SELF_BOOKING],
        "now": clock.now(),
    }
    return execute(STATEMENTS[name], common | parameters)


def execute(sql: str, parameters: Any = None) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return cursor.fetchall() if cursor.description else []
