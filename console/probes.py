"""An orchestrator and Prometheus call a process by its address, so these paths skip the host and TLS checks."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

from console import health
from console.metrics import metrics
from core.api.problems import problem_response

View = Callable[[HttpRequest], HttpResponse]
PROBES: dict[str, View] = {
    "/health/live": health.live,
    "/health/ready": health.ready,
    "/health/jobs": health.jobs,
    "/metrics": metrics,
}


def answer_probes(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        if not (probe := PROBES.get(request.path_info)):
            return get_response(request)
        try:
            return probe(request)
        except Exception as error:
            return problem_response(error)

    return middleware
