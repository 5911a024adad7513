"""Stripe's report runs. One is pending when it is made, and done when it is next read."""

from datetime import UTC, datetime, timedelta

import msgspec

from sandbox.simulator import reports
from sandbox.simulator.books import new_id
from sandbox.simulator.records import ReportRun
from sandbox.simulator.stripe.params import CreateReportRun
from sandbox.simulator.wire import Rejected, Reply, Request, Wire

READY_AFTER = timedelta(hours=12)


def create_run(wire: Wire, request: Request) -> Reply:
    asked = msgspec.convert(request.params, CreateReportRun, strict=False)
    start, end = asked.parameters.interval_start, asked.parameters.interval_end
    if not start < end <= (wire.books.now - READY_AFTER).timestamp():
        raise Rejected(wire.problem("invalid", "The interval is empty, or its data is not available yet."))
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

    return Reply(200, reports.write(wire, filter(belongs, reports.rows(wire)), run.columns))


def _run(wire: Wire, run_id: str) -> ReportRun:
    if not (run := wire.books.journal.table(ReportRun).get(run_id)):
        raise Rejected(Reply(404, {"error": {"type": "invalid_request_error", "code": "resource_missing"}}))
    return run
