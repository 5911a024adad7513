from core.refusals import Reason


class PlanRefusal(Reason):
    PLAN_EXISTS = 409, "The booking already has a live plan."
    PLAN_ENDED = 409, "The plan is cancelled or was declined."
