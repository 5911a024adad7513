"""Events: the outbox that numbers them, and their delivery to webhook endpoints."""
