"""Everything that staff do is an `Action`: a form of inputs, and a `run` that calls a service.

    class Refund(Action):
        label = "Refund"
        roles = AGENTS
        amount = MoneyField()

        def run(self) -> Effect:
            amount = self.minor("amount", self.target.currency)
            services.refund(self.tx, self.target, self.id, amount, self.reason)
            return Effect("Refunds ... to the card.", Amount(amount, self.target.currency))

List it in an admin's `record_actions`, or in `list_actions` if it has no target. The rest comes from here: the
reason, the lock, the preview, safety against a double click and a stale page, the audit log and the approval.

A preview is a rehearsal: `run` in a transaction that is rolled back. So `run` may only write to the database and
call `enqueue_on_commit`. Its sentence holds all that the person must know and nothing that changes by the second.
"""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from decimal import Decimal
from typing import Any, ClassVar, NamedTuple
from uuid import UUID

from django import forms
from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Model, QuerySet, Sum
from django.forms.utils import pretty_name
from django.http import HttpRequest
from django.utils.text import slugify

from console.models import AccessLoss, StaffAction
from console.roles import Roles
from core import clock
from core.db.records import InSubledger, Record
from core.db.transaction import Transaction, locking
from core.exports import Amount
from core.ids import derived_id
from core.models import Subledger
from core.money import MAX_AMOUNT, display, to_major
from core.refusals import Invalid, Refusal, Refused

ACTIONS: dict[str, type["Action"]] = {}


class Effect(NamedTuple):
    sentence: str
    amount: Amount | None = None  # Counts against the daily limit of the person who acts.
    secret: str = ""  # Shown once, and stored nowhere.
    scannable: str = ""  # The same, as a QR code.
    needs_approval: str = ""  # Why a second person has to approve, whatever the amount.


class MoneyField(forms.DecimalField):
    """In major units. Read it with `Action.minor`."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"min_value": 0, "max_digits": 20, "widget": forms.TextInput, **options})


class Action(forms.Form):
    label: ClassVar[str]  # Unique, since the audit log names the action by it.
    roles: ClassVar[Roles]
    always_needs_approval = False
    previews_suggestion = True  # False where the form as it opens is nothing that anyone would confirm.
    reason_label = "Reason"
    tx: Transaction  # Open from `lock` on.

    def __init_subclass__(cls) -> None:
        if "label" in vars(cls) and ACTIONS.setdefault(cls.label, cls) is not cls:
            raise TypeError(f"Two actions are labelled {cls.label}")

    def __init__(self, target: Any, user: User, action_id: UUID, data: Any = None, reason: str = "") -> None:
        super().__init__(data, initial=self.suggest(target))
        self.target, self.user, self.id, self.reason = target, user, action_id, reason
        self.approver: User | None = None
        for name, field in self.fields.items():
            if isinstance(field, MoneyField) and hasattr(target, "currency"):
                field.label = f"{field.label or pretty_name(name)}, in {target.currency}"

    @classmethod
    def slug(cls) -> str:
        return slugify(cls.label)

    @classmethod
    def offered(cls, target: Any) -> bool:
        """Whether a page shows its button. The service still has the last word."""
        return True

    @classmethod
    def suggest(cls, target: Any) -> dict[str, Any]:
        return {}

    @abstractmethod
    def run(self) -> Effect:
        """Raises `Refused` to say no. A record that it makes takes `self.id` as its own."""

    def consult(self) -> None:
        """Checks the inputs with a provider, before the transaction opens."""

    def require_offered(self, otherwise: str) -> None:
        """For an action that has no service to refuse it."""
        if not self.offered(self.target):
            raise Refused(Refusal.ALREADY_RESOLVED, otherwise)

    def lock(self) -> None:
        """Locks the target, and reads it again."""
        if isinstance(self.target, Record) and (home := Subledger.objects.filter(pk=self.target.subledger).first()):
            self.tx.lock(home)
            self.target = self.tx.find(type(self.target), self.target.pk)
        elif self.target:
            self.target = rows_with_pk(type(self.target), self.target.pk).select_for_update(no_key=True).first()

    def version(self) -> str:
        """A change of this makes an open form stale, and voids a request for approval."""
        return " ".join(str(getattr(self.target, name, "")) for name in ("version", "status")).strip()

    def minor(self, name: str, currency: str) -> int:
        """A `MoneyField`'s amount, which has to be above zero."""
        amount = self.cleaned_data[name] / to_major(1, currency)
        if amount != int(amount) or not 0 < amount <= MAX_AMOUNT:
            step, most = display(1, currency), display(MAX_AMOUNT, currency)
            raise Invalid(name, f"Expected a multiple of {step}, above zero and up to {most}")
        return int(amount)

    def inputs(self) -> dict[str, Any]:
        return {bound.name: bound.data for bound in self}


