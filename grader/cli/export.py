"""`grader export`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import grader
from grader.cli.console import count, say
from grader.text import some

if TYPE_CHECKING:
    from grader.inference.bundle import Bundle
    from grader.inference.manifest import Verification


class PrecisionChoice(StrEnum):
    INT8 = "int8"
    FP32 = "fp32"


Output = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write the model to.")]
Precision = Annotated[PrecisionChoice, Option(help="int8 runs as fp16 on CUDA. fp32 is exact and slower.")]


def export(
    checkpoint: Annotated[Path, Argument(help="The 'checkpoint' folder of a trained model.")],
    output: Output,
    standalone: Annotated[
        bool, Option("--standalone", help="Write one model.onnx, questions included, that needs no grader.")
    ] = False,
    precision: Precision = PrecisionChoice.INT8,
) -> None:
    """Export a checkpoint to a verified ONNX bundle, or to one ONNX file."""
    if not standalone:
        show_verification(grader.export_bundle(checkpoint, output, precision=precision.value))
        say(f"Wrote {output}.")
        return
    made = grader.export_standalone(checkpoint, output, precision=precision.value)
    _show_check("graph", made.verification)
    if made.left_out:
        say(f"Left out, since the model was not trained on them: {some(made.left_out)}.")
    say(f"Wrote {output}, with {count(len(made.question_ids), 'question')} inside.")


def show_verification(bundle: "Bundle") -> None:
    for device, found in bundle.manifest.verification.items():
        _show_check(f"{bundle.manifest.precision[device]} graph for {device}", found)


def _show_check(graph: str, found: "Verification") -> None:
    say(
        f"Checked the {graph} against the checkpoint: {found.scores_changed} of {found.answers} scores "
        f"differ, and probabilities by {found.mean_difference:.4f} on average."
    )
