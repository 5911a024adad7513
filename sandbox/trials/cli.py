"""The commands `simulate`, `chaos` and `failover`. Each exits with 1 if the judge finds anything."""

import argparse
import logging
import sys
import time
from collections import Counter

from sandbox.simulator.credentials import provider_settings
from sandbox.simulator.thread import running
from sandbox.trials.stage import stage
from sandbox.up import say

FINDINGS_SHOWN = 5


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("expected a whole number above 0")
    return int(text)


def _parser(command: str, description: str, **defaults: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=command, description=description)
    for name, default in defaults.items():
        flag = f"--{name.replace('_', '-')}"
        parser.add_argument(flag, metavar="N", type=positive, default=default, help="default: %(default)s")
    return parser


def _tally(title: str, counts: Counter[str]) -> None:
    say(f"\n{counts.total():>9,} {title}")
    for name, count in counts.most_common():
        say(f"{count:>9,}   {name}")


def simulate(arguments: list[str]) -> None:
    about = "Runs seeds of so many operations each under injected faults. It starts no seed after the minutes are up."
    parser = _parser("simulate", about, seeds=10, first_seed=1, operations=300, minutes=60)
    parser.add_argument("--cluster", metavar="URL", default="", help="a Citus cluster to make a throw-away database on")
    options = parser.parse_args(arguments)
    deadline = time.monotonic() + options.minutes * 60
    operations: Counter[str] = Counter()
    mishaps: Counter[str] = Counter()
    passed: list[int] = []
    failed: list[int] = []
    with stage(options.cluster) as (folder, _), running(folder.path, folder.secrets.simulator_secret, "") as url:
        from django.conf import settings

        from sandbox.trials import simulation  # Its models need the settings that `stage` has just made.

        settings.SIMULATOR_URL, settings.PROVIDERS = url, provider_settings(folder.secrets.simulator_secret, url)
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            if time.monotonic() > deadline:
                break
            result = simulation.simulate(seed, options.operations)
            operations, mishaps = operations + result.operations, mishaps + result.mishaps
            counts = f"{result.operations.total()} operations, {result.mishaps.total()} mishaps"
            say(f"Seed {seed} ({result.fingerprint}): {counts}, {len(result.findings)} findings")
            for finding in result.findings[:FINDINGS_SHOWN]:
                say(f"  {finding}")
            (failed if result.findings else passed).append(seed)
    _tally("operations", operations)
    _tally("mishaps", mishaps)
    say(f"\n{len(passed)} seeds passed, and {len(failed)} failed.")
    if failed:
        sys.exit(f"Replay one with: simulate --first-seed {failed[0]} --seeds 1 --operations {options.operations}")


def chaos(arguments: list[str]) -> None:
    about = "Runs the drills, and then kills a sandbox's processes under load. It kills none after the minutes are up."
    options = _parser("chaos", about, kills=12, parts=1000, seed=1, minutes=30).parse_args(arguments)
    deadline = time.monotonic() + options.minutes * 60
    with stage() as (folder, supervisor):
        from sandbox.trials import drills
        from sandbox.trials.chaos import Chaos

        logging.disable(logging.WARNING)  # Lost connections and unknown outcomes are the point here.
        say("Starting a web server, two workers, two beats and the provider simulator")
        run = Chaos(folder, supervisor, options.seed)
        drills.charge_due_parts(run, options.parts)
        for drill in (drills.drain_on_sigterm, drills.lose_the_database, drills.lose_the_provider):
            drill(run)
        with run.load():
            drills.freeze_a_worker(run)
            run.kill_at_random(options.kills, deadline)
        say("Draining the jobs, repeating every request, and judging")
        findings = run.verdict()
    _tally("operations", run.clients.operations)
    _tally("kills under load", run.kills)
    say("\n".join(["", *findings[:FINDINGS_SHOWN], f"{len(findings)} findings."]))
    sys.exit(bool(findings))


def failover(arguments: list[str]) -> None:
    about = "Kills a primary under spend load, promotes its standby, and looks for every acknowledged spend there."
    parser = _parser("failover", about, spends=2000)
    parser.add_argument("--asynchronous", action="store_true", help="show what an asynchronous standby loses")
    options = parser.parse_args(arguments)
    with stage() as (folder, supervisor):
        from sandbox.trials.failover import drill

        findings = drill(folder, supervisor, spends=options.spends, synchronous=not options.asynchronous)
    say("\n".join([*findings, f"{len(findings)} findings."]))
    sys.exit(bool(findings))
