from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt

from core.api.problems import problem_response
from core.refusals import Refusal, Refused
from payments.providers.base import BadSignature
from payments.webhooks import inbox


@csrf_exempt
def provider_webhook(request: HttpRequest, provider: str) -> HttpResponse:
    """Its signature stands in for an API key."""
    try:
        if provider not in settings.PROVIDERS:
            raise Refused(Refusal.NOT_FOUND, "No such provider is connected.")
        if request.method != "POST":
            raise Refused(Refusal.METHOD_NOT_ALLOWED)
        inbox.receive(provider, request.body, request.headers)
    except BadSignature:
        return problem_response(Refused(Refusal.BAD_SIGNATURE))
    except Exception as error:
        return problem_response(error)
    return HttpResponse("[accepted]", "text/plain")  # The body that Adyen's older webhooks wait for.
