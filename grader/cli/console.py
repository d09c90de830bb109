"""Messages and progress on standard error: a bar on a terminal, and plain lines anywhere else."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LOG_EVERY_SECONDS = 30


def say(message: str = "") -> None:
    """Show a message as it is. Names come from files, so control characters in them are not obeyed."""
    safe = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "?", message)
    sys.stderr.write(safe + "\n")
    sys.stderr.flush()


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function to call with the steps done and the steps in all."""
    if not sys.stderr.isatty():
        logged = time.monotonic()

        def log(done: int, total: int) -> None:
            nonlocal logged
            if time.monotonic() - logged >= LOG_EVERY_SECONDS:
                logged = time.monotonic()
                say(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {label}: {done:,} of about {total:,}")

        yield log
        return

    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
