"""What both adapters promise about payments and payouts, when the network behaves."""

from datetime import timedelta

import pytest
import requests

from payments.providers.base import DisputeStatus, HoldEnded, Kind, Result
from tests.payments.providers.rig import adyen_only, full_accounts, stripe_only

full_only = pytest.mark.parametrize("account_kind", ["full"], indirect=True)


@pytest.fixture(autouse=True, params=["full", "plain"], name="account_kind")
def each_kind_of_account(request, rig):
    if request.param == "plain":
        rig.control("accounts", provider=rig.name, plain=True)
        rig.provider = rig.adapter(**{name: False for name in ("increments", "multicapture") if name in rig.settings})


@pytest.mark.parametrize("capture", [True, False])
@pytest.mark.parametrize("token", ["tok_ok", "tok_single_capture", "tok_insufficient_funds", "tok_declined"])
def test_the_webhook_of_an_authorization_says_what_the_reply_says(rig, token, capture):
    call = rig.call(Kind.AUTHORIZE, token=token, capture=capture, customer="cus_1")
    outcome = rig.provider.send(call)
    [notice] = rig.notices()
    assert notice.outcome == outcome
    assert (notice.kind, notice.key, notice.amount, notice.currency) == (
        Kind.AUTHORIZE,
        call.key,
        1000,
        "EUR",
    )
    assert notice.payment_reference == outcome.reference != ""
    assert not notice.reversal


@full_accounts
@full_only
def test_a_hold_grows_is_captured_in_parts_released_and_refunded(rig):
    payment = rig.finish(rig.hold())
    assert (payment.result, payment.multicapture, payment.incremental) == (Result.SUCCEEDED, True, True)
    assert abs(payment.expires_at - rig.clock.now() - timedelta(days=7)) < timedelta(seconds=30)
    assert rig.moved() == []
    for call in (
        rig.change(Kind.INCREMENT, payment, 500),
        rig.change(Kind.CAPTURE, payment, 700),
        rig.change(Kind.CAPTURE, payment, 600, captured_before=700),
        rig.change(Kind.CANCEL, payment, 200, captured_before=1300),
        rig.change(Kind.REFUND, payment, 300),
    ):
        assert rig.finish(call).result is Result.SUCCEEDED
    late = rig.change(Kind.CAPTURE, payment, 100, captured_before=1300)
    assert rig.finish(late).result is Result.FAILED_FOR_GOOD
    assert rig.moved() == [("capture", 700), ("capture", 600), ("refund", 300)]
    assert rig.control("tick") == {"next_due_at": None}


def test_a_hold_is_captured_in_part_and_refunded(rig):
    payment = rig.finish(rig.hold())
    for call in (rig.change(Kind.CAPTURE, payment, 700, final=True), rig.change(Kind.REFUND, payment, 300)):
        assert rig.finish(call).result is Result.SUCCEEDED
    assert rig.moved() == [("capture", 700), ("refund", 300)]


@full_only
def test_a_final_capture_releases_the_rest_where_the_adapter_says_so(rig):
    payment = rig.finish(rig.hold())
    rig.provider.send(rig.change(Kind.CAPTURE, payment, 400, final=True))
    ended = [notice for notice in rig.notices(days=8) if isinstance(notice, HoldEnded)]
    assert len(ended) == (1 if payment.multicapture and not rig.provider.final_capture_releases else 0)


@pytest.mark.parametrize(("kind", "amount"), [(Kind.CAPTURE, 1001), (Kind.REFUND, 1), (Kind.INCREMENT, 100)])
def test_a_refused_change_fails_for_good_and_leaves_the_hold(rig, kind, amount):
    payment = rig.finish(rig.hold("tok_increment_refused"))
    assert rig.finish(rig.change(kind, payment, amount)).result is Result.FAILED_FOR_GOOD
    assert rig.finish(rig.change(Kind.CAPTURE, payment, 1000)).result is Result.SUCCEEDED
    assert rig.moved() == [("capture", 1000)]


