"""Adyen's tokens. A test card is saved for every shopper, and one from `/_sim/tokens` for its own."""

import msgspec

from sandbox.simulator import tokens
from sandbox.simulator.adyen.params import CreatePayment, FindTokens
from sandbox.simulator.records import SavedCard
from sandbox.simulator.wire import Rejected, Reply, Request, Wire


def list_tokens(wire: Wire, request: Request) -> Reply:
    shopper = msgspec.convert(request.params, FindTokens).shopper_reference
    saved = (card for card in wire.books.journal.table(SavedCard).values() if card.provider == wire.name)
    found = [{"id": card.id, "type": "scheme"} for card in saved if card.customer == shopper]
    return Reply(200, {"shopperReference": shopper, "storedPaymentMethods": found})


def token_for(wire: Wire, asked: CreatePayment) -> str:
    """The token whose behaviour the payment gets."""
    method, token = asked.payment_method, asked.payment_method.stored_payment_method_id
    if method.encrypted_card_number:
        return method.holder_name if method.holder_name in tokens.ADYEN_HOLDERS else "tok_ok-typed"
    if asked.shopper_interaction != "ContAuth" or not asked.recurring_processing_model:
        raise Rejected(wire.problem("invalid", "A token needs ContAuth and a recurringProcessingModel."))
    saved = wire.books.saved_card(wire.name, token)
    if tokens.family(token) in tokens.CARDS or (saved and saved.customer == asked.shopper_reference):
        return token
    is_missing = saved and not asked.shopper_reference
    code, message = ("217", "Field 'shopperReference' is missing") if is_missing else ("800", "Contract not found")
    raise Rejected(Reply(422, {"status": 422, "errorCode": code, "errorType": "validation", "message": message}))
