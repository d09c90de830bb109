"""The options of `train`, and the method that they lead to."""

from collections.abc import Callable
from dataclasses import dataclass

from grader.errors import GraderError
from grader.export.sealing import check_precision
from grader.inference.architectures import ASRRN, SENTENCE_LSTM
from grader.inference.devices import check_device
from grader.inference.manifest import HEADS_ONLY
from grader.inference.network import Architecture
from grader.responses.labelled import LabelledAnswers
from grader.training.presets import find_preset

StageProgress = Callable[[str, float], None]
"""Called with the name of a stage, and the share of it that is finished."""

METHODS = {
    "heads": HEADS_ONLY,
    "brief": "briefly fine-tuned, cross-fitted",
    "full": "fine-tuned",
    "regression": "regression over a fixed encoder",
}
"""What the model card calls each. `regression` is implied by the architecture, and cannot be asked for."""

FULL_FROM = 1000
"""With fewer grades than this, too few can be spared for validation."""

BRIEF_FROM = 25
"""With fewer grades for each question than this, tuning the network gains nothing."""

_CHOICES = ("heads", "brief", "full")
_ARCHITECTURES = {architecture.name: architecture for architecture in (ASRRN, SENTENCE_LSTM)}


def find_architecture(name: str) -> Architecture:
    if name not in _ARCHITECTURES:
        raise GraderError(f"There is no architecture '{name}'. Choose one of: {', '.join(_ARCHITECTURES)}.")
    return _ARCHITECTURES[name]


@dataclass(frozen=True, kw_only=True)
class Options:
    seed: int = 0
    preset: str = "default"
    architecture: Architecture = ASRRN
    folds: int | None = None
    encoder: str | None = None
    cross_encoder: str | None = None
    method: str = "auto"
    epochs: int | None = None
    steps: int | None = None
    precision: str = "int8"
    device: str = "auto"

    def __post_init__(self) -> None:
        check_precision(self.precision)
        check_device(self.device)
        find_preset(self.preset, own_encoder=False)
        if self.cross_encoder and not self.has_cross_encoder:
            raise GraderError(
                "--cross-encoder applies to --preset accurate, and not to --method heads or the "
                "sentence-LSTM. Add the preset, or leave it out."
            )
        if self.method not in ("auto", *_CHOICES):
            raise GraderError(
                f"There is no method '{self.method}'. Choose auto or one of: {', '.join(_CHOICES)}."
            )
        regression = self.required_method == "regression"
        if regression and (self.method != "auto" or self.steps):
            raise GraderError("--method and --steps do not apply to the sentence-LSTM. Leave them out.")
        if self.folds is not None and not (regression and self.folds >= 2):
            raise GraderError("--folds takes 2 or more, and applies to --architecture sentence-lstm alone.")
        if self.method not in ("auto", self.required_method):
            raise GraderError(
                "--encoder, --epochs and --steps apply to full fine-tuning. Leave out --method."
            )

    @property
    def has_cross_encoder(self) -> bool:
        return self.preset == "accurate" and self.architecture is ASRRN and self.method != "heads"

    def method_for(self, training: LabelledAnswers) -> str:
        """The method that was asked for, else the best. A cross-encoder is tuned, however few the grades."""
        best = best_method(training)
        return self.required_method or ("brief" if best == "heads" and self.has_cross_encoder else best)

    @property
    def required_method(self) -> str | None:
        """The method that the user asked for, outright or through another option."""
        if self.architecture is SENTENCE_LSTM:
            return "regression"
        if self.encoder or self.epochs or self.steps:
            return "full"
        return None if self.method == "auto" else self.method


def best_method(training: LabelledAnswers) -> str:
    """The method that gains most from this many grades."""
    if len(training) >= FULL_FROM:
        return "full"
    return "brief" if len(training) >= BRIEF_FROM * len(training.by_question()) else "heads"
