from datetime import timedelta

from django.conf import settings

from core import clock
from core.db.transaction import locking
from core.jobs import earliest, handle_due, job
from payments.models import ProviderPause
from payments.reconciliation import imports, matching, outstanding
from payments.reconciliation.models import IMPORT_WAIT_SECONDS, Report, subledger_for


@job(every=timedelta(hours=1))
def reconcile_providers() -> int:
    """Reports come daily, but at no fixed hour. While one cannot be fetched, nothing is called overdue."""
    count, problems = 0, {}
    for provider in settings.PROVIDERS.keys() - set(ProviderPause.objects.values_list("provider", flat=True)):
        try:
            count += imports.import_ready_reports(provider) + matching.match_again(provider)
        except Exception as error:  # The other provider still gets its turn.
            problems[provider] = error
        with locking(subledger_for(provider), wait_seconds=IMPORT_WAIT_SECONDS):
            if provider not in problems:
                count += outstanding.flag_overdue(provider, clock.now().date())
            outstanding.note_missing_reports(provider)
    if problems:
        raise RuntimeError("\n".join(f"{provider}: {error}" for provider, error in problems.items()))
    return count


@job(every=timedelta(minutes=1), next_due=earliest(Report, "run_at"))
def sweep_uploads() -> int:
    return handle_due(Report.objects.all(), "run_at", imports.import_upload)
