"""The form of any action. Nothing happens until a person has confirmed the very effect that it will have."""

from typing import Any
from uuid import uuid4

import segno
from django import forms
from django.contrib import messages
from django.db.models import Model
from django.http import Http404, HttpResponse, HttpResponseRedirect

from console.kit import actions
from console.kit.actions import Action, Effect
from console.kit.display import url_of
from console.kit.pages import render, require_role
from console.models import StaffAction
from core.card_numbers import refuse_card_numbers
from core.db.locks import LockBusy
from core.ids import digest
from core.jobs import run_here
from core.refusals import Refused

STALE = "This changed while the page was open, so nothing was done. Check what would happen now, and confirm again."


class Confirmation(forms.Form):
    reason = forms.CharField(max_length=1000, widget=forms.Textarea({"rows": 2}), validators=[refuse_card_numbers])


def serve(request: Any, kind: type[Action], model: type[Model], target: Model | None, about: object) -> HttpResponse:
    try:
        return _serve(request, kind, model, target, about)
    except LockBusy:
        messages.error(request, "Other work is using this record, so nothing was done. Try again in a moment.")
        return HttpResponseRedirect(url_of(model, target and target.pk))


def _serve(request: Any, kind: type[Action], model: type[Model], target: Model | None, about: object) -> HttpResponse:
    require_role(request, kind.roles)
    posted = request.POST if request.method == "POST" else None
    key = request.POST.get("key") or uuid4().hex
    action_id, back = actions.new_id(target, request.user, key), url_of(model, target and target.pk)
    confirmation = Confirmation(posted)
    confirmation.fields["reason"].label = kind.reason_label
    reason = confirmation.cleaned_data["reason"] if confirmation.is_valid() else ""
    blank = kind(target, request.user, action_id)
    inputs = posted or {bound.name: bound.value() for bound in blank}
    action = kind(target, request.user, action_id, inputs, reason or "To be given")  # Until then it is only rehearsed.

    if posted:
        action.consult()
    with run_here(), actions.holding(action):
        line, effect = StaffAction.objects.filter(pk=action_id).first(), None
        if not line:
            if target and not action.target:
                raise Http404  # Someone else has just removed it.
            seen = {"state": _state(action), "inputs": str(digest(action.is_valid() and action.cleaned_data))}
            effect, refusal = _try(action) if posted or kind.previews_suggestion else (None, "")
            seen["effect"] = str(digest(effect))
            differs = {name for name in seen if request.POST.get(f"seen_{name}") != seen[name]}
            if effect and reason and not differs:
                line, effect = actions.carry_out(action, effect)

    context: dict[str, Any] = {"title": kind.label, "about": about, "back": back, "effect": effect}
    if line and effect and effect.secret:
        picture = effect.scannable and segno.make(effect.scannable).svg_data_uri(scale=4, light="white")
        return render(request, "console/secret.html", **context, picture=picture)
    if line and not effect and line.inputs != action.inputs():
        messages.warning(request, f"This form was sent before, so nothing new was done. It said: {line.effect}")
    elif line:
        waits = line.status == StaffAction.Status.REQUESTED
        messages.success(request, f"{'Waiting for approval' if waits else 'Done'}. {line.effect}")
    if line:
        return HttpResponseRedirect(
            back if target and actions.rows_with_pk(model, target.pk).exists() else url_of(model)
        )
    return render(
        request,
        "console/action.html",
        **context,
        form=action if posted else blank,
        confirmation=confirmation,
        hidden={"key": key} | {f"seen_{name}": value for name, value in seen.items()},
        refusal=refusal,
        stale=STALE if posted and ("state" in differs or differs == {"effect"}) else "",
        approval=effect and actions.need_for_approval(action, effect),
    )


def _state(action: Action) -> str:
    """The target's version, and the last thing that anyone did to it."""
    last = action.target and StaffAction.on(action.target).order_by("created_at").values_list("pk").last()
    return str(digest(action.version(), last))


def _try(action: Action) -> tuple[Effect | None, str]:
    try:
        return actions.rehearse(action) if action.is_valid() else None, ""
    except Refused as refused:
        return None, str(refused)
