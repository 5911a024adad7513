"""Stripe's wire format."""
