"""Files that take long to make, such as exports.

A thread writes each one to a temporary file, and the response follows that file as it grows. So the database is
held for as long as the writing takes, however slowly the client reads, and the rest waits on disk and not in memory.
"""

import os
import time
from collections.abc import Generator, Iterable, Iterator
from contextvars import copy_context
from tempfile import TemporaryFile
from threading import Condition, Semaphore, Thread, get_ident
from typing import TypeVar

from django.conf import settings
from django.db import connection
from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

T = TypeVar("T")

LONGEST_WAIT_SECONDS = 10
WORK_BETWEEN_PAUSES_SECONDS = 0.001
REST_PER_WORK = 4  # So beside other requests, a writer takes a fifth of the process's time at most.
ROWS_READ_TOGETHER = 500  # There is no pause while they are decoded.
BLOCK_BYTES = 64 * 1024

request_threads: set[int] = set()  # Those that are answering a request, other than for a download.
_writers = Semaphore(settings.EXPORTS_AT_ONCE)


class TooManyDownloads(Exception):
    retry_seconds = 5

    def __init__(self) -> None:
        super().__init__("Other exports are being made. Try again in a few seconds.")


def download(filename: str, text: Iterable[str], content_type: str = "text/plain") -> StreamingHttpResponse:
    """`text` is read in another thread, so give it a generator. An error before its first piece is raised here."""
    connection.close()  # Or the requests that wait for their turn would use up the pool.
    request_threads.discard(get_ident())
    spool = Spool()
    if not _writers.acquire(timeout=LONGEST_WAIT_SECONDS):
        spool.file.close()
        raise TooManyDownloads
    try:
        Thread(target=copy_context().run, args=[spool.write, text], name="download", daemon=True).start()
    except RuntimeError:
        _writers.release()
        raise
    blocks = spool.read()
    next(blocks)
    return StreamingHttpResponse(
        blocks,
        content_type=f"{content_type}; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(True, filename)},
    )


def with_pauses(rows: Iterable[T]) -> Iterator[T]:
    """Gives way, between rows, to the requests that are being answered.

    Python runs one thread at a time. Beside a busy one, a request would wait out the whole switch interval
    after each of its queries.
    """
    pause_at, worked_until = 0.0, time.thread_time()
    for row in rows:
        yield row
        if time.monotonic() > pause_at:
            worked_seconds = time.thread_time() - worked_until
            # The shortest sleep is enough to let in a request that has just arrived.
            time.sleep(worked_seconds * REST_PER_WORK if request_threads else 1e-6)
            pause_at, worked_until = time.monotonic() + WORK_BETWEEN_PAUSES_SECONDS, time.thread_time()


class Spool:
    """A temporary file with one writer and one reader. The writer never waits for the reader."""

    def __init__(self) -> None:
        self.file = TemporaryFile(prefix="quittance-download-")  # noqa: SIM115
        self._changed = Condition()
        self._size = 0
        self._is_finished = False
        self._error: Exception | None = None

    def write(self, text: Iterable[str]) -> None:
        try:
            for piece in text:
                with self._changed:
                    if self.file.closed:  # The client has hung up.
                        break
                    self._size += self.file.write(piece.encode())
                    self._changed.notify()
        except Exception as error:
            self._error = error
        finally:
            self._finish(text)

    def _finish(self, text: Iterable[str]) -> None:
        try:
            if isinstance(text, Generator):
                text.close()  # Ends its transaction, which only this thread can do.
            connection.close()
        finally:
            _writers.release()
            with self._changed:
                self._is_finished = True
                self._changed.notify()

    def read(self) -> Iterator[bytes]:
        """Begins with an empty block, once there is something to send."""
        try:
            self._block_at(0)
            yield b""
            position = 0
            while block := self._block_at(position):
                position += len(block)
                yield block
        finally:
            with self._changed:
                self.file.close()

    def _block_at(self, position: int) -> bytes:
        with self._changed:
            self._changed.wait_for(lambda: self._size > position or self._is_finished)
            if self._error:
                raise self._error
            self.file.flush()
        return os.pread(self.file.fileno(), BLOCK_BYTES, position)
