"""Each module registers one topic's pages. The navigation lists them in this order."""

from importlib import import_module

TOPICS = [
    *("home", "find"),
    *("support.payments", "support.disputes", "support.bookings", "support.wallets", "support.merchants", "approvals"),
    *("operations.provider_calls", "operations.provider_webhooks", "operations.events", "operations.jobs"),
    *("finance.reports", "finance.ledger", "finance.adjustments", "finance.close"),
    *("finance.reconciliation", "finance.breaks", "finance.clearing"),
    *("settings.selling", "settings.clients", "settings.staff"),
]

for topic in TOPICS:
    import_module(f"console.admin.{topic}")
