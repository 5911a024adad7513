"""What merchants may sell and charge: risk rules, packs and item prices."""

from django import forms
from django.contrib import admin

from console.kit.actions import Action, Effect
from console.kit.common_actions import saving
from console.kit.display import by_currency
from console.kit.records import CreditsAdmin, RecordAdmin
from console.roles import BOOKKEEPERS, MANAGERS, Role
from core import fields
from core.card_numbers import refuse_card_numbers
from core.exports import Amount
from core.money import EXPONENTS
from core.refusals import Invalid
from payments.models import RiskRule
from wallets.models import ItemPrice, Pack

RULE = ["kind", "subject", "limit", "merchant"]
PACK = ["credits", "bonus_credits", "prices", "on_sale"]


class RemoveRule(Action):
    label = "Remove rule"
    roles = MANAGERS

    def run(self) -> Effect:
        rule = self.target
        RiskRule.objects.filter(pk=rule.pk).delete()
        return Effect(f"Removes the rule “{rule}” for {rule.merchant_id or 'all merchants'}.")


class RuleForm(forms.ModelForm):
    def clean_subject(self) -> str:
        refuse_card_numbers(self.cleaned_data["subject"])
        return self.cleaned_data["subject"]


@admin.register(RiskRule)
class RiskRuleAdmin(RecordAdmin):
    title, section, icon = "Risk rules", "Settings", "shield"
    roles = (*BOOKKEEPERS, Role.OPERATOR)
    columns = ["kind", "subject", "limit", "merchant"]
    order = "-id"
    list_actions = [saving("Add rule", RiskRule, RULE, MANAGERS, form=RuleForm)]
    record_actions = [saving("Edit rule", RiskRule, RULE, MANAGERS, form=RuleForm), RemoveRule]

    def show_limit(self, row: RiskRule) -> object:
        is_money = row.kind == RiskRule.Kind.AMOUNT_CAP and row.subject in EXPONENTS
        return Amount(row.limit or 0, row.subject) if is_money else row.limit


class NewPack(forms.ModelForm):
    def clean_id(self) -> str:
        try:
            return fields.convert(self.cleaned_data["id"], fields.Name, "id")
        except Invalid as invalid:
            raise forms.ValidationError(str(invalid).removeprefix("id: ")) from None


@admin.register(Pack)
class PackAdmin(CreditsAdmin):
    title, section, icon = "Packs", "Settings", "redeem"
    columns = ["id", "credits", "bonus_credits", "prices", "merchant", "on_sale"]
    money_fields = ["credits", "bonus_credits"]
    order = "id"
    list_actions = [saving("Add pack", Pack, ["id", "merchant", *PACK], MANAGERS, form=NewPack)]
    record_actions = [saving("Edit pack", Pack, PACK, MANAGERS)]

    def show_prices(self, row: Pack) -> list[Amount]:
        return by_currency(row.prices)


@admin.register(ItemPrice)
class ItemPriceAdmin(CreditsAdmin):
    title, section, icon = "Item prices", "Records", "sell"
    columns = ["item", "price"]
    money_fields = ["price"]
    order = "item"
