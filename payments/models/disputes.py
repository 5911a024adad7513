from django.db import models
from django.db.models import Q
from django_fsm import GET_STATE, FSMField, transition

from core.db.records import Record, Sibling, folded
from payments.models.payments import Payment
from payments.providers.base import DisputeStatus


class Dispute(Record):
    payment = Sibling(Payment, models.PROTECT, related_name="disputes", db_index=False)
    provider_reference = models.TextField(db_index=True)
    status = FSMField(
        choices=[(status.value, status.title()) for status in DisputeStatus], default="inquiry", protected=True
    )
    amount = models.BigIntegerField(default=0)
    movements = models.JSONField(default=list, help_text="Each withdrawal and, as a negative amount, each return.")
    withdrawn = models.BigIntegerField(default=0, help_text="The sum of the movements.")
    fee = models.BigIntegerField(default=0)
    fee_currency = models.TextField(default="")
    reason = models.TextField(default="")
    respond_by = models.DateTimeField(null=True)
    reported_at = models.DateTimeField()

    class Meta:
        indexes = [
            models.Index(name="dispute_payment", fields=["subledger", "payment"]),
            models.Index(name="dispute_time", fields=["created_at"]),
            models.Index(name="dispute_open", fields=["created_at"], condition=Q(status__in=["inquiry", "open"])),
            models.Index(folded("provider_reference"), name="dispute_search"),
        ]

    # Neither a win nor a loss is final at the card networks.
    @transition(status, "*", GET_STATE(lambda _, status: status.value, [status.value for status in DisputeStatus]))
    def move_to(self, status: DisputeStatus) -> None:
        pass