def rows_with_pk(model: type[Model], pk: object) -> QuerySet[Any]:
    return model.with_id(pk) if issubclass(model, Record) else model._default_manager.filter(pk=pk)


def new_id(target: Model | None, user: User, key: str) -> UUID:
    """One form has one key, so a second click makes the same ID."""
    return derived_id(_subledger(target) or 0, "staff", user.pk, key)


def _subledger(target: Model | None) -> int | None:
    return target.subledger if isinstance(target, InSubledger | StaffAction) else None


@contextmanager
def holding(action: Action) -> Iterator[None]:
    """A person does one thing at a time, so that two forms cannot each fit under the daily limit."""
    with locking() as tx:
        action.tx = tx
        list(User.objects.select_for_update(no_key=True).filter(pk=action.user.pk))
        action.lock()
        yield


def rehearse(action: Action) -> Effect:
    with transaction.atomic():
        try:
            return action.run()._replace(secret="", scannable="")
        finally:
            transaction.set_rollback(True)


def daily_limit(currency: str) -> int:
    limits = settings.STAFF_DAILY_LIMITS
    return int(Decimal(limits.get(currency, limits.get("default", 0))) / to_major(1, currency))


def need_for_approval(action: Action, effect: Effect) -> str:
    """Why a second person has to approve, if one has to."""
    if action.always_needs_approval:
        return "This always needs a second person."
    if effect.needs_approval:
        return f"This needs a second person: {effect.needs_approval}"
    if not (effect.amount and effect.amount.minor):
        return ""
    amount, currency = effect.amount
    day = StaffAction.objects.filter(user=action.user, created_at__gt=clock.now() - timedelta(days=1))
    alone = day.filter(status=StaffAction.Status.DONE, decides=None, currency=currency)
    used = int(alone.aggregate(used=Sum("amount", default=0))["used"])
    if used + amount <= daily_limit(currency):
        return ""
    return (
        f"This needs a second person: your limit is {display(daily_limit(currency), currency)} in 24 hours,"
        f" and you have used {display(used, currency)}."
    )


def log(user: Any, label: str, target: Model | None, effect: str, **details: Any) -> StaffAction:
    """Writes a line of the audit log. Only a page that is not an `Action`, such as an upload, calls this itself."""
    return StaffAction.objects.create(
        user=user,
        action=label,
        effect=effect,
        target_model=target._meta.label_lower if target else "",
        target_id=target.pk if target else "",
        subledger=_subledger(target),
        **details,
    )


def log_export(request: HttpRequest, what: str) -> None:
    asked_for = {name: value for name, value in request.GET.dict().items() if value and name != "export"}
    log(request.user, "Export", None, f"Exports {what}.", inputs=asked_for)


def carry_out(action: Action, rehearsed: Effect) -> tuple[StaffAction, Effect]:
    """Runs the action, or asks for its approval. The caller is `holding` it."""
    action.lock()  # The rehearsal may have changed the target in memory.
    version, waits = action.version(), need_for_approval(action, rehearsed)
    effect = rehearsed if waits else action.run()
    amount, currency = effect.amount or (None, "")
    line = log(
        action.user,
        action.label,
        action.target,
        effect.sentence,
        id=action.id,
        status=StaffAction.Status.REQUESTED if waits else StaffAction.Status.DONE,
        access_losses=AccessLoss.count_for(action.user),
        reason=action.reason,
        amount=amount,
        currency=currency,
        inputs=action.inputs(),
        target_version=version,
        decides=action.target if isinstance(action.target, StaffAction) else None,
    )
    return line, effect
