"""Brings a report in: from a file, an upload or the provider. It is read whole before anything is kept."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from uuid import UUID

from celery import shared_task
from django.conf import settings
from django.db import connection
from django.db.models import Min

from core import clock
from core.db.snapshots import streamed
from core.db.transaction import locking
from core.ids import derived_id
from core.jobs import each, enqueue_on_commit
from core.models import Subledger
from payments.models import Operation, ProviderEvent
from payments.providers.reports.files import ReportFile
from payments.providers.reports.lines import BadReport
from payments.reconciliation import matching, mending, outstanding, staging
from payments.reconciliation.models import IMPORT_WAIT_SECONDS, Feed, Report, UploadPart, subledger_for
from payments.routing import adapter

PART_BYTES = 2**20
READING_PERCENT = 50
UPLOAD_LEASE = timedelta(minutes=15)


def import_file(
    path: Path, *, name: str, source: str, progress: Callable[[int], object] = int, **options: str
) -> Report:
    """A file that is known is counted again, and adds nothing. Another thread tells `progress` the percentage done."""
    file, report = _identify(path, name, source, options)
    provider = report.provider

    def fill() -> None:
        staging.add_lines(provider, file.lines(lambda share: progress(int(share * READING_PERCENT))))

    while True:
        with staging.staged(provider, fill) as tx:
            report = tx.find(Report, report.id) or report
            report.scope = file.layout.scope.value
            matching.match_report(tx, report)
            report.finish()
            tx.save(report)
            UploadPart.within(report.subledger).filter(report=report.id).delete()
            if Report.within(report.subledger).filter(status=Report.Status.MISSING).exists():
                outstanding.note_missing_reports(provider)
        # The file is staged anew, since behind PgBouncer no temporary table outlasts its transaction.
        if not mending.book_unmatched_rows(provider):
            return report


def _identify(path: Path, name: str, source: str, options: dict[str, str]) -> tuple[ReportFile, Report]:
    account = str(settings.PROVIDERS.get("adyen", {}).get("balance_account", ""))
    file = ReportFile(path, today=clock.now().date(), account=account, **options)
    provider = file.layout.provider
    subledger = subledger_for(provider).id
    report_id = _id_of(path, provider)
    return file, Report(id=report_id, subledger=subledger, provider=provider, name=name, source=source, options=options)


def _id_of(path: Path, provider: str) -> UUID:
    with path.open("rb") as content:
        return derived_id(subledger_for(provider).id, "report", hashlib.file_digest(content, "sha256").hexdigest())


@contextmanager
def _on_disk(chunks: Iterable[bytes]) -> Iterator[Path]:
    with NamedTemporaryFile(prefix="quittance-report-") as file:
        file.writelines(chunks)
        file.flush()
        yield Path(file.name)


def import_ready_reports(provider: str) -> int:
    """Imports the reports that the provider has ready. Returns how many rows they hold."""
    feed, rows = Feed.objects.get_or_create(pk=provider)[0], 0
    since = Operation.objects.aggregate(first=Min("created_at"))["first"]
    if not since:
        return 0
    for download in adapter(provider).fetch_reports(feed.cursor, since=since, now=clock.now()):
        if download.chunks:
            with _on_disk(download.chunks) as path:
                rows += _import_fetched(path, provider, download.name)
        Feed.objects.filter(pk=provider).update(cursor=download.cursor)
    return rows


def _import_fetched(path: Path, provider: str, name: str) -> int:
    """Fetching an unreadable report again would not mend it, so it goes to a person and the later ones go on."""
    source = "the hourly job"
    try:
        return import_file(path, name=name, source=source).rows
    except BadReport as problem:
        subledger = subledger_for(provider)
        with locking(subledger, wait_seconds=IMPORT_WAIT_SECONDS) as tx:
            report = Report(
                id=_id_of(path, provider), subledger=subledger.id, provider=provider, name=name, source=source
            )
            report = tx.find(Report, report.id) or report
            report.set_aside(str(problem))
            tx.save(report)
        return 0


def count_rows(chunks: Iterable[bytes]) -> int:
    """Reads a report as an import would, and keeps nothing."""
    with _on_disk(chunks) as path:
        return sum(1 for _ in _identify(path, "", "", {})[0].lines(int))


@shared_task(name="import_announced_reports")
def import_announced_reports(event_ids: list[str]) -> None:
    """The hourly job finds a daily report that this misses."""
    each(event_ids, _import_announced_report)


def _import_announced_report(event_id: str) -> None:
    event = ProviderEvent.with_id(event_id).get()
    with _on_disk(adapter(event.provider).fetch_report(event.notice["name"])) as path:
        import_file(path, name=event.notice["name"], source="the provider's webhook")


def upload(chunks: Iterable[bytes], *, name: str, source: str, **options: str) -> Report:
    """Checks the header, and leaves the rest to a worker."""
    with _on_disk(chunks) as path, path.open("rb") as content, locking(wait_seconds=IMPORT_WAIT_SECONDS) as tx:
        _, report = _identify(path, name, source, options)
        tx.lock(subledger_for(report.provider))
        known = tx.find(Report, report.id)
        if known and known.status == Report.Status.WAITING:
            return known
        report = known or report
        report.wait()
        report.options, report.run_at = options, clock.now() + UPLOAD_LEASE
        tx.save(report)
        for part in iter(partial(content.read, PART_BYTES), b""):
            UploadPart.objects.create(subledger=report.subledger, report=report.id, content=part)
        enqueue_on_commit(import_uploads, [report.id])
    return report


@shared_task(name="import_uploads")
def import_uploads(report_ids: list[str]) -> None:
    each(report_ids, import_upload)


def import_upload(report_id: UUID | str) -> None:
    report = Report.with_id(report_id).get()
    waiting = Report.within(report.subledger).filter(pk=report.id, status=Report.Status.WAITING)
    parts = UploadPart.within(report.subledger).filter(report=report.id)

    def note_progress(percent: int) -> None:
        with closing(connection):
            waiting.update(percent_done=percent, run_at=clock.now() + UPLOAD_LEASE)

    with _on_disk(streamed(bytes(part.content) for part in parts.order_by("id").iterator(8))) as path:
        if not waiting.exists():
            return
        try:
            import_file(
                path,
                name=report.name,
                source=report.source,
                progress=note_progress,
                **report.options,
            )
        except BadReport as problem:
            with locking(Subledger.of(report.id), wait_seconds=IMPORT_WAIT_SECONDS) as tx:
                report = tx.get(Report, report.id)
                report.refuse(str(problem))
                tx.save(report)
                parts.delete()
