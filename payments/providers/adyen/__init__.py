from payments.providers.adyen.provider import AdyenProvider

__all__ = ["AdyenProvider"]
