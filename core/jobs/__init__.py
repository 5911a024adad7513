"""Background work. PostgreSQL knows what is due; a Celery message only says "look now"."""

from core.jobs.due import claim_due, due_batches, earliest, handle_due
from core.jobs.items import each, each_together
from core.jobs.queue import caller_is_waiting, enqueue_on_commit, enqueue_together, run_here
from core.jobs.schedule import JOBS, Job, job

__all__ = [
    "JOBS",
    "Job",
    "caller_is_waiting",
    "claim_due",
    "due_batches",
    "each",
    "each_together",
    "earliest",
    "enqueue_on_commit",
    "enqueue_together",
    "handle_due",
    "job",
    "run_here",
]
