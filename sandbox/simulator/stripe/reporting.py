"""Stripe's report runs. One is pending when it is made, and done when it is next read."""

from datetime import UTC, datetime, timedelta

import msgspec

from sandbox.simulator import reports
from sandbox.simulator.books import new_id
from sandbox.simulator.records import ReportRun
from sandbox.simulator.stripe.account import NOT_FOUND, pays_out_automatically
from sandbox.simulator.stripe.params import CreateReportRun
from sandbox.simulator.wire import Rejected, Reply, Request, Wire

OPENED_AT = datetime(2020, 1, 1, tzinfo=UTC)


def _available(wire: Wire, report_type: str) -> tuple[int, int]:
    if report_type.startswith("payout_reconciliation.") and not pays_out_automatically(wire):
        raise Rejected(wire.problem("invalid", "This report is only for accounts with automatic payouts."))
    account = wire.books.account(wire.name)
    end = (wire.books.now - timedelta(hours=account.report_delay_hours)).astimezone(UTC)
    return int((account.reports_from or OPENED_AT).timestamp()), int(end.timestamp()) // 86_400 * 86_400


def retrieve_type(wire: Wire, request: Request) -> Reply:
    start, end = _available(wire, request.id)
    limits = {"data_available_start": start, "data_available_end": end}
    return Reply(200, {"id": request.id, "object": "reporting.report_type", **limits})


def create_run(wire: Wire, request: Request) -> Reply:
    asked = msgspec.convert(request.params, CreateReportRun, strict=False)
    start, end = asked.parameters.interval_start, asked.parameters.interval_end
    first, last = _available(wire, asked.report_type)
    if not first <= start < end <= last:
        raise Rejected(wire.problem("invalid", "The interval is empty, or its data is not available."))
    run = ReportRun(
        id=new_id(wire.name, "frr"),
        report_type=asked.report_type,
        columns=list(asked.parameters.columns.values()),
        starts_at=datetime.fromtimestamp(start, UTC),
        ends_at=datetime.fromtimestamp(end, UTC),
    )
    wire.books.journal.save(run)
    return Reply(200, {"id": run.id, "object": "reporting.report_run", "status": "pending", "error": None})


def retrieve_run(wire: Wire, request: Request) -> Reply:
    run = _run(wire, request.id)
    if run.report_type in wire.books.account(wire.name).failing_reports:
        return Reply(200, {"id": run.id, "object": "reporting.report_run", "status": "failed", "error": "It failed."})
    result = {"id": run.id.replace("frr_", "file_"), "object": "file"}
    return Reply(200, {"id": run.id, "object": "reporting.report_run", "status": "succeeded", "result": result})


def file_contents(wire: Wire, request: Request) -> Reply:
    run = _run(wire, request.id.replace("file_", "frr_"))

    def belongs(row: reports.Row) -> bool:
        if (row.movement.kind == "bank_payout") != run.report_type.startswith("payouts."):
            return False
        if run.report_type.startswith("payout_reconciliation."):
            return bool(row.bank_payout) and run.starts_at <= row.closes_at < run.ends_at
        return run.starts_at <= row.movement.created_at < run.ends_at

    damage = "txn_damaged,charge,eur,?\r\n" * (run.report_type in wire.books.account(wire.name).unreadable_reports)
    return Reply(200, reports.write(wire, filter(belongs, reports.rows(wire)), run.columns) + damage)


def _run(wire: Wire, run_id: str) -> ReportRun:
    if not (run := wire.books.journal.table(ReportRun).get(run_id)):
        raise Rejected(NOT_FOUND)
    return run
