"""Actions that many topics share."""

from collections.abc import Sequence
from typing import Any, ClassVar

from django import forms
from django.db.models import ForeignKey, JSONField, Model
from django.forms.models import modelform_factory

from console.kit.actions import Action, Effect
from console.roles import Role, Roles
from core.ids import digest
from core.refusals import Invalid, Refusal, Refused


class AddNote(Action):
    label = "Add note"
    roles = (Role.SUPPORT, Role.FINANCE, Role.OPERATOR)
    reason_label = "Note"

    def run(self) -> Effect:
        return Effect("Adds a note.")


class Save(Action):
    """Adds or edits a row of settings through a model form, and says what it changes from and to."""

    model_form: ClassVar[type[forms.ModelForm]]
    previews_suggestion = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        current = self.model_form(instance=self.target)
        self.fields.update(current.fields)
        self.initial.update(current.initial)

    def version(self) -> str:
        return str(digest(self._values(self.model_form(instance=self.target)))) if self.target else ""

    @staticmethod
    def _values(form: forms.ModelForm) -> dict[str, str]:
        values = {str(bound.label).lower(): bound.initial for bound in form}
        return {
            label: (", ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value))
            or "empty"
            for label, value in values.items()
        }

    def run(self) -> Effect:
        before = self._values(self.model_form(instance=self.target)) if self.target else None
        form = self.model_form(self.data, instance=self.target)
        for name, problems in form.errors.items():
            raise Invalid(name, str(problems[0])) if name in form.fields else Refused(Refusal.INVALID, str(problems[0]))
        self.target = form.save()
        self.lock()  # Reads back what was stored.
        after, noun = self._values(self.model_form(instance=self.target)), self.target._meta.verbose_name
        if before is None:
            return Effect(f"Adds the {noun}, with {'; '.join(f'{name} {after[name]}' for name in after)}.")
        changes = [f"{name} from {before[name]} to {after[name]}" for name in after if before[name] != after[name]]
        if not changes:
            raise Refused(Refusal.INVALID, "Nothing is changed.")
        return Effect(f"Changes {'; '.join(changes)}.")


def saving(
    label: str, model: type[Model], fields: Sequence[str], roles: Roles, *, approval: bool = False, **form: Any
) -> type[Save]:
    """`form` is passed to `modelform_factory`. A merchant is typed in, since there may be too many to list."""
    one_line = [name for name in fields if isinstance(model._meta.get_field(name), JSONField | ForeignKey)]
    widgets: dict[str, Any] = dict.fromkeys(one_line, forms.TextInput)
    model_form = modelform_factory(model, fields=fields, widgets=widgets, **form)
    options = {"label": label, "roles": roles, "model_form": model_form, "always_needs_approval": approval}
    return type("Save", (Save,), options)
