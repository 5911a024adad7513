"""Shortcuts for a test that calls a service with no request around it."""

from core.db.transaction import locking
from core.models import Subledger
from ledger.services import post, post_all
from wallets.models import Wallet, player_subledger


def on_record(record_id, step):
    """Runs `step(tx)` in a transaction that holds the record's subledger."""
    with locking(Subledger.of(record_id)) as tx:
        return step(tx)


def wallet_of(player):
    return Wallet.within(player_subledger(player).id).get()


def holding_accounts(*moves):
    numbers = {account.subledger for move in moves for account in (move.source, move.target)}
    known = Subledger.objects.in_bulk(numbers)
    return locking(*(known.get(number) or Subledger(number, f"test:{number}") for number in numbers))


def book(kind, cause, currency, *moves):
    with holding_accounts(*moves) as tx:
        post(tx, kind, cause, currency, *moves)


def book_all(postings, at):
    with holding_accounts(*(move for posting in postings for move in posting.moves)) as tx:
        post_all(tx, postings, at)


def call_on(service, record_id, *arguments, **options):
    """For a service that takes `tx` and a record's ID."""
    return on_record(record_id, lambda tx: service(tx, record_id, *arguments, **options))
