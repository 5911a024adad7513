import re

from django.contrib.auth.models import Group, User

from console.models import StaffAction
from core.models import Client, Endpoint
from payments.models import Merchant, RiskRule
from tests.console.staff import Staff
from wallets.models import Pack


def secret_on(page):
    return re.search(r'id="secret">([^<]*)<', page.html)[1]


def test_a_key_is_shown_once_and_its_predecessor_works_for_a_while(world, operator):
    operator.open(Client).click("Add client").confirm(name="game", scopes=["events"])
    review = operator.open(Client).click("game").click("Issue or rotate key")
    old = secret_on(review.submit())
    again = review.submit()
    assert (old in again.html, f"…{old[-4:]}" in again) == (False, True)
    new = secret_on(again.click("Issue or rotate key").confirm(hours=2))
    assert not any(key in str(list(StaffAction.objects.values())) for key in (old, new))

    def answers():
        return [world.get("events", api_key=key).http for key in (old, new)]

    assert answers() == [200, 200]
    world.advance(hours=3)
    assert answers() == [401, 200]
    operator.open(Client).click("game").click("Revoke keys").confirm()
    assert answers() == [401, 401]


def test_an_endpoints_secret_is_shown_once(world, operator):
    form = operator.open(Endpoint).click("Add endpoint")
    assert "Enter a valid URL" in form.confirm(url="ftp://example.test")
    secret = secret_on(form.confirm(url=f"{world.site_url}/hooks"))
    assert Endpoint.objects.get().secret == secret
    assert secret not in operator.open(Endpoint, Endpoint.objects.get().pk).html


def test_an_edit_says_what_changes_and_is_checked(world, finance):
    form = finance.open(Merchant, "shop").click("Edit merchant")
    left_open = finance.open(Merchant, "shop").click("Edit merchant")
    assert "Nothing is changed" in form.confirm()
    assert "This cannot be done" in form.confirm(fee_bps=10_001)
    assert "ISO 4217" in form.confirm(fixed_fees='{"euro": 1}')
    assert "Changes fee in basis points from 0 to 290." in form.confirm(fee_bps=290)
    assert "nothing new was done" in form.confirm(settlement_days=5)
    assert "This changed while the page was open" in left_open.confirm(settlement_days=5)
    assert Merchant.objects.values_list("fee_bps", "settlement_days").get() == (290, 2)


def test_a_new_payout_account_needs_a_second_person(world, finance):
    form = finance.open(Merchant, "shop").click("Change payout account")
    form.confirm(payout_provider="stripe", payout_account="acct_new")
    assert Merchant.objects.get().payout_account == "acct_ok"
    Staff("superuser").open(StaffAction, StaffAction.objects.get().pk).click("Approve").confirm()
    assert Merchant.objects.get().payout_account == "acct_new"


def test_a_card_is_blocked_and_unblocked_without_support_seeing_its_token(world, finance, support):
    finance.open(RiskRule).click("Add rule").confirm(kind="blocked_card", subject="tok_ok-thief")
    payment = world.pay(token="tok_ok-thief")
    assert payment["status"] == "blocked"
    for page in (support.find(payment["id"]), support.open(StaffAction), support.open(RiskRule)):
        assert "tok_ok" not in page.html
    assert support.open(StaffAction, StaffAction.objects.get().pk).http == 404

    finance.open(RiskRule, RiskRule.objects.get().pk).click("Remove rule").confirm()
    assert world.pay(token="tok_ok-thief")["status"] == "captured"


def test_a_pack_made_in_the_console_can_be_bought(world, operator):
    form = operator.open(Pack).click("Add pack")
    pack = {"id": "big_pack 1", "merchant": "shop", "credits": 500, "prices": '{"EUR": 499}', "on_sale": "on"}
    assert "no slash" in form.confirm(**pack | {"id": "a/b"})
    assert "4.99 EUR" in form.confirm(**pack).click("big_pack 1")
    assert world.buy(pack="big_pack 1")["status"] == "credited"


def test_an_auditor_reads_every_change_of_role(world, support):
    superuser, finance = Staff("superuser"), Group.objects.get(name="finance").pk
    assert "otpauth://" in secret_on(superuser.open(User).click("Add staff").confirm(username="new", groups=[finance]))
    superuser.open(User, support.user.pk).click("Change access").confirm(groups=[finance], is_active="on")
    log = Staff("auditor").open("/admin/console/staffaction/?target_model=auth.user&created_at__gte=2027-01-01")
    assert "Adds the user, with username new; roles finance." in log
    assert "Changes roles from support to finance." in log
