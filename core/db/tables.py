"""Plain SQL for a model's rows, composed once. The ORM composes it anew each time, at ten times the cost."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from typing import Any, Generic, TypeVar
from uuid import UUID

import msgspec
import psycopg
from django.contrib.postgres.fields import ArrayField
from django.core.exceptions import ImproperlyConfigured
from django.db import connection, models
from django.db.models import JSONField, Model, UUIDField, signals
from django.db.models.base import ModelState

M = TypeVar("M", bound=Model)
RowValues = dict[str, Any]
Filter = dict[str, Any]  # By column: the value, a set of values, or `Above`.

# Django puts a loader in its place that is written in Python, and takes longer than the rest of a row.
_READ_TIME = psycopg.adapters.get_loader(psycopg.adapters.types["timestamptz"].oid, psycopg.pq.Format.TEXT)

# The fields whose values reach their columns through JSON just as they would through Django.
_PLAIN_FIELDS = (
    *(models.BooleanField, models.IntegerField, models.DecimalField, models.CharField, models.TextField),
    *(models.DateField, models.TimeField, UUIDField, JSONField, ArrayField, models.ForeignKey, models.GeneratedField),
)
_TEXT_FIELDS = (models.CharField, models.TextField)
_CONVERSIONS = {"pre_save", "get_prep_value", "get_db_prep_value", "get_db_prep_save", "get_placeholder"}


@dataclass(frozen=True)
class Above:
    bound: Any


def matches(row: RowValues, wanted: Filter) -> bool:
    """As `Table.select` tests it."""
    for name, value in wanted.items():
        if type(value) is set:
            is_met = row[name] in value
        else:
            is_met = row[name] > value.bound if type(value) is Above else row[name] == value
        if not is_met:
            return False
    return True


def as_array(values: list[Any]) -> str | list[Any]:
    """Numbers and UUIDs read the same in JSON as in an array, and psycopg would write them out in Python."""
    if values and isinstance(values[0], int | UUID):
        return f"{{{msgspec.json.encode(values).decode()[1:-1]}}}"
    return values


def parameters_for(rows: list[RowValues]) -> dict[str, Any]:
    return {
        "rows": msgspec.json.encode(rows).decode(),
        "ids": as_array([row.get("id") for row in rows]),
        "subledgers": as_array([row.get("subledger") for row in rows]),
    }


def _test(name: str, value: Any) -> tuple[str, Any]:
    match value:
        case set():
            return f'"{name}" = ANY (%s)', as_array(list(value))
        case Above():
            return f'"{name}" > %s', value.bound
    return f'"{name}" IS %s' if value is None else f'"{name}" = %s', value


class Table(Generic[M]):
    """`insert` and `update` take a JSON array of `rows`, and the lists of their `ids` and `subledgers`."""

    def __init__(self, model: type[M]) -> None:
        for field, problem in unsupported_fields(model) if hasattr(model, "is_written_in_bulk") else []:
            raise ImproperlyConfigured(f"A transaction cannot store {field}: {problem}")
        self.model, self.name, self.key = model, model._meta.db_table, model._meta.pk.attname
        fields = [field for field in model._meta.concrete_fields if not field.generated]
        self.id_columns = [field.attname for field in fields if _holds(field, UUIDField)]
        self.id_columns += getattr(model, "prefetched_by", ())
        self._columns = [field.attname for field in fields]
        self._values = attrgetter(*self._columns)
        self._converted = [field for field in fields if hasattr(field, "from_db_value")]
        self._mutable = [field.attname for field in fields if isinstance(field, JSONField | ArrayField)]
        self._not_text = {field.attname: field for field in fields if not _holds(field, _TEXT_FIELDS)}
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

    def typed(self, wanted: Filter) -> Filter:
        """Reads text as the ORM would, in place. An ID in text equals no UUID, and so would find nothing."""
        for name, value in wanted.items():
            if type(value) is str and name in self._not_text:
                wanted[name] = self._not_text[name].to_python(value)
            elif type(value) is set and name in self._not_text and str in map(type, value):
                wanted[name] = set(map(self._not_text[name].to_python, value))
        return wanted

    def select(self, wanted: Filter, *, for_update: bool = False) -> list[RowValues]:
        tests, values = zip(*(_test(name, value) for name, value in wanted.items()), strict=True)
        with connection.cursor() as cursor:
            cursor.adapters.register_loader("timestamptz", _READ_TIME)
            cursor.execute(f"{self._select} WHERE {' AND '.join(tests)}{' FOR UPDATE' if for_update else ''}", values)
            rows = [dict(zip(self._columns, found, strict=True)) for found in cursor.fetchall()]
        for field in self._converted:
            for row in rows:
                row[field.attname] = field.from_db_value(row[field.attname], None, connection)
        return rows

    def insert_missing(self, records: list[M]) -> None:
        """As `bulk_create` that ignores conflicts, for rows that no subledger's lock guards."""
        self._send(f"{self.insert} ON CONFLICT DO NOTHING", records)

    def update_all(self, records: list[M]) -> None:
        """As `bulk_update` of every field, for rows that no subledger's lock guards."""
        self._send(self.update, records)

    def _send(self, statement: str, records: list[M]) -> None:
        if records:
            with connection.cursor() as cursor:
                cursor.execute(statement, parameters_for([self.row(record) for record in records]))

    def row(self, record: M) -> RowValues:
        return self._detached(dict(zip(self._columns, self._values(record), strict=True)))

    def record(self, row: RowValues) -> M:
        record = self.model.__new__(self.model)
        vars(record).update(row, _state=ModelState())
        self._detached(vars(record))
        mark_stored(record)
        return record

    def assign(self, record: M, values: RowValues) -> None:
        """Sets values as a query would, so also those of protected fields."""
        detached = self._detached(self.row(record) | values)
        vars(record).update({name: detached[name] for name in values})

    def has_save_hooks(self) -> bool:
        """Whether code waits to hear of each save. The rows of such a model go through `save()`, one at a time."""
        has_receivers = signals.pre_save.has_listeners(self.model) or signals.post_save.has_listeners(self.model)
        return has_receivers or self.model.save is not Model.save

    def _detached(self, row: RowValues) -> RowValues:
        """Were a record to share these with a remembered row, a change made in place would look saved already."""
        for name in self._mutable:
            row[name] = msgspec.to_builtins(row[name])
        return row


def unsupported_fields(model: type[Model]) -> Iterator[tuple[Any, str]]:
    for field in model._meta.concrete_fields:
        if problem := _why_unsupported(field):
            yield field, problem


def _why_unsupported(field: Any) -> str:
    own_classes = [kind for kind in type(field).__mro__ if not kind.__module__.startswith("django.")]
    if not isinstance(field, _PLAIN_FIELDS) or any(_CONVERSIONS & vars(kind).keys() for kind in own_classes):
        return "it converts its value when it is saved"
    for option in ("auto_now", "auto_now_add", "db_column", "encoder"):
        if getattr(field, option, None):
            return f"it has `{option}`"
    if field.has_db_default():
        return "it has `db_default`"
    return _why_unsupported(field.base_field) if isinstance(field, ArrayField) else ""


def _holds(field: Any, kinds: Any) -> bool:
    return _holds(field.target_field, kinds) if field.is_relation else isinstance(field, kinds)


def mark_stored(record: Model) -> None:
    record._state.adding, record._state.db = False, "default"


def _quoted(columns: list[str], prefix: str = "") -> str:
    return ", ".join(f'{prefix}"{column}"' for column in columns)


@cache
def table_of(model: type[M]) -> Table[M]:
    return Table(model)
