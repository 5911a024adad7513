"""A session ends for good when its user loses any access. Django's own would work again once that was given back."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth import logout
from django.contrib.auth.models import User
from django.contrib.auth.signals import user_logged_in
from django.dispatch import receiver
from django.http import HttpRequest

from console.models import AccessLoss

SESSION_KEY = "access_losses"


@receiver(user_logged_in)
def note_login(request: HttpRequest, user: User, **_: object) -> None:
    request.session[SESSION_KEY] = AccessLoss.count_for(user)


def ending_void_sessions(view: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(view)
    def checked(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if request.user.is_authenticated and request.session.get(SESSION_KEY, 0) != AccessLoss.count_for(request.user):
            logout(request)
        return view(request, *args, **kwargs)

    return checked
