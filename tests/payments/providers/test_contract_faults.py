"""What both adapters promise when the network or the provider does not behave."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import stripe
import urllib3
from msgspec.structs import replace

from payments.providers.base import ANSWERS, UNANSWERED, Kind, Result
from payments.providers.reports.lines import BadReport
from payments.providers.stripe import provider as stripe_provider
from sandbox.simulator import tokens
from tests.payments.providers.rig import adyen_only, listening, stripe_only


@pytest.mark.parametrize("fault", ["lost_reply", "lost_request"])
def test_every_call_is_lost_once_and_moves_money_once(rig, fault):
    def lose_then_finish(call):
        before = rig.moved()
        assert rig.provider.send(call).result is Result.UNKNOWN
        assert fault == "lost_reply" or rig.moved() == before
        outcome = rig.finish(call)
        assert outcome.result is Result.SUCCEEDED
        return outcome

    payment = lose_then_finish(rig.hold(f"tok_{fault}"))
    lose_then_finish(rig.change(Kind.INCREMENT, payment, 100))
    lose_then_finish(rig.change(Kind.CAPTURE, payment, 600))
    if payment.multicapture:  # Otherwise the capture has released the rest.
        lose_then_finish(rig.change(Kind.CANCEL, payment, 500, captured_before=600))
    lose_then_finish(rig.change(Kind.REFUND, payment, 200))
    lose_then_finish(rig.call(Kind.PAYOUT, 300, payout_account=f"acct_{fault}"))
    assert rig.moved() == [("capture", 600), ("refund", 200), ("payout", 300)]


@stripe_only
@pytest.mark.parametrize(("fault", "found"), [("lost_reply", Result.SUCCEEDED), ("lost_request", Result.ABSENT)])
def test_a_look_up_finds_only_what_arrived(rig, fault, found):
    def lose_then_look_up(call):
        rig.provider.send(call)
        assert rig.provider.look_up(call, "").result is found
        outcome = rig.provider.send(call)
        assert rig.provider.look_up(call, "") == rig.provider.look_up(call, outcome.reference) == outcome
        return outcome

    payment = lose_then_look_up(rig.hold(f"tok_{fault}", customer="cus_1"))
    lose_then_look_up(rig.change(Kind.INCREMENT, payment, 100))
    lose_then_look_up(rig.change(Kind.CAPTURE, payment, 600))
    lose_then_look_up(rig.change(Kind.CANCEL, payment, 500, captured_before=600))
    lose_then_look_up(rig.change(Kind.REFUND, payment, 200))
    lose_then_look_up(rig.call(Kind.PAYOUT, payout_account=f"acct_{fault}"))


@stripe_only
def test_a_capture_that_never_arrived_has_failed_once_the_hold_is_gone(rig):
    call = rig.change(Kind.CAPTURE, rig.finish(rig.hold()), 600)
    rig.notices(days=8)
    assert rig.provider.look_up(call, "").result is Result.FAILED_FOR_GOOD


@stripe_only
def test_a_buried_payment_is_found_by_paging_and_then_by_search(rig, monkeypatch):
    monkeypatch.setattr(stripe_provider, "PAGE_SIZE", 2)
    monkeypatch.setattr(stripe_provider, "MOST_LISTED", 4)
    calls = [rig.charge() for _ in range(5)]
    sent = [rig.provider.send(call) for call in calls]
    assert rig.provider.look_up(calls[1], "") == sent[1]
    assert rig.provider.look_up(calls[0], "").result is Result.UNKNOWN
    rig.notices(minutes=1)
    assert rig.provider.look_up(calls[0], "") == sent[0]


@adyen_only
def test_adyen_can_look_up_only_payouts(rig):
    charge, payout = rig.charge(), rig.call(Kind.PAYOUT, payout_account="acct_lost_reply")
    assert rig.provider.look_up(charge, rig.finish(charge).reference).result is Result.UNKNOWN
    assert rig.provider.look_up(payout, "").result is Result.UNKNOWN
    rig.provider.send(payout)
    assert rig.provider.look_up(payout, "").result is Result.SUCCEEDED


def test_a_stored_error_replays_while_the_charge_succeeds(rig):
    call = rig.charge("tok_stored_error")
    assert rig.provider.send(call).result is Result.UNKNOWN
    [notice] = rig.notices(minutes=1)
    assert (notice.key, notice.outcome.result) == (call.key, Result.SUCCEEDED)
    assert rig.provider.send(call).result is Result.UNKNOWN
    assert rig.moved() == [("capture", 1000)]


def test_a_key_is_forgotten_after_its_lifetime(rig):
    call = rig.charge()
    first = rig.provider.send(call)
    rig.notices(seconds=(rig.provider.key_lifetime - timedelta(minutes=1)).total_seconds())
    assert rig.provider.send(call) == first
    rig.notices(minutes=2)
    assert rig.provider.send(call).reference != first.reference
    assert rig.moved() == [("capture", 1000)] * 2


def test_a_key_with_another_request_moves_nothing_and_is_no_failure(rig):
    call = rig.charge()
    rig.provider.send(call)
    expected = {"stripe": Result.UNKNOWN, "adyen": Result.SUCCEEDED}[rig.name]
    assert rig.provider.send(replace(call, amount=2000)).result is expected
    assert rig.moved() == [("capture", 1000)]


def test_a_call_that_outlasts_the_client_is_unknown_until_it_ends(rig, monkeypatch):
    monkeypatch.setitem(tokens.CARDS, "tok_slow", tokens.Behaviour(delay_seconds=0.5))
    call = rig.charge("tok_slow")
    assert rig.adapter(timeout_seconds=0.1).send(call).code == "no_answer"
    in_use = rig.provider.send(call)
    assert (in_use.result, in_use.code) == (Result.UNKNOWN, "provider_error")
    rig.provider.send(rig.charge("tok_slow-later"))
    assert rig.provider.send(call).result is Result.SUCCEEDED
    assert rig.moved("tok_slow") == [("capture", 1000)]


def test_threads_that_share_an_adapter_and_a_key_charge_once(rig):
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(rig.provider.send, [rig.charge()] * 16))
    assert len({outcome.reference for outcome in outcomes if outcome.result is not Result.UNKNOWN}) == 1
    assert rig.moved() == [("capture", 1000)]


def test_the_webhook_can_come_twice_before_the_reply(rig):
    outcome = rig.provider.send(rig.hold("tok_webhook_first"))
    first, second = rig.delivered()
    assert (first, first.outcome) == (second, outcome)
    assert rig.notices() == []


def test_being_turned_away_is_not_a_failure(rig):
    assert rig.adapter(api_key="wrong").send(rig.charge()).result is Result.TURNED_AWAY
    rig.control("faults", rate_limited_rate=1)
    outcome = rig.provider.send(rig.charge())
    assert (outcome.result, outcome.wait_seconds) == (Result.TURNED_AWAY, 1)
    assert rig.provider.look_up(rig.call(Kind.PAYOUT), "").result is Result.UNKNOWN
    assert rig.moved() == []


def test_repeating_through_a_storm_charges_each_call_once(rig):
    rates = ("error_rate", "lost_request_rate", "lost_reply_rate", "rate_limited_rate")
    rig.control("faults", **dict.fromkeys(rates, 0.25), latency_ms=[0, 2], seed=7)
    amounts = range(100, 120)
    for call in [rig.charge(amount=amount) for amount in amounts]:
        while (result := rig.provider.send(call).result) is not Result.SUCCEEDED:
            assert result in (Result.UNKNOWN, Result.TURNED_AWAY)
    assert rig.moved() == [("capture", amount) for amount in amounts]


@pytest.mark.parametrize("kind", Kind)
def test_an_answer_that_is_not_the_providers_verdict_is_unknown(rig, kind):
    transient = json.dumps({"errorCode": "905", "error": {"type": "api_error"}}).encode()
    bodies = (b"", b"<html>", b"{}", b"[]", b'{"error": 1}')
    with listening() as proxy:
        provider = rig.adapter(**{name: proxy.url for name in rig.settings if name.endswith("url")})
        proxy.headers = {"transient-error": "true"}
        for proxy.status, proxy.body in [
            *((status, body) for status in (200, 400, 404) for body in bodies),
            *((status, transient) for status in (402, 409, 422, 502)),
        ]:
            call = rig.call(kind, payment_reference="ref", dispute_reference="ref")
            outcome = provider.disputes.send(call, [], is_repeat=False) if kind in ANSWERS else provider.send(call)
            assert outcome.result is Result.UNKNOWN, (proxy.status, proxy.body)
        assert len(proxy.received) == 19  # The SDK repeated nothing.


def test_every_call_goes_to_the_configured_url_without_telemetry(rig, monkeypatch):
    requested = []

    def record(pool, method, url, **options):
        timeout = options.get("timeout", pool.timeout)
        requested.append(
            (f"{pool.scheme}://{pool.host}:{pool.port}{url}", (timeout.connect_timeout, timeout.read_timeout))
        )
        raise ConnectionError

    monkeypatch.setattr(urllib3.HTTPConnectionPool, "urlopen", record)
    for kind in Kind:
        call = rig.call(kind, payment_reference="ref")
        for outcome in (
            rig.provider.send(call),
            rig.provider.look_up(call, ""),
            rig.provider.look_up(call, "x"),
        ):
            assert outcome.result is Result.UNKNOWN
    assert len(requested) > len(Kind)
    assert all(url.startswith(f"{rig.url}/") and timeout == (3, 20) for url, timeout in requested)
    assert rig.url.startswith("http://127.0.0.1:")
    assert rig.name != "stripe" or not stripe.enable_telemetry


@adyen_only
def test_the_adyen_sdk_does_not_rewrite_a_live_url(rig):
    with listening() as server:
        paths = []
        server.RequestHandlerClass.log_request = lambda handler, *args: paths.append(handler.path)
        rig.adapter(checkout_url=f"{server.url}/prefix-checkout-live/v72").send(rig.charge())
    assert paths == ["/prefix-checkout-live/v72/payments"]


@adyen_only
def test_a_settlement_report_that_cannot_be_fetched_stops_no_accounting_report(rig):
    since = rig.clock.now()
    rig.finish(rig.call(Kind.PAYOUT, payout_account="acct_ok"))
    rig.notices(days=2)
    reports = rig.adapter(reports_api_key="revoked").fetch_reports("", since=since, now=rig.clock.now())
    assert b"Transfer Id" in b"".join(next(reports).chunks)
    with pytest.raises(BadReport, match="HTTP 401"):
        list(reports)


def test_an_error_that_is_not_the_providers_own_does_not_condemn_a_card(rig):
    with listening() as proxy:
        provider = rig.adapter(**{name: proxy.url for name in rig.settings if name.endswith("url")})
        proxy.status, proxy.body = 400, b"<html>"
        assert provider.check_card("pm_saved", "cus_1", "EUR") == UNANSWERED
