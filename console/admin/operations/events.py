"""Events, the endpoints that they go to, and the log of their deliveries."""

from datetime import datetime
from urllib.parse import urlsplit

from django.contrib import admin
from django.http import HttpRequest

from console.kit.actions import Action, Effect
from console.kit.common_actions import saving
from console.kit.display import Badge, Link, Reference, Story, Table, counted, link
from console.kit.records import RecordAdmin, admin_of
from console.roles import OPERATORS, Role
from core.events import deliveries
from core.models import Delivery, Endpoint, Event
from core.refusals import Refusal, Refused

ENDPOINT = ["url", "type_prefixes", "merchant", "active"]


class Replay(Action):
    label = "Replay"
    roles = (Role.OPERATOR, Role.SUPPORT)

    def lock(self) -> None:
        pass  # Delivery is at least once, so there is nothing to guard.

    def run(self) -> Effect:
        whose = "event" if isinstance(self.target, Event) else "pk"
        chosen = Delivery.within(self.target.subledger).filter(**{whose: self.target.pk})
        wanted = [row.pk for row in chosen if row.endpoint.wants(row.event)]
        if not (count := deliveries.replay(chosen.filter(pk__in=wanted))):
            raise Refused(Refusal.NOT_FOUND, "No endpoint takes this event. Clients read it from the feed.")
        return Effect(f"Sends the event again, under the same ID, to {counted(count, 'endpoint')}.")


class RetryAll(Action):
    label = "Retry all undelivered"
    roles = OPERATORS

    def run(self) -> Effect:
        deliveries.retry_waiting(self.target)
        return Effect("Sends now every event that is waiting for its next try at this endpoint.")


class RotateSecret(Action):
    label = "New signing secret"
    roles = OPERATORS

    def run(self) -> Effect:
        deliveries.rotate_secret(self.target)
        sentence = "Signs with a new secret from now on, and for 24 hours with the old one too."
        return Effect(sentence, secret=self.target.secret)


class AddEndpoint(saving("Add endpoint", Endpoint, ENDPOINT, OPERATORS)):  # type: ignore[misc]
    def run(self) -> Effect:
        return super().run()._replace(secret=self.target.secret)


class EditEndpoint(saving("Edit endpoint", Endpoint, ENDPOINT, OPERATORS)):  # type: ignore[misc]
    def run(self) -> Effect:
        effect = super().run()
        deliveries.retry_waiting(self.target)  # A new URL is tried at once, and what is no longer wanted is dropped.
        return effect


class RemoveEndpoint(Action):
    label = "Remove endpoint"
    roles = OPERATORS

    def run(self) -> Effect:
        Endpoint.objects.filter(pk=self.target.pk).update(removed=True)
        host = urlsplit(self.target.url).hostname
        return Effect(f"Removes the endpoint at {host} for good. What waits for it is dropped, and stays in the feed.")


@admin.register(Event)
class EventAdmin(RecordAdmin):
    title, section, icon = "Events", "Operations", "bolt"
    columns = ["type", "id", "belongs_to", "merchant", "created_at"]
    facts = ["number", "data"]
    order = "-id"
    record_actions = [Replay]

    def show_id(self, row: Event) -> Reference:
        return Reference(f"evt_{row.pk}")

    def story(self, request: HttpRequest, row: Event) -> Story:
        listed = admin_of(Delivery)
        sent = listed.with_related(Delivery.within(row.subledger).filter(event=row).order_by("id"))
        return Story(tables=[listed.table(sent, "Deliveries", ["endpoint", "status", "tries", "last_answer"])])


@admin.register(Delivery)
class DeliveryAdmin(RecordAdmin):
    title, section, icon = "Event deliveries", "Operations", "outbox"
    columns = ["type", "status", "endpoint", "tries", "last_answer", "run_at", "delivered_at"]
    facts = ["event"]
    headings = {"run_at": "Next try"}
    related = ["event", "endpoint"]
    order = "-id"
    record_actions = [Replay]

    def show_type(self, row: Delivery) -> str:
        return row.event.type

    def show_endpoint(self, row: Delivery) -> Link | str | None:
        host = urlsplit(row.endpoint.url).hostname  # The rest of the URL may hold a password or a token.
        return f"{host} (removed)" if row.endpoint.removed else link(Endpoint, row.endpoint_id, host)

    def show_status(self, row: Delivery) -> Badge:
        if not row.run_at or not row.endpoint.wants(row.event):
            return Badge("delivered" if row.delivered_at else "dropped")
        return Badge("failed" if row.attempts and not row.delivered_at else "queued")

    def show_tries(self, row: Delivery) -> int:
        return len(row.attempts)

    def show_last_answer(self, row: Delivery) -> str:
        return row.attempts[-1]["answer"] if row.attempts else ""

    def story(self, request: HttpRequest, row: Delivery) -> Story:
        tries = [[datetime.fromisoformat(attempt["at"]), attempt["answer"]] for attempt in reversed(row.attempts)]
        return Story(tables=[Table("Delivery log", ["Sent", "Answer"], tries)])


@admin.register(Endpoint)
class EndpointAdmin(RecordAdmin):
    title, section, icon = "Webhook endpoints", "Settings", "webhook"
    roles = (Role.OPERATOR, Role.AUDITOR)
    columns = ENDPOINT
    headings = {"url": "URL"}
    order = "-id"
    list_actions = [AddEndpoint]
    record_actions = [EditEndpoint, RotateSecret, RetryAll, RemoveEndpoint]
