from django.contrib import admin
from django.urls import path, re_path
from django.views.generic import RedirectView
from drf_spectacular.views import SpectacularJSONAPIView

from core.api import events
from core.api.problems import failed_outside_a_view, no_such_path
from ledger import api as reports
from payments.api import disputes, merchants, payments, payouts
from payments.api.webhooks import provider_webhook
from schedules import api as plans
from wallets.api import purchases, spends, wallets

handler500 = failed_outside_a_view
urlpatterns = [
    *(
        url
        for module in (spends, wallets, purchases, payments, disputes, plans, merchants, payouts, events, reports)
        for url in module.route.urls
    ),
    path("v1/provider-webhooks/<provider>", provider_webhook),
    path("v1/openapi.json", SpectacularJSONAPIView.as_view()),
    re_path("^v1/", no_such_path),
    path("admin/", admin.site.urls),
    path("", RedirectView.as_view(url="/admin/")),
]
