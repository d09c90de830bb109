"""`grader train`."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import grader
from grader.cli import options
from grader.cli.console import count, progress_bar, say
from grader.cli.export import Output, Precision, PrecisionChoice, show_verification
from grader.cli.reading import with_read_options
from grader.responses.columns import DEFAULTS, ReadOptions
from grader.text import some

if TYPE_CHECKING:
    from grader.training.job import Training


class MethodChoice(StrEnum):
    AUTO = "auto"
    HEADS = "heads"
    BRIEF = "brief"
    FULL = "full"


class PresetChoice(StrEnum):
    DEFAULT = "default"
    ACCURATE = "accurate"


class ArchitectureChoice(StrEnum):
    ASRRN = "asrrn"
    SENTENCE_LSTM = "sentence-lstm"


Seed = Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="Seeds all that is random.")]
_TUNING = "Fine-tuning"


@with_read_options
def train(
    graded: Annotated[
        list[Path],
        Argument(help="Files with a human_score, or a grades.sqlite. A later file's grade stands."),
    ],
    questions: Annotated[
        list[Path],
        Option("--questions", metavar="FILE", help="The questions. Repeat it for several quizzes."),
    ],
    output: Output,
    validation: Annotated[
        Path | None, Option(metavar="FILE", help="Graded answers to stop early and calibrate on.")
    ] = None,
    seed: Seed = 0,
    device: options.Device = options.DeviceChoice.AUTO,
    precision: Precision = PrecisionChoice.INT8,
    preset: Annotated[
        PresetChoice, Option(help="accurate trains and grades more slowly.", rich_help_panel=_TUNING)
    ] = PresetChoice.DEFAULT,
    method: Annotated[
        MethodChoice, Option(help="auto chooses by the number of grades.", rich_help_panel=_TUNING)
    ] = MethodChoice.AUTO,
    encoder: Annotated[
        str | None,
        Option(metavar="NAME", help="A hub name or folder. Else the starter's.", rich_help_panel=_TUNING),
    ] = None,
    cross_encoder: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The NLI model that --preset accurate starts its cross-encoder from.",
            rich_help_panel=_TUNING,
        ),
    ] = None,
    epochs: Annotated[
        int | None, Option(metavar="N", min=1, help="The most passes over the data.", rich_help_panel=_TUNING)
    ] = None,
    steps: Annotated[
        int | None,
        Option(metavar="T", min=1, max=8, help="Steps of message passing. Else 2.", rich_help_panel=_TUNING),
    ] = None,
    architecture: Annotated[
        ArchitectureChoice, Option(help="The kind of model.", rich_help_panel=_TUNING)
    ] = ArchitectureChoice.ASRRN,
    folds: Annotated[
        int | None,
        Option(metavar="K", min=2, max=20, help="Cross-validate the sentence-LSTM.", rich_help_panel=_TUNING),
    ] = None,
    columns: ReadOptions = DEFAULTS,
) -> None:
    """Train on graded answers, calibrate, and export a model that is ready for --model."""
    started = time.monotonic()
    with stages() as progress:
        result = grader.train(
            graded,
            questions,
            output,
            validation=validation,
            seed=seed,
            preset=preset.value,
            architecture=architecture.value,
            folds=folds,
            encoder=encoder,
            cross_encoder=cross_encoder,
            method=method.value,
            epochs=epochs,
            steps=steps,
            precision=precision.value,
            device=device.value,
            columns=columns,
            progress=progress,
        )
    _show(result)
    say(f"Wrote {output} in {time.monotonic() - started:.0f} s. To grade with it, add --model {output}")


@contextmanager
def stages() -> Iterator[Callable[[str, float], None]]:
    """A bar for a stage that reports its share, and a line for any other."""
    with ExitStack() as stack:
        bars: dict[str, Callable[[int, int], None]] = {}

        def progress(stage: str, share: float) -> None:
            if 0 < share < 1 or stage in bars:
                if stage not in bars:
                    bars[stage] = stack.enter_context(progress_bar(f"{stage}, per cent"))
                bars[stage](round(100 * share), 100)
            else:
                stack.close()
                bars.clear()
                say(stage)

        yield progress


def _show_questions(result: "Training") -> None:
    from grader.inference.bundle import with_own_id

    bundle = result.bundle
    if result.kept_questions:
        how = "as they were" if bundle.manifest.earlier_groups else "by learning them again from their grades"
        say(f"Kept the model's other questions {how}: {some(result.kept_questions)}.")
    if result.relearning_undone:
        say(
            "The method that you asked for would have left them clearly fewer auto rows, so only heads were "
            "added. To use it anyway, name their graded files and --questions too, or give -o a new folder."
        )
    if result.one_sided_questions:
        say(
            "Nearly all the grades are one score, which cannot show that the model tells answers apart, "
            f"so new answers go to review: {some(result.one_sided_questions)}. Grade some that deserve "
            "another score."
        )
    if result.edited_questions:
        say(f"Replaced by an edited question that has the same answers: {some(result.edited_questions)}.")
    if shared := sorted({own.id for q in bundle.questions.values() if (own := with_own_id(q)).id != q.id}):
        say(f"Several questions share an id, so name the quiz's --questions to score: {some(shared)}.")
    if result.untrained_questions:
        fate = "Graded from references alone" if bundle.grades_new_questions else "Not graded"
        say(f"{fate}, for want of grades: {some(result.untrained_questions)}.")


def _show(result: "Training") -> None:
    from grader.training.job import can_tune

    origin = result.bundle.manifest.origin
    if result.method != "heads":
        show_verification(result.bundle)
    say(f"Learnt from {count(origin.answers, 'grade')} on {count(origin.questions, 'question')}.")
    if result.method == "full":
        encoder = result.bundle.manifest.network.encoder
        say(f"Its encoder has {count(encoder.num_layers, 'layer')} of {encoder.intermediate_size:,} units.")
    if result.better_method:
        steps = [] if can_tune() else ['run pip install ".[train]" in a clone of grader']
        relearning = f" with --method {result.better_method}, which learns the other questions again too"
        steps.append("train again" + relearning * bool(result.kept_questions))
        say(
            "Only a head for each question was fitted. With this many grades, tuning the network too usually "
            f"agrees with you more often. For that, {' and '.join(steps)}."
        )
    for cause, rows in result.left_out.items():
        say(f"Left out {count(rows, 'row')} {cause}.")
    _show_questions(result)
    held_out = count(result.held_out, "distinct answer")
    say(f"On {held_out} held out, it gave your score to {result.accuracy:.1%}.")
    if found := result.comparison:
        say(
            f"Against {found.earlier} it is {found.verdict}: {found.accuracy:.1%} against "
            f"{found.earlier_accuracy:.1%}, on {count(found.answers, 'answer')} new to both."
        )
    else:
        say("It was not compared with the earlier model, which could grade no answer that it had not seen.")
    for agreement, share in result.bundle.manifest.share_to_read.items():
        say(f"At --agreement {agreement}, expect to read {share:.0%} of the answers yourself.")
