import pytest

from payments.webhooks import inbox


@pytest.fixture
def intercepted(monkeypatch):
    """Keeps the simulator's signed webhooks from the product, for the test to deliver as it likes."""
    deliveries = []
    receive = inbox.receive
    monkeypatch.setattr(inbox, "receive", lambda *delivery: deliveries.append(lambda: receive(*delivery)))
    return deliveries