@pytest.mark.parametrize("kind", [Kind.CAPTURE, Kind.CANCEL, Kind.REFUND])
def test_a_change_to_an_unknown_payment_fails_for_good(rig, kind):
    assert rig.finish(rig.call(kind, payment_reference="NOSUCHPAYMENT")).result is Result.FAILED_FOR_GOOD


@stripe_only
def test_a_card_may_allow_only_one_capture(rig):
    payment = rig.finish(rig.hold("tok_single_capture"))
    assert not payment.multicapture
    assert rig.provider.send(rig.change(Kind.CAPTURE, payment, 400, final=True)).result is Result.SUCCEEDED
    assert {(notice.hold.captured, notice.hold.ended) for notice in rig.notices()} == {(400, True)}
    assert rig.notices(days=8) == []


@full_accounts
@pytest.mark.parametrize(
    ("account_kind", "captured"), [("full", 0), ("full", 400), ("plain", 0)], indirect=["account_kind"]
)
def test_a_hold_expires_after_seven_days(rig, captured):
    payment = rig.finish(rig.hold())
    if captured:
        rig.finish(rig.change(Kind.CAPTURE, payment, captured))
    assert rig.notices(days=6) == []
    endings = rig.notices(days=1)
    assert {ended.payment_reference for ended in endings} == {payment.reference}
    if captured and rig.name == "stripe":  # The intent ends as a success.
        assert [(ended.hold.captured, ended.hold.ended) for ended in endings] == [(400, True)]
    else:
        assert all(ended.expired for ended in endings)
    late = rig.change(Kind.CAPTURE, payment, 100, captured_before=captured)
    assert rig.finish(late).result is Result.FAILED_FOR_GOOD


@stripe_only
def test_cancelling_a_hold_that_has_expired_succeeds(rig):
    payment = rig.finish(rig.hold())
    rig.notices(days=8)
    assert rig.finish(rig.change(Kind.CANCEL, payment, 1000)).result is Result.SUCCEEDED


@pytest.mark.parametrize(
    ("token", "result", "code", "wait_seconds"),
    [
        ("tok_declined", Result.FAILED_FOR_GOOD, "declined", 0),
        ("tok_do_not_retry", Result.FAILED_FOR_GOOD, "declined", 0),
        ("tok_stolen", Result.FAILED_FOR_GOOD, "lost_or_stolen", 0),
        ("tok_needs_action", Result.FAILED_FOR_GOOD, "authentication_required", 0),
        ("tok_insufficient_funds", Result.FAILED_FOR_NOW, "insufficient_funds", 86_400),
        ("tok_unheard_of", Result.FAILED_FOR_GOOD, "invalid_card", 0),
    ],
)
def test_declines_have_common_words(rig, token, result, code, wait_seconds):
    outcome = rig.provider.send(rig.charge(token))
    assert (outcome.result, outcome.code, outcome.wait_seconds) == (result, code, wait_seconds)
    assert outcome.detail
    assert token not in outcome.detail
    assert rig.moved() == []


def test_scripted_cards_count_new_attempts_on_each_card(rig):
    def codes(token):
        calls = [rig.charge(token) for _ in range(3)]
        return [rig.provider.send(call).code for call in (calls[0], *calls)]

    for suffix in ("-1", "-2"):
        assert codes("tok_retry_twice" + suffix) == ["try_again_later"] * 3 + [""]
        assert codes("tok_ok_once" + suffix) == ["", "", "expired_card", "expired_card"]
    assert rig.moved("tok_ok_once-1") == [("capture", 1000)]
    assert rig.moved("tok_ok_once") == []


@pytest.mark.parametrize("token", ["tok_needs_action", "tok_needs_action_unnamed"])
@pytest.mark.parametrize(("answer", "result"), [("passed", Result.SUCCEEDED), ("failed", Result.FAILED_FOR_GOOD)])
def test_an_authentication_ends_by_webhook(rig, token, answer, result):
    call = rig.charge(token, cardholder_present=True)
    outcome = rig.finish(call)
    assert outcome.result is Result.NEEDS_CARDHOLDER
    assert "<form" in requests.get(outcome.action["redirect_url"]).text
    requests.post(outcome.action["redirect_url"], data={"result": answer}).raise_for_status()
    [notice] = rig.notices()
    assert (notice.key, notice.outcome.result) == (call.key, result)
    assert rig.moved() == ([("capture", 1000)] if answer == "passed" else [])


