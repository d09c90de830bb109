"""Standard output and error that fail as a GraderError, whoever writes to them: a command, Typer or rich."""

import io
import os
import sys
from typing import Any, TextIO

from grader.errors import GraderError


class _Guarded(io.RawIOBase):
    def __init__(self, raw: Any, name: str) -> None:
        self._raw, self._name, self._failed = raw, name, False

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._raw.isatty()

    def fileno(self) -> int:
        return self._raw.fileno()

    def write(self, data: Any) -> int:
        # Python flushes what is left in the buffer as it exits, and must not report the fault again.
        if self._failed:
            return len(data)
        try:
            return self._raw.write(data)
        except OSError as error:
            self._failed = True
            raise GraderError(
                f"Cannot write to {self._name}: {error.strerror}. Send it to a file on a disk with room, "
                "or to a program that reads all of it."
            ) from None


def _guard(stream: TextIO | None, name: str) -> TextIO:
    raw: Any
    if stream is None:
        # The stream was closed. A read-only file takes its descriptor, so that writes fail, and so that a
        # native library's log cannot land in whichever output would get that descriptor next.
        raw, encoding = io.FileIO(os.open(os.devnull, os.O_RDONLY), "w", closefd=False), "utf-8"
    else:
        raw, encoding = getattr(stream.buffer, "raw", stream.buffer), stream.encoding
    # A console in a legacy encoding, such as cp1252, shows an escape for a character that it lacks.
    return io.TextIOWrapper(
        io.BufferedWriter(_Guarded(raw, name)), encoding, errors="backslashreplace", line_buffering=True
    )


def guard_standard_streams() -> None:
    sys.stdout = _guard(sys.stdout, "standard output")
    sys.stderr = _guard(sys.stderr, "standard error")
