import factory
from django.conf import settings

from core.models import Client, Endpoint
from payments.models import Merchant
from wallets.models import Pack


class ClientFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = Client

    name = factory.Sequence("client-{}".format)
    scopes = settings.API_SCOPES


class EndpointFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = Endpoint


class MerchantFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = Merchant

    id = factory.Sequence("merchant-{}".format)
    name = factory.SelfAttribute("id")
    payout_account = "acct_ok"


class PackFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = Pack

    id = factory.Sequence("pack-{}".format)
    merchant_id = "shop"
    credits = 1000
    prices = {"EUR": 1000}
