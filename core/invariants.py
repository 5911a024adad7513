"""What always holds. Each app's `audit.py` states its own, as searches for rows that break them."""

from collections.abc import Callable, Iterable
from itertools import islice

from django.db import connection

from core.db.citus import one_moment

Check = Callable[[], Iterable[object]]
CHECKS: dict[str, Check] = {}
EXAMPLES_SHOWN = 10


class BrokenInvariant(Exception):
    pass


def invariant(statement: str) -> Callable[[Check], Check]:
    return lambda check: CHECKS.setdefault(statement, check)


def offenders(sql: str, *parameters: object) -> list[str]:
    """Describes the rows that a query finds, by their column names."""
    with connection.cursor() as cursor:
        cursor.execute(f"{sql} LIMIT {EXAMPLES_SHOWN}", parameters)  # type: ignore[arg-type]
        columns = [column.name for column in cursor.description]
        return [", ".join(map("{} {}".format, columns, row)) for row in cursor.fetchall()]


def run_checks() -> dict[str, list[str]]:
    """Each statement with some of the rows that break it, all read from one snapshot."""
    with one_moment(), connection.cursor() as cursor:
        # Every check reads whole tables. With statistics that lag a burst of writes, a nested loop takes hours.
        cursor.execute("SET LOCAL enable_nestloop = off")
        return {statement: [str(row) for row in islice(check(), EXAMPLES_SHOWN)] for statement, check in CHECKS.items()}
