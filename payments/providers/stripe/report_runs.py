"""Fetches Stripe's reports. Each type has a cursor of its own, so one that fails holds up no other."""

import json
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from tempfile import TemporaryFile
from typing import Any

import requests
import stripe

from payments.providers.base import Download
from payments.providers.reports.downloads import download
from payments.providers.reports.lines import BadReport
from payments.providers.stripe.reports import PAYOUT_RECONCILIATION, RUNS

READY_AFTER = timedelta(hours=12)
POLL_SECONDS = 5
MOST_POLLS = 120


def pays_out_manually(account: dict[str, Any]) -> bool:
    payouts = (account.get("settings") or {}).get("payouts") or {}
    return (payouts.get("schedule") or {}).get("interval") == "manual"


class ReportRuns:
    def __init__(self, api: Any, files_url: str, api_key: str) -> None:
        self._api, self._files_url, self._headers = api, files_url, {"Authorization": f"Bearer {api_key}"}

    def download_ready(self, cursor: str, *, since: datetime, now: datetime) -> Iterator[Download]:
        """Raises for the types that failed, after it has given the others."""
        # A cursor that is a plain time stands for every type.
        fetched = json.loads(cursor) if cursor.startswith("{") else dict.fromkeys(RUNS, cursor or since.isoformat())
        problems = []
        for report_type in RUNS:
            start, end = _midnight(datetime.fromisoformat(fetched[report_type])), _midnight(now - READY_AFTER)
            with TemporaryFile() as file:  # Fetched whole, so that a broken download fails here.
                try:
                    if start < end:
                        start, end = self._within_available(report_type, start, end)
                    if start >= end:
                        continue
                    file.writelines(self._run(report_type, start, end))
                except (stripe.StripeError, requests.RequestException, BadReport) as error:
                    if not self._is_not_offered(report_type, error):
                        problems.append(f"{report_type}: {_cause(error)}")
                    continue
                file.seek(0)
                fetched[report_type] = end.isoformat()
                yield Download(
                    name=f"{report_type} {start:%Y-%m-%d} to {end - timedelta(days=1):%Y-%m-%d}.csv",
                    chunks=iter(partial(file.read, 2**20), b""),
                    cursor=json.dumps(fetched),
                )
        if problems:
            raise BadReport("; ".join(problems))

    def _within_available(self, report_type: str, start: datetime, end: datetime) -> tuple[datetime, datetime]:
        offered = self._api.reporting.report_types.retrieve(report_type)
        first, last = (
            datetime.fromtimestamp(limit, UTC) for limit in (offered.data_available_start, offered.data_available_end)
        )
        return max(start, first), min(end, _midnight(last))

    def _run(self, report_type: str, start: datetime, end: datetime) -> Iterator[bytes]:
        runs = self._api.reporting.report_runs
        interval = {"interval_start": int(start.timestamp()), "interval_end": int(end.timestamp())}
        run = runs.create({"report_type": report_type, "parameters": {**interval, "columns": RUNS[report_type]}})
        for poll in range(MOST_POLLS):
            if run.status != "pending":
                break
            time.sleep(min(poll, POLL_SECONDS))
            run = runs.retrieve(run.id)
        if run.status != "succeeded":
            raise BadReport(f"the run {run.id} is {run.status}: {run.error}")
        return download(f"{self._files_url}/v1/files/{run.result.id}/contents", self._headers)

    def _is_not_offered(self, report_type: str, error: Exception) -> bool:
        """Only automatic payouts have a reconciliation report. Stripe does not say how it refuses one."""
        if report_type != PAYOUT_RECONCILIATION:
            return False
        try:
            return pays_out_manually(self._api.accounts.retrieve_current().to_dict())
        except stripe.StripeError:  # A restricted key may not read the account.
            return getattr(error, "http_status", None) in (400, 404)


def _cause(error: Exception) -> str:
    # The message of a 401 quotes a part of the key.
    return "Stripe refuses the API key" if isinstance(error, stripe.AuthenticationError) else str(error)


def _midnight(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
