"""The sandbox's time: the wall clock plus an offset, in a file that every process of the sandbox reads."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path


class MovableClock:
    def __init__(self, data_dir: Path) -> None:
        self.path = data_dir / "clock-offset"

    def now(self) -> datetime:
        offset_microseconds = int(self.path.read_bytes()) if self.path.exists() else 0
        return datetime.now(UTC) + timedelta(microseconds=offset_microseconds)

    def move_to(self, moment: datetime) -> None:
        """Never moves backwards."""
        if moment <= self.now():
            return
        draft = self.path.with_suffix(".new")
        with draft.open("w") as file:
            file.write(str((moment - datetime.now(UTC)) // timedelta(microseconds=1) + 1))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)
