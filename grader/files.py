"""Reading files, and writing them so that they are either whole or not there."""

import errno
import hashlib
import math
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from grader.errors import GraderError


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space" if full else "Close it in other programs, check the folder's permissions"
        cause = os.strerror(error.errno) if error.errno else "the system refused"
        raise GraderError(f"Cannot write {path}: {cause}. {remedy}, or choose another place.") from None


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Be the only process that writes the file `path`."""
    with _writing(path):
        target = path.resolve()
        if target.exists():
            if not target.is_file():
                raise GraderError(f"Cannot write {path}: it is not a file. Give the name of a file.")
            # Finds out now, and not after the work, that the file is read-only or open in Excel.
            target.open("rb+").close()
    with locked(path):
        yield


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock of a file or folder. The system drops the lock of a process that dies."""
    from filelock import FileLock, Timeout

    with _writing(path):
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        marker = target.with_name(f".{target.name}.lock")
        lock = FileLock(marker, blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise GraderError(f"Another run is writing {path}. Wait for it to end, then run again.") from None
    try:
        yield
    finally:
        # Safe while it is held: filelock starts over if the file that it locked has been unlinked.
        with suppress(OSError):
            marker.unlink()
        lock.release()


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yield a draft's path, and rename the draft to `path` if the block succeeds. The caller holds a lock.

    The draft's folder has a fixed name, so each run clears away what a killed one left.
    """
    target = path.resolve()
    scratch = target.with_name(f".{target.name}.partial")
    try:
        with _writing(path):
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir(0o700)
            draft = scratch / path.name
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """`drafting`, under the path's own lock."""
    with exclusive(path), drafting(path) as draft:
        yield draft


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def refuse_overwrite(output: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse an output that is one of the inputs, under any of its names."""
    for path in filter(None, inputs):
        if output.resolve() == path.resolve() or (
            output.exists() and path.exists() and output.samefile(path)
        ):
            raise GraderError(f"{output} would overwrite {path}, which this run needs. Choose another name.")


ENCODINGS = ["utf_8", "utf_16", "cp1252"]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the system's refusal to read a file into a message."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or "it is damaged"
        raise GraderError(f"Cannot read {path}: {cause}. Check the name, or copy the file again.") from None
    except UnicodeError:
        raise GraderError(
            f"{path} is not text in one encoding (UTF-8, UTF-16 or Windows-1252). Save it again as UTF-8."
        ) from None


def open_text(path: Path) -> TextIO:
    """Open a text file in its own encoding, with its line ends untouched."""
    from charset_normalizer import from_bytes

    # Answers are full of symbols, so how tidy a reading looks says nothing. The first that fits wins.
    fits = from_bytes(_sample(path), cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    names = (name for fit in fits for name in fit.could_be_from_charset)
    encoding = min(names, key=ENCODINGS.index, default="utf_8")
    return path.open(encoding=encoding.replace("utf_8", "utf_8_sig"), newline="")


def _sample(path: Path) -> bytes:
    """The first block that is more than ASCII, so that a file of any size need not be held in memory."""
    sample = b""
    with path.open("rb") as file:
        while sample.isascii() and (block := file.read(1 << 16)):
            sample = block
        while not sample[-1:].isascii() and len(sample) < 1 << 22 and (rest := file.read(2)):
            sample += rest
    return sample


def file_state(path: Path | None) -> tuple[int, int] | None:
    """Changes whenever a file is saved."""
    return ((stat := path.stat()).st_mtime_ns, stat.st_size) if path and path.exists() else None


def file_hash(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
