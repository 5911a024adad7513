from django import forms

from console.kit.actions import Action, Effect
from console.roles import AGENTS, FINANCE
from core.card_numbers import refuse_card_numbers
from core.exports import Amount
from core.money import CREDITS, MAX_AMOUNT, display
from ledger.chart import Code
from ledger.selectors import balances
from payments.models import Payment
from wallets import purchases, services, spends
from wallets.models import Purchase, Spend, Wallet


class WalletAction(Action):
    roles = AGENTS

    @property
    def wallet(self) -> Wallet:
        return Wallet.within(self.target.subledger).get()


class Grant(WalletAction):
    label = "Grant credits"
    credits = forms.IntegerField(min_value=1, max_value=MAX_AMOUNT)
    ticket = forms.CharField(label="Ticket number", max_length=100, validators=[refuse_card_numbers])

    def run(self) -> Effect:
        credits, ticket = self.cleaned_data["credits"], self.cleaned_data["ticket"]
        services.grant(self.tx, self.target.player, self.id, credits, f"{ticket}: {self.reason}")
        sentence = f"Grants {display(credits, CREDITS)} for ticket {ticket}. They are free, so never go back to a card."
        return Effect(sentence, Amount(credits, CREDITS))


class Freeze(WalletAction):
    label = "Freeze"

    @classmethod
    def offered(cls, target: Wallet) -> bool:
        return not target.frozen

    def run(self) -> Effect:
        services.set_frozen(self.tx, self.target, True, self.reason)
        return Effect("Freezes the wallet. It refuses spends and purchases, and still takes refunds.")


class Unfreeze(WalletAction):
    label = "Unfreeze"

    @classmethod
    def offered(cls, target: Wallet) -> bool:
        return target.frozen

    def run(self) -> Effect:
        services.set_frozen(self.tx, self.target, False, self.reason)
        return Effect("Unfreezes the wallet.")


class RefundPurchase(WalletAction):
    label = "Refund to card"

    @classmethod
    def offered(cls, target: Purchase) -> bool:
        return target.status not in (Purchase.Status.STARTED, Purchase.Status.FAILED)

    def run(self) -> Effect:
        purchase = self.target
        offer = purchases.offer(self.tx, purchase, self.tx.get(Payment, purchase.payment_id))
        purchases.refund(self.tx, self.wallet, purchase, self.id, self.reason, offer.amount)
        bonus = f" and {offer.bonus_credits:,} bonus" if offer.bonus_credits else ""
        return Effect(
            f"Refunds {display(offer.amount, purchase.currency)} to the card, and removes {offer.credits:,} paid{bonus}"
            " credits.",
            Amount(offer.amount, purchase.currency),
        )


class RefundSpend(WalletAction):
    label = "Refund credits"
    even_if_consumed = forms.BooleanField(label="Even if the item is used up", required=False)

    @classmethod
    def offered(cls, target: Spend) -> bool:
        return target.status != Spend.Status.REFUNDED

    def run(self) -> Effect:
        spend = self.target
        spends.refund(self.tx, self.wallet, spend, self.reason, even_if_consumed=self.cleaned_data["even_if_consumed"])
        returned = Amount(spend.price, CREDITS)
        return Effect(f"Returns {display(*returned)}, and tells the game to take back {spend.item}.", returned)


class ResendDelivery(WalletAction):
    label = "Resend delivery"

    @classmethod
    def offered(cls, target: Spend) -> bool:
        return target.status == Spend.Status.PENDING

    def run(self) -> Effect:
        self.require_offered(f"The spend is {self.target.status}.")
        spends.announce(self.tx, self.wallet.player, self.target, "spend.undelivered")
        return Effect(f"Tells the inventory service again to deliver {self.target.item}, under the same spend's ID.")


class WriteOffDebt(Action):
    label = "Write off the debt"
    roles = FINANCE
    always_needs_approval = True

    @classmethod
    def offered(cls, target: Wallet) -> bool:
        return balances(target.subledger, CREDITS)[Code.OWED] < 0

    def run(self) -> Effect:
        debt = services.write_off_debt(self.tx, self.target, self.reason)
        return Effect(f"Writes off the {display(debt, CREDITS)} that {self.target} owes.", Amount(debt, CREDITS))
