"""Stripe's payment methods. A test card is saved for every customer, and one from `/_sim/tokens` for its own."""

from sandbox.simulator import methods, tokens
from sandbox.simulator.records import SavedCard
from sandbox.simulator.stripe.account import NOT_FOUND
from sandbox.simulator.stripe.params import CreateIntent
from sandbox.simulator.wire import Rejected, Reply, Request, Wire


def retrieve(wire: Wire, request: Request) -> Reply:
    saved = wire.books.saved_card(wire.name, request.id)
    if not _is_test_card(request.id) and not (saved and request.parent_id in ("", saved.customer)):
        return NOT_FOUND
    customer = saved.customer if saved else request.parent_id
    return Reply(200, {**methods.stripe_method(request.id), "customer": customer or None})


def list_nothing(request: Request) -> Reply:
    return Reply(200, {"object": "list", "url": "", "data": [], "has_more": False})


def use(wire: Wire, asked: CreateIntent) -> None:
    if _is_test_card(asked.payment_method):
        return
    saved = wire.books.saved_card(wire.name, asked.payment_method)
    if not saved or saved.spent or saved.customer not in ("", asked.customer):
        error = {"type": "invalid_request_error", "param": "payment_method", "message": "It cannot be used."}
        raise Rejected(Reply(400, {"error": error if saved else {**error, "code": "resource_missing"}}))
    if not saved.customer:
        customer = asked.customer if asked.setup_future_usage else ""
        wire.books.journal.save(SavedCard(id=saved.id, provider=wire.name, customer=customer, spent=not customer))


def _is_test_card(token: str) -> bool:
    return tokens.family(token) in tokens.CARDS or token in tokens.STRIPE_CARDS
