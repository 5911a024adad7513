"""Stripe and Adyen as their SDKs see them, on loopback, over one model of the card network."""
