"""Finds a server program that works on this machine, or installs one from conda-forge."""

import asyncio
import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from sandbox.processes import LaunchError


def on_path(program: str) -> list[Path]:
    candidates = (Path(folder, program).absolute() for folder in os.get_exec_path())
    return [candidate for candidate in candidates if os.access(candidate, os.X_OK)]


def major_version(program: Path, **run_options: Any) -> int | None:
    """None where the program is missing or does not run."""
    try:
        output = subprocess.check_output(
            [program, "--version"], text=True, stderr=subprocess.DEVNULL, timeout=30, **run_options
        )
    except (OSError, subprocess.SubprocessError):
        return None
    version = re.search(r"(?:\) |v=)(\d+)", output)
    return int(version[1]) if version else None


def cache_dir() -> Path:
    if os.geteuid() == 0:
        return Path("/var/cache/quittance")  # PostgreSQL runs as another user, who cannot enter root's home.
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "quittance"


def from_conda_forge(package: str, major: int) -> Path:
    """Returns the folder of the package's programs, installing it on first use."""
    prefix = cache_dir() / f"{package}-{major}"
    finished = prefix / ".finished"
    if finished.exists():
        return prefix / "bin"
    callers_umask = os.umask(0o022)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / "install.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not finished.exists():
                print(f"Installing {package} {major} from conda-forge into {prefix}", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(_install(f"{package} {major}.*", prefix))
                finished.touch()
    except Exception as error:  # py-rattler's errors share no narrower base class.
        raise LaunchError(
            f"Could not install {package} {major}: {error}\n"
            "Install it yourself, or name running servers in DATABASE_URL and REDIS_URL."
        ) from error
    finally:
        os.umask(callers_umask)
    return prefix / "bin"


async def _install(spec: str, prefix: Path) -> None:
    import rattler  # Slow to import, and most starts never need it.

    downloads = prefix.parent / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=sys.stderr.isatty())
