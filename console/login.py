"""Signing in. django-axes counts the failures, and django-otp slows down the guessing of codes."""

import secrets
from typing import Any

from axes.utils import reset
from django import forms
from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.auth.signals import user_login_failed
from django.db import transaction
from django_otp.plugins.otp_totp.models import TOTPDevice
from unfold.forms import AuthenticationForm
from unfold.widgets import UnfoldAdminTextInputWidget


class LoginForm(AuthenticationForm):
    code = forms.CharField(
        label="Code from your authenticator app",
        max_length=10,
        widget=UnfoldAdminTextInputWidget({"autocomplete": "one-time-code", "inputmode": "numeric"}),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not settings.STAFF_SECOND_FACTOR:
            del self.fields["code"]

    def clean(self) -> dict[str, Any]:
        if self.errors:
            return self.cleaned_data  # Without a code, the reply must not tell whether the password is right.
        super().clean()
        user = self.get_user()
        if settings.STAFF_SECOND_FACTOR:
            user.otp_device = _device_that_gives(user, self.cleaned_data["code"].replace(" ", ""))
            if not user.otp_device:
                user_login_failed.send(__name__, credentials={"username": user.username}, request=self.request)
                raise self.get_invalid_login_error()
        return self.cleaned_data

    def get_invalid_login_error(self) -> forms.ValidationError:
        return forms.ValidationError("These details do not match a staff account.", "invalid_login")


@transaction.atomic
def _device_that_gives(user: User, code: str) -> TOTPDevice | None:
    device = TOTPDevice.objects.select_for_update().filter(user=user, confirmed=True).first()
    return device if device and device.verify_token(code) else None


def enrol(user: User) -> tuple[str, str]:
    """Returns a new password and a new authenticator's address. The user's sessions end, and a lock-out lifts."""
    password = secrets.token_urlsafe(18)
    user.is_staff = True
    user.set_password(password)
    user.save()
    reset(username=user.username)
    TOTPDevice.objects.filter(user=user).delete()
    return password, TOTPDevice.objects.create(user=user, name="authenticator").config_url