@pytest.mark.parametrize("token", ["tok_needs_action", "tok_needs_action_unnamed"])
def test_a_cancelled_authentication_cannot_be_finished(rig, token):
    waiting = rig.finish(rig.charge(token, cardholder_present=True))
    assert rig.finish(rig.change(Kind.CANCEL, waiting, 0)).result is Result.SUCCEEDED
    assert requests.post(waiting.action["redirect_url"]).status_code == 409
    assert rig.moved() == []


def test_a_cancel_that_comes_after_the_cardholder_fails(rig):
    waiting = rig.finish(rig.charge("tok_needs_action", cardholder_present=True))
    requests.post(waiting.action["redirect_url"]).raise_for_status()
    assert rig.finish(rig.change(Kind.CANCEL, waiting, 0)).result is Result.FAILED_FOR_GOOD


def test_an_abandoned_authentication_ends(rig):
    waiting = rig.finish(rig.charge("tok_needs_action", cardholder_present=True))
    [ended] = rig.notices(days=7)
    assert (ended.payment_reference, ended.expired) == (waiting.reference, True)


def test_a_pending_charge_and_its_refund_end_by_webhook(rig):
    payment = rig.provider.send(rig.charge("tok_pending"))
    assert (payment.result, rig.moved()) == (Result.PENDING, [])
    assert rig.notices(hours=1)[-1].outcome.result is Result.SUCCEEDED
    assert rig.provider.send(rig.change(Kind.REFUND, payment, 300)).result is Result.PENDING
    assert rig.notices(hours=1)[-1].outcome.result is Result.SUCCEEDED
    assert rig.moved() == [("capture", 1000), ("refund", 300)]


@adyen_only
def test_a_partial_authorization_stays_open(rig):
    outcome = rig.provider.send(rig.charge("tok_partial"))
    [notice] = rig.notices()
    assert (outcome.result, outcome.code) == (Result.UNKNOWN, "partially_authorized")
    assert notice.outcome == outcome


@pytest.mark.parametrize("token", ["tok_refund_fails", "tok_refund_reversed"])
def test_a_refund_fails_a_day_later(rig, token):
    call = rig.change(Kind.REFUND, rig.finish(rig.charge(token)), 300)
    refund = rig.finish(call)
    [notice] = rig.notices(days=1)
    assert (notice.kind, notice.key, notice.amount, notice.reversal) == (Kind.REFUND, call.key, 300, True)
    assert (notice.outcome.result, notice.outcome.reference) == (Result.FAILED_FOR_GOOD, refund.reference)
    assert rig.moved() == [("capture", 1000), ("refund", 300), ("refund_failed", 300)]


@adyen_only
def test_a_failed_capture_takes_the_refunds_that_no_longer_fit(rig):
    payment = rig.finish(rig.charge("tok_capture_fails"))
    rig.finish(rig.change(Kind.REFUND, payment, 300))
    undone = [(notice.kind, notice.amount, notice.reversal) for notice in rig.notices(days=1)]
    assert undone == [(Kind.REFUND, 300, True), (Kind.CAPTURE, 1000, True)]
    assert rig.moved()[2:] == [("refund_failed", 300), ("capture_failed", 1000)]


@adyen_only
def test_a_recapture_is_a_new_fact_about_the_same_capture(rig):
    rig.provider.send(rig.change(Kind.CAPTURE, rig.finish(rig.hold("tok_recaptured")), 1000))
    first, failed, second = rig.notices(days=3)
    assert (first.outcome, failed.reversal) == (second.outcome, True)
    assert first.id != second.id
    assert second.occurred_at - first.occurred_at == timedelta(days=2)
    assert rig.moved() == [("capture", 1000), ("capture_failed", 1000), ("capture", 1000)]


def test_a_dashboard_refund_has_no_key(rig):
    payment = rig.finish(rig.charge())
    made = rig.control("refunds", provider_reference=payment.reference, amount=250)
    [notice] = rig.notices()
    assert (notice.kind, notice.key, notice.amount) == (Kind.REFUND, "", 250)
    assert (notice.payment_reference, notice.outcome.reference) == (payment.reference, made["id"])


