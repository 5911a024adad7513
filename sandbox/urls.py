from django.urls import path
from drf_spectacular.views import SpectacularSwaggerView

from config import urls
from sandbox import api

handler500 = urls.handler500
urlpatterns = [
    *api.route.urls,
    path("docs/", SpectacularSwaggerView.as_view(url="/v1/openapi.json")),
    *urls.urlpatterns,
]
