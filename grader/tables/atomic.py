"""Files that are either whole or not there."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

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
    """Be the only process that writes `path`. The system drops the lock of a process that dies."""
    from filelock import FileLock, Timeout

    with _writing(path):
        target = path.resolve()
        if target.exists():
            if not target.is_file():
                raise GraderError(f"Cannot write {path}: it is not a file. Give the name of a file.")
            # Finds out now, and not after the work, that the file is read-only or open in Excel.
            target.open("rb+").close()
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


def protect(output: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse an output that is one of the inputs, under any of its names."""
    for path in filter(None, inputs):
        if output.resolve() == path.resolve() or (
            output.exists() and path.exists() and output.samefile(path)
        ):
            raise GraderError(f"{output} would overwrite {path}, which this run needs. Choose another name.")
