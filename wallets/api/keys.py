"""Idempotency for the requests that change a wallet."""

from collections.abc import Callable
from typing import Any, TypeVar
from uuid import UUID

from core.api.idempotency import Act
from core.api.routing import ApiRequest
from core.db.transaction import Transaction
from core.refusals import Refusal, Refused
from wallets.models import Spend, player_subledger

R = TypeVar("R")


def once_in_wallet(
    call: ApiRequest,
    player: str,
    act: Act,
    present: Callable[[Transaction, UUID], R],
    *,
    needs_key: bool = True,
    **options: Any,
) -> R:
    """As `ApiRequest.once`. A spend holds its key in its own row, so a key can be taken there too."""

    def unless_spent(tx: Transaction, request_id: UUID) -> None:
        if tx.find(Spend, request_id):
            raise Refused(Refusal.IDEMPOTENCY_KEY_REUSED)
        act(tx, request_id)

    once: Callable[..., R] = call.once if needs_key else call.once_if_keyed
    return once(player_subledger(player), unless_spent, present, **options)
