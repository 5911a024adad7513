"""Runs each flow on a provider's test account, and watches the running installation for the webhooks.

It goes straight to the adapter, so it makes no payment and no posting here. To the inbox and to
reconciliation it is another application on the same account.
"""

import secrets
import time
from collections.abc import Callable, Generator, Iterator
from datetime import timedelta
from itertools import islice
from typing import Any

import msgspec

from core import clock
from core.money import display
from payments.models import ProviderEvent
from payments.providers.accounts import Check, Verdict
from payments.providers.base import (
    REHEARSAL,
    AnyNotice,
    Call,
    DisputeNotice,
    Feature,
    HoldChanged,
    HoldEnded,
    Kind,
    OperationNotice,
    Outcome,
    Provider,
    Result,
    Scenario,
    Unclear,
)
from payments.providers.outcomes import FEATURE_MISSING
from payments.reconciliation import imports

POLL_SECONDS = 0.2
MOST_REPORTS = 3
Step = Generator[Check, None, Outcome | None]  # Gives the outcome, if it is the expected one.
Test = Callable[[AnyNotice], bool]


class Rehearsal:
    def __init__(self, provider: Provider, *, currency: str, payout_account: str, wait_seconds: float) -> None:
        self._provider, self._currency, self._payout_account = provider, currency, payout_account
        self._share = max(provider.minimum(currency) * 10, 500) // provider.step(currency) * provider.step(currency)
        self._started_at, self._patience_seconds = clock.now(), wait_seconds
        self._awaited: dict[str, Test] = {}
        self._references: set[str] = set()

    def run(self) -> Iterator[Check]:
        yield from self._hold_and_capture()
        if hold := (yield from self._authorize("A second hold", Scenario.APPROVED)):
            yield from self._change("Its cancellation", Kind.CANCEL, hold, 2 * self._share)
        yield from self._authorize("A declined charge", Scenario.DECLINED, capture=True)
        yield from self._pay_out()
        if charge := (yield from self._authorize("A charge that will be disputed", Scenario.DISPUTED, capture=True)):
            self._awaited["Its dispute"] = lambda notice: (
                isinstance(notice, DisputeNotice) and notice.payment_reference == charge.reference
            )
        yield from self._read_reports()
        yield from self._webhooks()

    def _hold_and_capture(self) -> Iterator[Check]:
        if not (hold := (yield from self._authorize("A hold", Scenario.APPROVED))):
            return
        share, captured = self._share, 0
        if hold.incremental:
            yield from self._change("An increment", Kind.INCREMENT, hold, share)
        if hold.multicapture and (yield from self._change("The first of two captures", Kind.CAPTURE, hold, share)):
            captured = share
        if (
            yield from self._change("A final capture", Kind.CAPTURE, hold, share, captured_before=captured, final=True)
        ):
            yield from self._change("A refund", Kind.REFUND, hold, share)

    def _pay_out(self) -> Iterator[Check]:
        if not self._payout_account:
            yield Check(Verdict.NOTE, "No payout was tried. Give a merchant a payout account at this provider.")
        elif (yield from self._authorize("A charge that funds a payout", Scenario.AVAILABLE_AT_ONCE, capture=True)):
            call = self._call(Kind.PAYOUT, self._share, payout_account=self._payout_account)
            yield from self._judge(f"A payout to {self._payout_account}", call, self._provider.send(call))

    def _authorize(self, title: str, scenario: Scenario, *, capture: bool = False) -> Step:
        without = self._provider.missing_features
        call = self._call(Kind.AUTHORIZE, 2 * self._share, capture=capture, cardholder_present=True, without=without)
        outcome = self._provider.send_with_test_card(call, scenario)
        if outcome.code == FEATURE_MISSING:
            yield Check(Verdict.PROBLEM, f"{title}: {outcome.detail}")
            call = msgspec.structs.replace(call, refusals=1, without=tuple(Feature))
            outcome = self._provider.send_with_test_card(call, scenario)
        return (yield from self._judge(title, call, outcome, is_declined=scenario is Scenario.DECLINED))

    def _change(self, title: str, kind: Kind, hold: Outcome, amount: int, **fields: Any) -> Step:
        fields |= {"payment_reference": hold.reference, "multicapture": hold.multicapture}
        call = self._call(kind, amount, authorized_before=2 * self._share, **fields)
        return (yield from self._judge(title, call, self._provider.send(call)))

    def _call(self, kind: Kind, amount: int, **fields: Any) -> Call:
        key = REHEARSAL + secrets.token_hex(12)
        return Call(kind=kind, key=key, amount=amount, currency=self._currency, created_at=clock.now(), **fields)

    def _judge(self, title: str, call: Call, outcome: Outcome, *, is_declined: bool = False) -> Step:
        def is_verdict(notice: AnyNotice) -> bool:
            return _tells_of(call, reference, notice)

        reference = outcome.reference
        self._references |= {reference, call.key} - {""}
        if outcome.result is Result.PENDING and (notice := self._wait_for(is_verdict)):
            outcome = notice.outcome if isinstance(notice, OperationNotice) else Outcome(result=Result.SUCCEEDED)
        # A provider's decline names the payment, unlike its refusal of the request.
        was_declined = outcome.result in (Result.FAILED_FOR_GOOD, Result.FAILED_FOR_NOW) and bool(outcome.reference)
        is_expected = was_declined if is_declined else outcome.result is Result.SUCCEEDED
        said = " ".join(filter(None, [outcome.result, outcome.code, outcome.detail])).replace("_", " ")
        text = (
            f"{title}, {display(call.amount, call.currency)}: {'declined' if was_declined and is_expected else said}."
        )
        yield Check(Verdict.OK if is_expected else Verdict.PROBLEM, text)
        if is_expected or outcome.result is Result.PENDING:
            self._awaited[title] = is_verdict
        return outcome if is_expected else None

    def _notices(self) -> list[AnyNotice]:
        events = ProviderEvent.objects.filter(provider=self._provider.name, created_at__gte=self._started_at)
        return msgspec.convert(list(events.values_list("notice", flat=True)), list[AnyNotice])

    def _wait_for(self, test: Test) -> AnyNotice | None:
        """All waits draw on one allowance, so a dead endpoint costs it once."""
        while not (found := next(filter(test, self._notices()), None)) and self._patience_seconds > 0:
            time.sleep(POLL_SECONDS)
            self._patience_seconds -= POLL_SECONDS
        return found

    def _webhooks(self) -> Iterator[Check]:
        for title, test in self._awaited.items():
            if self._wait_for(test):
                yield Check(Verdict.OK, f"{title}: its webhook came back.")
            else:
                yield Check(Verdict.PROBLEM, f"{title}: no webhook came back. Check the endpoint, and its secret.")
        for notice in self._notices():
            if isinstance(notice, Unclear) and {notice.key, notice.payment_reference} & self._references:
                yield Check(Verdict.PROBLEM, f"A webhook was not understood. {notice.problem}")

    def _read_reports(self) -> Iterator[Check]:
        """Today's rows come tomorrow at best, so these are reports of earlier days. None is imported."""
        now, count = clock.now(), 0
        try:
            ready = self._provider.fetch_reports("", since=now - timedelta(days=7), now=now)
            for report in islice((report for report in ready if report.chunks), MOST_REPORTS):
                rows = imports.count_rows(report.chunks or ())
                count += 1
                yield Check(Verdict.OK, f"The report {report.name} was fetched and read. Rows: {rows:,}.")
        except Exception as error:
            yield Check(Verdict.PROBLEM, f"A report could not be fetched or read: {error}")
        else:
            if not count:
                yield Check(Verdict.NOTE, "No report is ready to be fetched. Rehearse again in two days.")


def _tells_of(call: Call, reference: str, notice: AnyNotice) -> bool:
    match notice:
        case OperationNotice():
            is_named = notice.key == call.key or (bool(reference) and notice.outcome.reference == reference)
            return is_named and notice.kind is call.kind and notice.outcome.result is not Result.PENDING
        case HoldChanged() if notice.payment_reference == call.payment_reference:
            if call.kind is Kind.INCREMENT:
                return notice.hold.authorized == call.authorized_before + call.amount and not notice.hold.captured
            return call.kind is Kind.CAPTURE and notice.hold.captured == call.captured_before + call.amount
        case HoldEnded():
            return call.kind is Kind.CANCEL and notice.payment_reference == call.payment_reference
    return False
