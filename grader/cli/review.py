"""`grader review`."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import grader
from grader.cli import options
from grader.cli.console import count, progress_bar, say
from grader.cli.reading import with_read_options
from grader.cli.score import show_summary
from grader.responses.columns import DEFAULTS, ReadOptions


@with_read_options
def review(
    responses: Annotated[Path, Argument(help="A table of answers or a platform's export.")],
    model: options.Model = None,
    questions: options.Questions = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="OUT", help="Else <name>.scored.<ext>.")
    ] = None,
    agreement: options.AgreementOrSettled = None,
    grades: options.Grades = None,
    device: options.Device = options.DeviceChoice.AUTO,
    name: Annotated[str | None, Option(metavar="WHO", help="Who is grading. Else your login name.")] = None,
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="Else any free one.", show_default=False)
    ] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the page's address.")] = False,
    columns: ReadOptions = DEFAULTS,
) -> None:
    """Grade a class in the browser while the model learns, until the rest is safe to leave unread."""
    import webbrowser
    from threading import Thread

    from grader.review.page import Page
    from grader.review.server import serving

    sitting = grader.Review(
        responses,
        output,
        questions=questions,
        model=model,
        agreement=agreement,
        grades=grades,
        device=device.value,
        columns=columns,
        name=name,
    )
    for note in sitting.notes:
        say(note)
    page = Page(sitting)
    with sitting, serving(page, port) as address:
        say(f"Questions: {sitting.job.questions_name}")
        say(f"Grade at {address}")
        say("Each grade is saved as you give it. Ctrl-C stops, and writes the scored file.")
        if not no_browser:
            # Some browsers do not return until they are closed.
            Thread(target=webbrowser.open, args=[address], daemon=True).start()
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with progress_bar("Reading") as progress:
                page.prepare(progress)
        except KeyboardInterrupt:
            say("Stopped before the model had read the answers, so the scored file was not written.")
            say("Any grades that you gave are saved. The same command goes on from here.")
            raise
        with suppress(KeyboardInterrupt):
            while not page.closing.wait(0.5):  # On Windows, a wait without a timeout ignores Ctrl-C.
                pass
        say()
    assert sitting.summary
    show_summary(sitting.summary)
    if left := sitting.summary.statuses.get("review", 0):
        say(f"{count(left, 'answer')} still to review. The same command goes on from here.")
