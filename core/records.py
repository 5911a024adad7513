"""What the tables that hold money have in common."""

from collections.abc import Sequence
from typing import Any, Self
from uuid import UUID

import pgtrigger
from django.db import models
from django.db.models.functions import Lower
from django.db.models.lookups import Exact

from core import clock
from core.ids import parse_id, subledger_of
from core.unit import fetch, writing


class InSubledger(models.Model):
    subledger = models.BigIntegerField()

    class Meta:
        abstract = True

    @classmethod
    def within(cls, subledger: int) -> models.QuerySet[Self]:
        return cls._default_manager.filter(subledger=subledger)

    @classmethod
    def where(cls, subledger: int, **wanted: Any) -> list[Self]:
        """The quick way to read a few rows, in no order. Filter by an ID, unless the subledger has only a few."""
        return fetch(cls, subledger=subledger, **wanted)

    def store(self) -> None:
        """The quick way to save a row. It waits for the end of the unit of work, and learns no serial ID."""
        with writing() as unit:
            unit.save(self)

    def _do_update(self, base_qs: models.QuerySet[Self], *args: Any, **kwargs: Any) -> Any:
        # Like every other statement, a save names its subledger, and so reaches one shard.
        return super()._do_update(base_qs.filter(subledger=self.subledger), *args, **kwargs)


class Record(InSubledger):
    """A row with a public ID."""

    id = models.UUIDField(primary_key=True)
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return str(self.id)

    def save(self, *args: Any, **kwargs: Any) -> None:
        if kwargs.get("update_fields"):
            super().save(*args, **kwargs)
        else:
            self._state.adding |= kwargs.get("force_insert", False)  # A first try may have been rolled back.
            self.store()

    @classmethod
    def find(cls, record_id: object) -> Self | None:
        """Takes any text, since IDs arrive in URLs and webhooks."""
        parsed = parse_id(record_id)
        return next(iter(cls.where(subledger_of(parsed), id=parsed)), None) if parsed else None

    @classmethod
    def find_all(cls, ids: Sequence[UUID]) -> list[Self]:
        found = {row.id: row for row in fetch(cls, subledger=set(map(subledger_of, ids)), id=set(ids))}
        return [found[id_] for id_ in ids if id_ in found]

    @classmethod
    def load(cls, record_id: object) -> Self:
        if record := cls.find(record_id):
            return record
        raise LookupError(f"No {cls.__name__} has the ID {record_id}")


class Sibling(models.ForeignKey):
    """A foreign key to a row of the same subledger, which its joins and look-ups name."""

    def get_joining_fields(self, reverse_join: bool = False) -> Any:
        ours, theirs = (model._meta.get_field("subledger") for model in (self.model, self.related_model))
        return (*super().get_joining_fields(reverse_join), (theirs, ours) if reverse_join else (ours, theirs))

    def get_extra_descriptor_filter(self, instance: Any) -> dict[str, int]:
        return {"subledger": instance.subledger}


def append_only(refused: Any = pgtrigger.Update | pgtrigger.Delete | pgtrigger.Truncate) -> pgtrigger.Trigger:
    return pgtrigger.Trigger(
        name="append_only",
        level=pgtrigger.Statement,
        when=pgtrigger.Before,
        operation=refused,
        func="RAISE restrict_violation USING MESSAGE = TG_TABLE_NAME || ' is append-only';",
    )


def due_index(name: str, field: str) -> models.Index:
    """Holds only the rows that a job still has to look at."""
    return models.Index(name=name, fields=[field], condition=models.Q(**{f"{field}__isnull": False}))


def folded(text: Any) -> models.Func:
    """Indexed, it finds a field's text in any letter case, at four bytes a row however long the text is."""
    return models.Func(Lower(text), function="hashtext", output_field=models.IntegerField())


def folds_like(field: str, text: str) -> Exact:
    """The filter that uses such an index. Other texts can pass it too, so compare the field as well."""
    return Exact(folded(field), folded(models.Value(text)))