@pytest.mark.parametrize(
    ("inquiry", "results", "statuses", "moved"),
    [
        (False, ["lost"], ["open", "lost"], ["chargeback"]),
        (
            False,
            ["won", "lost"],
            ["open", "won", "lost"],
            ["chargeback", "chargeback_reversed", "chargeback"],
        ),
        (True, ["won"], ["inquiry", "won"], []),
        (True, ["lost"], ["inquiry", "open", "lost"], ["chargeback"]),
    ],
)
def test_each_dispute_notice_holds_the_whole_state(rig, inquiry, results, statuses, moved):
    payment = rig.finish(rig.charge())
    dispute = rig.control("disputes", provider_reference=payment.reference, amount=1200, inquiry=inquiry)
    for result in results:
        rig.control(f"disputes/{dispute['id']}", result=result)
    notices = rig.notices()
    assert [notice.status for notice in notices] == [DisputeStatus(status) for status in statuses]
    assert {(notice.reference, notice.amount) for notice in notices} == {(dispute["id"], 1200)}
    assert notices[0].payment_reference == payment.reference
    assert notices[0].respond_by > rig.clock.now()
    assert notices[-1].fee == (1500 if moved and rig.name == "stripe" else 0)
    assert rig.moved()[1:] == [(kind, 1200) for kind in moved]


@stripe_only
def test_a_refund_waits_for_an_open_dispute(rig):
    payment = rig.finish(rig.charge())
    dispute = rig.control("disputes", provider_reference=payment.reference, amount=100)
    assert rig.finish(rig.change(Kind.REFUND, payment, 300)).result is Result.FAILED_FOR_NOW
    rig.control(f"disputes/{dispute['id']}", result="won")
    assert rig.finish(rig.change(Kind.REFUND, payment, 300)).result is Result.SUCCEEDED


@pytest.mark.parametrize("account", ["acct_returned", "acct_failed"])
def test_a_payout_comes_back_two_days_later(rig, account):
    call = rig.call(Kind.PAYOUT, payout_account=account)
    payout = rig.finish(call)
    assert payout.result is Result.SUCCEEDED
    [notice] = rig.notices(days=2)
    assert (notice.kind, notice.key, notice.amount, notice.reversal) == (Kind.PAYOUT, call.key, 1000, True)
    assert notice.outcome == rig.provider.look_up(call, payout.reference)
    assert rig.moved(account) == [("payout", 1000), ("payout_returned", 1000)]


@pytest.mark.parametrize("account", ["acct_refused", "acct_unheard_of"])
def test_a_refused_payout_moves_nothing(rig, account):
    assert rig.finish(rig.call(Kind.PAYOUT, payout_account=account)).result is Result.FAILED_FOR_GOOD
    assert rig.moved() == []


@pytest.mark.parametrize("currency", ["CLP", "CVE", "IDR", "ISK", "JPY", "KWD", "MGA", "UGX"])
def test_amounts_are_iso_minor_units_on_our_side(rig, currency):
    rig.provider.send(rig.charge(amount=123_400, currency=currency))
    [notice] = rig.notices()
    assert (notice.amount, notice.currency) == (123_400, currency)
    assert rig.moved() == [("capture", 123_400)]


def test_an_amount_is_never_rounded_to_suit_the_provider(rig):
    currency = {"stripe": "MGA", "adyen": "IDR"}[rig.name]
    assert rig.provider.unit(currency) == rig.provider.step(currency) == rig.provider.minimum(currency) == 100
    assert rig.provider.send(rig.charge(amount=123_450, currency=currency)).code == "invalid_amount"
    assert rig.moved() == []


@stripe_only
def test_stripe_has_minimums_and_a_cautious_step(rig):
    assert rig.provider.send(rig.charge(amount=rig.provider.minimum("EUR") - 1)).code == "amount_too_small"
    assert rig.provider.send(rig.charge(amount=rig.provider.minimum("EUR"))).result is Result.SUCCEEDED
    assert (rig.provider.unit("KWD"), rig.provider.step("KWD")) == (1, 10)
