from typing import Annotated

import msgspec

from core.api.paging import Limit, url_with
from core.api.routing import ApiRequest, Routes
from core.events import outbox
from core.events.outbox import EventView
from core.fields import Body
from core.models import Event

route = Routes("events")


class FeedQuery(Body):
    after: Annotated[str, msgspec.Meta(pattern=r"^[0-9]{0,18}$")] = ""
    limit: Limit = 100


class EventPage(msgspec.Struct):
    results: list[EventView]
    next: str | None
    cursor: Annotated[str, msgspec.Meta(description="Pass as `after` to resume, also when `next` is null.")]


@route("GET", "events")
def list_events(call: ApiRequest, query: FeedQuery) -> EventPage:
    """Every event, oldest first, with no gap."""
    if outbox.unnumbered().exists():
        outbox.relay()  # So that a client finds the events of the request that it has just made.
    after = int(query.after.strip() or 0)
    events = Event.objects.filter(number__gt=after).order_by("number")
    if call.client.merchant:
        events = events.filter(merchant=call.client.merchant)
    rows = [EventView.of(event) for event in events.values_list(*EventView.COLUMNS, named=True)[: query.limit + 1]]
    results = rows[: query.limit]
    cursor = results[-1].cursor if results else str(after)
    more = len(rows) > query.limit or outbox.unnumbered().exists()
    return EventPage(results, url_with(call, "after", cursor) if more else None, cursor)
