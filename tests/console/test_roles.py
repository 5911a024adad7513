from django.apps import apps
from django.contrib import admin

from console.kit.display import url_of
from core.db.records import Record
from ledger.models import Entry
from payments.models import Payment
from tests.console.staff import Staff


def test_not_even_a_superuser_can_add_edit_or_delete_a_money_row(world):
    payment, superuser = world.pay(), Staff("superuser")
    for model, pk in ((Payment, payment["id"]), (Entry, Entry.objects.first().pk)):
        for path in ("add/", f"{pk}/change/", f"{pk}/delete/"):
            assert superuser.browser.post(url_of(model) + path, {"amount": 1, "post": "yes"}).status_code == 403
        superuser.browser.post(url_of(model), {"action": "delete_selected", "_selected_action": pk, "post": "yes"})
    assert world.payment(payment)["amount"] == 1000


def test_every_kind_of_record_has_a_list():
    records = [model for model in apps.get_models() if issubclass(model, Record)]
    assert [model for model in records if not admin.site.is_registered(model)] == []


def test_support_sees_no_postings_and_exports_nothing(world, support, finance):
    payment = world.pay()
    assert ["Posted capture" in staff.open(Payment, payment["id"]) for staff in (support, finance)] == [False, True]
    assert support.open(f"{url_of(Payment)}?export=csv").http == 403


def test_staff_with_no_role_see_nothing(world):
    nobody = Staff(name="nobody")
    assert [nobody.open(url).http for url in ("/admin/", "/admin/find/?q=shop", url_of(Payment))] == [403] * 3
