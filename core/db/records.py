"""What the tables that hold money have in common."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, ClassVar, Self
from uuid import UUID

import pgtrigger
from django.db import models
from django.db.models.functions import Lower
from django.db.models.lookups import Exact
from django_fsm import FSMModelMixin

from core import clock
from core.ids import parse_id, subledger_of


class _OpenTransactions(threading.local):
    """This thread's. They have to hear when Django saves or refreshes one of their instances."""

    def __init__(self) -> None:
        self.stack: list[Any] = []


open_transactions = _OpenTransactions()


class InSubledger(FSMModelMixin, models.Model):
    subledger = models.BigIntegerField()

    is_written_in_bulk: ClassVar[bool] = True  # By a transaction, which takes only plain fields.
    prefetched_by: ClassVar[tuple[str, ...]] = ()  # Text columns whose values, like IDs, a batch looks up together.

    class Meta:
        abstract = True

    def save_base(self, *args: Any, **options: Any) -> None:
        with ExitStack() as stack:
            for tx in open_transactions.stack:
                stack.enter_context(tx.saving(self, options.get("update_fields")))
            super().save_base(*args, **options)

    def refresh_from_db(self, *args: Any, **options: Any) -> None:
        for tx in open_transactions.stack:
            tx.refresh(self)
        states = [field for field in self._meta.concrete_fields if getattr(field, "protected", False)]
        try:
            super().refresh_from_db(*args, **options)
        finally:  # The mixin lifts the protection for the whole process, and after an error would leave it so.
            for field in states:
                vars(field)["protected"] = True

    @classmethod
    def within(cls, subledger: int) -> models.QuerySet[Self]:
        return cls._default_manager.filter(subledger=subledger)

    def _do_update(self, base_qs: models.QuerySet[Self], *args: Any, **kwargs: Any) -> Any:
        # Citus refuses an update that sets the subledger, even to the same value, unless it also filters by it.
        return super()._do_update(base_qs.filter(subledger=self.subledger), *args, **kwargs)


class Record(InSubledger):
    """A row with a public ID."""

    id = models.UUIDField(primary_key=True)
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return str(self.id)

    @classmethod
    def with_id(cls, record_id: object) -> models.QuerySet[Self]:
        """Takes any text, since IDs arrive in URLs and webhooks. It names the subledger, and so reaches one shard."""
        parsed = parse_id(record_id)
        return cls.within(subledger_of(parsed)).filter(pk=parsed) if parsed else cls._default_manager.none()

    @classmethod
    def with_ids(cls, ids: Sequence[UUID]) -> models.QuerySet[Self]:
        return cls._default_manager.filter(subledger__in=set(map(subledger_of, ids)), pk__in=ids)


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
