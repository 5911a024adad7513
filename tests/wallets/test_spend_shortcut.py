import pytest
from django.test import Client as Browser

from core.api.clients import issue_key
from tests.factories import ClientFactory

BODY = '{"item": "sword", "expected_price": 3}'


@pytest.fixture
def by_both_paths(world, settings):
    """Sends a spend by the shortcut, and then by the full path. Only that one leaves a user on the request."""
    middleware = settings.MIDDLEWARE

    def send(body=BODY, url="/v1/wallets/p1/spends", key="k", api_key=None):
        headers = {"Authorization": f"Bearer {api_key or world.key}", "X-Request-ID": "one-request"}
        headers |= {"Idempotency-Key": key} if key else {}
        replies = []
        for settings.MIDDLEWARE in middleware, [name for name in middleware if not name.endswith("spend_shortcut")]:
            replies.append(Browser().post(url, body, "application/json", headers=headers))
        return replies

    return send


def test_the_shortcut_is_taken_under_the_default_settings(player, by_both_paths):
    player.grant(10)
    short, full = by_both_paths()
    assert [hasattr(reply.wsgi_request, "user") for reply in (short, full)] == [False, True]
    assert (short.status_code, short.content) == (201, full.content)
    assert dict(full.headers) == dict(short.headers) | {"Idempotent-Replayed": "true"}


@pytest.mark.parametrize(
    ("status", "change"),
    [
        (201, {}),
        (409, {"body": BODY.replace("3", "30")}),
        (400, {"body": "{"}),
        (400, {"body": BODY.replace("3", "0"), "key": None}),
        (400, {"body": "", "url": "/v1/wallets/ p1/spends"}),
        (400, {"url": "/v1/wallets/p1/spends?dry_run=true"}),
        (404, {"url": "/v1/wallets/p1/spends%0A/"}),
        (400, {"key": None}),
        (400, {"key": "é"}),
        (413, {"body": " " * 2**21}),
        (401, {"api_key": "unknown"}),
        (403, {"client": {"scopes": ["payments"]}}),
        (403, {"client": {"merchant": "shop"}}),
    ],
)
def test_both_paths_give_the_same_answer(player, by_both_paths, status, change):
    player.grant(10)
    if "client" in change:
        change = {"api_key": issue_key(ClientFactory(**change["client"]))}
    by_both_paths(**change)  # So that both of the next are replays.
    short, full = by_both_paths(**change)
    assert (short.status_code, short.content, dict(short.headers)) == (status, full.content, dict(full.headers))
    assert full.status_code == status


def test_the_shortcut_counts_against_the_clients_rate(world, player, settings):
    player.grant(100)
    settings.CLIENT_REQUESTS_PER_SECOND = 1
    assert any(player.spend(1).http == 429 for _ in range(20))
    settings.CLIENT_REQUESTS_PER_SECOND = 0
