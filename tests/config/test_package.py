import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LOAD_EVERYTHING = """
import os, sys
sys.modules.update(dict.fromkeys(sys.argv[1:]))  # Importing one of these now fails.
os.environ["DJANGO_SETTINGS_MODULE"] = "sandbox.offline_settings"
import config.wsgi, config.urls, config.preflight, ops.beat, console.management.commands.enrol_staff
import sandbox.up, sandbox.demo, sandbox.simulator.server, sandbox.trials.cli, sandbox.trials.fibers
import celery.apps.worker, celery.bin.celery, drf_spectacular_sidecar, granian.cli, kombu.transport.redis, rattler
"""


def installed_with(requirements, extras=()):
    for requirement in map(Requirement, requirements or []):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in ["", *extras]):
            yield canonicalize_name(requirement.name)
            yield from installed_with(requires(requirement.name), requirement.extras)


def pinned_in(name):
    pins = [Requirement(line) for line in (ROOT / name).read_text().splitlines() if not line.startswith("#")]
    return {canonicalize_name(pin.name) for pin in pins if not pin.marker or pin.marker.evaluate()}


def test_one_list_pins_what_the_package_needs_and_the_other_the_test_tools():
    runtime = set(installed_with(PROJECT["dependencies"]))

    assert pinned_in("requirements.txt") == runtime
    assert pinned_in("requirements-dev.txt") >= set(installed_with(PROJECT["optional-dependencies"]["dev"])) - runtime


def test_the_package_needs_nothing_that_only_the_test_tools_bring():
    runtime = set(installed_with(PROJECT["dependencies"]))
    others = [
        module
        for module, names in packages_distributions().items()
        if runtime.isdisjoint(map(canonicalize_name, names))
    ]
    assert "pytest" in others

    result = subprocess.run([sys.executable, "-c", LOAD_EVERYTHING, *others], cwd=ROOT, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
