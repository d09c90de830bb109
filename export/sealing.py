"""The last step to a bundle: its manifest and card. Needs no torch."""

from dataclasses import dataclass
from pathlib import Path

from grader.arrays import Floats
from grader.errors import GraderError
from grader.export.card import card_files
from grader.export.forecast import forecast
from grader.inference.bundle import Bundle
from grader.inference.manifest import (
    BundleManifest,
    Calibrations,
    Files,
    NetworkConfig,
    Verification,
    seal,
    write_sealed,
)
from grader.networks.training_state import TrainingState

PRECISIONS = {"int8": {"cpu": "int8", "cuda": "fp16"}, "fp32": {"cpu": "fp32", "cuda": "fp32"}}
"""For each precision of the stored weights, the one that each device computes in."""


@dataclass(frozen=True)
class ExportedNetwork:
    """Verified graphs, with their weights and tokenizer."""

    config: NetworkConfig
    files: Files
    precision: dict[str, str]
    verification: dict[str, Verification]

    @classmethod
    def of(cls, bundle: Bundle) -> "ExportedNetwork":
        manifest = bundle.manifest
        return cls(manifest.network, bundle.files, manifest.precision, manifest.verification)


def check_precision(precision: str) -> None:
    if precision not in PRECISIONS:
        raise GraderError(f"There is no precision '{precision}'. Choose one of: {', '.join(PRECISIONS)}.")


def seal_bundle(
    state: TrainingState, network: ExportedNetwork, calibration: Calibrations, logits: Floats
) -> Bundle:
    """A bundle in memory. `logits` are those of the held-out answers."""
    files = {**network.files, **state.shared_files()}
    manifest = BundleManifest(
        **state.shared_entries(),
        network=network.config,
        precision=network.precision,
        verification=network.verification,
        calibration=calibration,
        share_to_read=forecast(state, calibration.known_questions, logits),
    )
    return Bundle(Path(), "", seal(manifest, files), files)


def write_bundle(bundle: Bundle, folder: Path, replaces: Path | None = None) -> None:
    """What the owner wrote in the card of the bundle that this one `replaces` is kept."""
    write_sealed(folder, bundle.manifest, {**bundle.files, **card_files(bundle, replaces)})
