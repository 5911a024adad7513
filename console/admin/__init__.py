"""Each module registers one topic's pages. The navigation lists them in this order."""

from importlib import import_module

TOPICS = [
    "home",
    "find",
    "payments",
    "bookings",
    "wallets",
    "merchants",
    "operations",
    "events",
    "jobs",
    "ledger",
    "clients",
    "staff",
    "approvals",
    "breaks",
    "reconciliation",
    "finance_reports",
    "finance_close",
    "finance_adjustments",
]

for topic in TOPICS:
    import_module(f"console.admin.{topic}")
