"""Plain SQL for a model's rows, composed once. The ORM composes it anew each time, at ten times the cost."""

from functools import cache
from operator import attrgetter
from typing import Any, Generic, TypeVar

import msgspec
from django.db import connection
from django.db.models import JSONField, Model, UniqueConstraint
from django.db.models.base import ModelState

from core.ids import id_range

M = TypeVar("M", bound=Model)
Row = dict[str, Any]
_TESTS = {list: "= ANY (%s)", type(None): "IS %s"}


class Table(Generic[M]):
    """`insert` and `update` take a JSON array of `rows`, and the lists of their `ids` and `subledgers`."""

    def __init__(self, model: type[M]) -> None:
        self.model, self.name = model, model._meta.db_table
        fields = model._meta.concrete_fields
        self._columns = [field.attname for field in fields]
        self._values = attrgetter(*self._columns)
        self._converted = [field for field in fields if hasattr(field, "from_db_value")]
        self._json = [field.attname for field in fields if isinstance(field, JSONField)]
        unique = [rule for rule in model._meta.constraints if isinstance(rule, UniqueConstraint)]
        indexes: list[Any] = [*model._meta.indexes, *unique]
        self._has_subledger_index = any("subledger" in index.fields[:1] and not index.condition for index in indexes)
        self._select = f"SELECT {_quoted(self._columns)} FROM {self.name}"

        given = [field.attname for field in fields if not field.db_returning]
        changing = [column for column in given if column not in ("id", "subledger")]
        rows = f"json_populate_recordset(NULL::{self.name}, %(rows)s) AS new"
        self.insert = f"INSERT INTO {self.name} ({_quoted(given)}) SELECT {_quoted(given)} FROM {rows}"
        self.update = (
            f"UPDATE {self.name} AS old SET ({_quoted(changing)}) = ROW({_quoted(changing, 'new.')}) FROM {rows}"
            " WHERE old.subledger = new.subledger AND old.id = new.id"
            " AND old.subledger = ANY (%(subledgers)s) AND old.id = ANY (%(ids)s)"  # For the planner.
        )

    def select(self, **equal: Any) -> list[Row]:
        tests = (f'"{name}" {_TESTS.get(type(value), "= %s")}' for name, value in equal.items())
        return self._read(" AND ".join(tests), list(equal.values()))

    def select_whole(self, subledgers: list[int]) -> list[Row]:
        if self._has_subledger_index:
            return self.select(subledger=subledgers)
        # A record's ID begins with its subledger, so the primary key's index serves.
        ranges = " OR ".join("id BETWEEN '{}' AND '{}'".format(*id_range(subledger)) for subledger in subledgers)
        return self._read(f"subledger = ANY (%s) AND ({ranges})", [subledgers])

    def _read(self, condition: str, values: list[Any]) -> list[Row]:
        with connection.cursor() as cursor:
            cursor.execute(f"{self._select} WHERE {condition}", values)
            rows = [dict(zip(self._columns, found, strict=True)) for found in cursor.fetchall()]
        for field in self._converted:
            for row in rows:
                row[field.attname] = field.from_db_value(row[field.attname], None, connection)
        return rows

    def row(self, record: M) -> Row:
        return self._detached(dict(zip(self._columns, self._values(record), strict=True)))

    def record(self, row: Row) -> M:
        record = self.model.__new__(self.model)
        vars(record).update(row, _state=ModelState())
        self._detached(vars(record))
        mark_stored(record)
        return record

    def _detached(self, row: Row) -> Row:
        """Were a record to share its JSON with a remembered row, a change made in place would look saved already."""
        for name in self._json:
            row[name] = msgspec.to_builtins(row[name])
        return row


def matches(row: Row, equal: dict[str, Any]) -> bool:
    """As `select` tests it: a list stands for any of its values."""
    return all(row[name] in value if type(value) is list else row[name] == value for name, value in equal.items())


def mark_stored(record: Model) -> None:
    record._state.adding, record._state.db = False, "default"


def _quoted(columns: list[str], prefix: str = "") -> str:
    return ", ".join(f'{prefix}"{column}"' for column in columns)


@cache
def table(model: type[M]) -> Table[M]:
    return Table(model)
