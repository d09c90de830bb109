"""The one exception that callers need to catch."""

from collections.abc import Iterator
from contextlib import contextmanager


class GraderError(Exception):
    """A problem that the user can fix. The message names the file, the place, the cause and the remedy.

    It never quotes a student's answer.
    """


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a missing optional dependency into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise GraderError(
            f"This needs the package '{error.name}', which is not installed. "
            f'In a clone of grader, run: pip install ".[{extra}]"'
        ) from error
