from functools import partial

from django.db import connection
from django.test.utils import CaptureQueriesContext

from core.db.group_commit import GroupStep, commit_together
from core.ids import random_id
from core.models import Subledger
from payments.models import Operation
from payments.operations import runner
from payments.operations.claims import claim_operation
from payments.operations.replies import record_reply
from payments.risk import paying_with
from payments.routing import Card
from tests.factories import PackFactory
from wallets import purchases
from wallets.models import player_subledger


def statements_to_buy(pack, players):
    """From the request to the credits, with the players sharing each transaction."""

    def buying(player):
        home, card = player_subledger(player), Card(f"tok_ok-{player}")
        purchase_id = random_id(home.id)
        buy = partial(purchases.buy, player=player, purchase_id=purchase_id, pack_id=pack.id, currency="EUR", card=card)
        return GroupStep(buy, [home, *paying_with(card)["also_lock"]], [purchase_id, card.token])

    def claiming(operation_id):
        return GroupStep(
            partial(claim_operation, operation_id=operation_id), [Subledger.of(operation_id)], [operation_id]
        )

    def recording(claim):
        outcome = runner.ask_provider(claim)
        record = partial(record_reply, claim=claim, outcome=outcome)
        return GroupStep(record, [Subledger.of(claim.operation.id)], [claim.operation.id, outcome.method.fingerprint])

    with CaptureQueriesContext(connection) as queries:
        commit_together([buying(player) for player in players])
        ids = Operation.objects.filter(status="queued").values_list("id", flat=True)
        claims = commit_together([claiming(id_) for id_ in ids])
        commit_together([recording(claim) for claim in claims])
    return len(queries)


def test_ten_purchases_take_no_more_statements_than_one(world):
    world.audit_at_end = False  # These purchases come with no idempotency key.
    pack, players = PackFactory(), [f"p{number}" for number in range(10)]
    assert statements_to_buy(pack, players) == statements_to_buy(pack, ["alone"])
    assert {world.wallet(player)["paid"] for player in players} == {pack.credits}
