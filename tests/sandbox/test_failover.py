import re
import subprocess
import sys
from pathlib import Path

import pytest

MANAGE = Path(__file__).parents[2] / "manage.py"


@pytest.mark.parametrize(("options", "loses"), [([], False), (["--asynchronous"], True)])
def test_a_failover_loses_acknowledged_spends_only_if_the_standby_is_asynchronous(options, loses):
    command = [sys.executable, MANAGE, "failover", "--spends=50", *options]
    drill = subprocess.run(command, capture_output=True, text=True, timeout=240)

    counts = re.search(r"([\d,]+) lost, 0 debited twice", drill.stdout)
    assert counts, drill.stdout + drill.stderr
    assert (counts[1] != "0", drill.returncode) == (loses, loses), drill.stdout
