from datetime import timedelta

from core.jobs import job
from ledger import services


@job(every=timedelta(seconds=10))
def roll_up() -> int:
    count = 0
    while True:
        count += (rolled := services.roll_up())
        if rolled < services.ROLLED_TOGETHER:
            return count
