"""Health checks. The web process answers them from the database, so that no alarm depends on what it watches.

An orchestrator and Prometheus call a process by its address, so these paths skip the host and TLS checks.
"""

from collections.abc import Callable

from django.db import connection
from django.http import HttpRequest, HttpResponse, JsonResponse

from core.api.problems import problem_response
from ops.health import job_health
from ops.metrics import metrics

View = Callable[[HttpRequest], HttpResponse]


def live(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"status": "ok"})


def ready(request: HttpRequest) -> HttpResponse:
    """Redis is not asked: without it requests still succeed."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    return live(request)


def jobs(request: HttpRequest) -> HttpResponse:
    if late := [health.name for health in job_health() if health.is_late]:
        return JsonResponse({"status": "late", "jobs": late}, status=503)
    return live(request)


PROBES: dict[str, View] = {"/health/live": live, "/health/ready": ready, "/health/jobs": jobs, "/metrics": metrics}


def answer_probes(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        if not (probe := PROBES.get(request.path_info)):
            return get_response(request)
        try:
            return probe(request)
        except Exception as error:
            return problem_response(error)

    return middleware
