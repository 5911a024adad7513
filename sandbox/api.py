from datetime import datetime, timedelta
from typing import Annotated

import msgspec

from core import clock
from core.api.routing import ApiRequest, Routes
from core.fields import Body
from core.refusals import Invalid
from sandbox.advance import advance_to

route = Routes(None, platform_only=True)
LONGEST_ADVANCE = timedelta(days=366 * 10)


class Advance(Body):
    advance_to: Annotated[datetime, msgspec.Meta(tz=True)]


class ClockView(msgspec.Struct):
    now: datetime


@route("GET", "sandbox/clock")
def get_clock(call: ApiRequest) -> ClockView:
    return ClockView(clock.now())


@route("POST", "sandbox/clock")
def advance_clock(call: ApiRequest, body: Advance) -> ClockView:
    """Runs all that is due by then. The clock never goes back, so a past time only finishes what is in flight."""
    if body.advance_to > clock.now() + LONGEST_ADVANCE:
        raise Invalid("advance_to", "Expected a time within ten years")
    advance_to(body.advance_to)
    return ClockView(clock.now())
