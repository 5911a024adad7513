from config import urls
from sandbox import api

urlpatterns = [*api.route.urls, *urls.urlpatterns]
