"""Times Quittance beside its peers, on a running sandbox that was started with --no-demo."""

import argparse
import json
import sys
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

import django
from django.core.exceptions import ImproperlyConfigured
from rich.console import Console
from rich.table import Table

from benchmarks.measure import Result, Run, say
from sandbox.cli import use_sandbox

PARTS = ["spends", "cards", "charges", "features", "growth", "imports"]  # Growth starts from what it finds, so small.


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="dev benchmark", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--pgledger", metavar="URL", help="a database on the same server, with pgledger loaded")
    parser.add_argument("--hordak", metavar="URL", help="an empty database on the same server, for django-hordak")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=3, help="of one round; default: %(default)s")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size; default: %(default)s")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    return parser.parse_args()


def show(results: list[Result]) -> None:
    table = Table("Work", "Quittance", "Beside", "Ratio", "Target")
    for result in results:
        table.add_row(*result.cells())
    Console(width=150).print(table)


def main() -> None:
    options = read_options()
    try:
        use_sandbox(Path(__file__).parents[1] / ".sandbox")
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    django.setup()
    run = Run(options.rounds, options.seconds, options.scale, options.pgledger, options.hordak)
    seed = import_module("benchmarks.seed")
    seed.prepare(run)
    results = []
    for part in options.only:
        for result in import_module(f"benchmarks.{part}").measure(run):
            say(" | ".join(filter(None, result.cells())))
            results.append(result)
    results.append(seed.audit())
    if options.json:
        print(json.dumps([asdict(result) | {"ratio": result.ratio} for result in results], indent=2))
    else:
        show(results)


main()
