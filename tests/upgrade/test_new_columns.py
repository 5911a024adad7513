import re

from django.core.management import call_command


def test_a_new_columns_check_is_added_apart_since_citus_refuses_both_at_once(database):
    sql = call_command("sqlmigrate", "payments", "0002")
    assert not re.search(r"ADD COLUMN.*CHECK", sql)
    assert 'ADD CONSTRAINT "payments_payment_fee_bps_check" CHECK ("fee_bps" >= 0)' in sql
