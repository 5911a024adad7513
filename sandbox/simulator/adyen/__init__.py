"""Adyen's wire format."""
