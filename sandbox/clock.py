"""The sandbox's time: the wall clock plus an offset, in a file that every process of the sandbox maps."""

import mmap
from datetime import UTC, datetime, timedelta
from pathlib import Path

MICROSECOND = timedelta(microseconds=1)


class MovableClock:
    def __init__(self, data_dir: Path) -> None:
        data_dir.mkdir(parents=True, exist_ok=True)
        with (data_dir / "clock-offset").open("a+b") as file:
            file.truncate(8)
            self._file = mmap.mmap(file.fileno(), 8)
        self._offset = memoryview(self._file).cast("q")  # One word, so it is never read half written.

    def now(self) -> datetime:
        return datetime.now(UTC) + self._offset[0] * MICROSECOND

    def set(self, moment: datetime) -> None:
        self._offset[0] = (moment - datetime.now(UTC)) // MICROSECOND + 1
        self._file.flush()

    def move_to(self, moment: datetime) -> None:
        """Never moves backwards."""
        if moment > self.now():
            self.set(moment)
