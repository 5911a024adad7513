import pytest
from django.contrib.auth.models import Group, User
from django.test import Client
from django_otp.plugins.otp_totp.models import TOTPDevice

from console.models import StaffAction
from tests.console.staff import PASSWORD, Staff


def toggle(field):
    def off_and_on(user):
        for value in (False, True):
            User.objects.filter(pk=user.pk).update(**{field: value})

    return off_and_on


def deactivate_in_the_console(user):
    superuser, roles = Staff("superuser", name="boss"), list(user.groups.values_list("pk", flat=True))
    for active in ({}, {"is_active": "on"}):
        assert "Done." in superuser.open(User, user.pk).click("Change access").confirm(groups=roles, **active)


def lose_roles(user):
    roles = list(user.groups.all())
    user.groups.clear()
    user.groups.set(roles)


def change_password_and_back(user):
    for password in ("another", user.password):
        User.objects.filter(pk=user.pk).update(password=password)


LOSSES = {
    "deactivated in the console": deactivate_in_the_console,
    "deactivated by an update": toggle("is_active"),
    "staff status": toggle("is_staff"),
    "superuser": lambda user: [User.objects.update(is_superuser=value) for value in (True, False)],
    "roles": lose_roles,
    "password": change_password_and_back,
    "authenticator removed": lambda user: TOTPDevice.objects.all().delete(),
    "authenticator replaced": lambda user: TOTPDevice.objects.update(key="00" * 20),
}


def is_in(staff):
    return staff.open("/admin/").url == "/admin/"


def log_in_again(staff):
    staff.browser = Client()
    staff.browser.post("/admin/login/", {"username": staff.user.username, "password": PASSWORD})


def ask_for_a_large_grant(staff):
    assert "Waiting for approval" in staff.find("p1").click("Grant credits").confirm(credits=5000, ticket="T-1")
    return StaffAction.objects.filter(status="requested").latest("created_at")


@pytest.mark.parametrize("loss", LOSSES)
def test_sessions_and_requests_stay_void_when_access_is_given_back(world, support, loss):
    TOTPDevice.objects.create(user=support.user)
    world.grant(1)
    before = ask_for_a_large_grant(support)

    LOSSES[loss](support.user)

    finance = Staff("finance")
    assert not is_in(support)
    assert "has since lost access" in finance.open(StaffAction, before.pk).click("Approve").submit()
    assert world.wallet()["free"] == 1

    world.advance(minutes=1)
    log_in_again(support)
    after = ask_for_a_large_grant(support)
    assert "Done." in finance.open(StaffAction, after.pk).click("Approve").confirm()
    assert world.wallet()["free"] == 5001


def test_a_new_role_or_another_persons_loss_ends_no_session(support, finance):
    support.user.groups.add(Group.objects.get(name="operator"))
    finance.user.delete()

    assert (is_in(support), is_in(finance)) == (True, False)


def test_changing_ones_own_password_ends_only_the_other_sessions(support):
    elsewhere = support.browser
    log_in_again(support)
    new = "another long password"
    support.open("/admin/password_change/").submit(old_password=PASSWORD, new_password1=new, new_password2=new)

    assert User.objects.get().check_password(new)
    assert (is_in(support), elsewhere.get("/admin/").status_code) == (True, 302)


def test_a_superuser_who_resets_their_own_login_is_shown_the_new_one(quiet_world):
    superuser = Staff("superuser")

    assert "otpauth://" in superuser.open(User, superuser.user.pk).click("Reset login").confirm()
    assert not is_in(superuser)
