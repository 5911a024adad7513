from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.template.response import SimpleTemplateResponse
from django.urls import resolve

Handler = Callable[[HttpRequest], HttpResponse]


def straight_to_the_api(get_response: Handler) -> Handler:
    """The API has no sessions, forms or static files, so its requests skip the middleware after this."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if not request.path_info.startswith("/v1/"):
            return get_response(request)
        view, _, parameters = resolve(request.path_info)
        response = view(request, **parameters)
        if isinstance(response, SimpleTemplateResponse):
            response.render()
        return response

    return middleware
