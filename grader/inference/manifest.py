"""The manifest of a bundle or checkpoint: its format version, its files' hashes and the model's settings."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

import msgspec
import numpy as np
from msgspec import Struct, field

from grader.errors import GraderError
from grader.files import reading
from grader.inference.calibration import Calibration
from grader.text import digest

MANIFEST = "manifest.json"
CHECKPOINT_FOLDER = "checkpoint"
HEADS_ONLY = "a head for each question, cross-fitted"
"""The `Origin.method` of a training that left the network's weights as they were."""

Content = bytes | memoryview
Files = Mapping[str, Content]
"""The contents of a folder's files, by name."""


class EncoderConfig(Struct, frozen=True):
    vocab_size: int = field(name="vocabulary")
    hidden_size: int = field(name="width")
    num_heads: int = field(name="heads")
    intermediate_size: int = field(name="inner")
    num_layers: int = field(name="layers")
    max_length: int = field(name="window")
    layer_norm_eps: float = field(name="epsilon")
    relative_attention: bool = field(name="relative", default=False)
    activation: Literal["gelu", "silu"] = "gelu"
    pruned_heads: int = 0
    """How many attention heads were cut from each layer. `num_heads` are those that are left."""

    @property
    def attention_size(self) -> int:
        return self.hidden_size * self.num_heads // (self.num_heads + self.pruned_heads)

    @property
    def vector_size(self) -> int:
        """A text's vector is its sentence embedding, its bag of embeddings and a length feature."""
        return 2 * self.hidden_size + 1


class GraphConfig(Struct, frozen=True):
    state_size: int = field(name="state", default=64)
    steps: int = 2
    containment: bool = False
    """Whether the graph sees how far an answer contains a reference. That of 0.1.0 does not."""
    centroid_gain: float = 0.0
    """How much the nearest-centroid vote grows with each further reference that every level has."""


class ReaderConfig(Struct, frozen=True):
    state_size: int = field(name="state", default=128)
    num_layers: int = field(name="layers", default=5)


class CrossEncoderConfig(Struct, frozen=True):
    """The second network of the accurate preset, and the public NLI model that it started from."""

    source: str
    revision: str
    transformer: EncoderConfig
    position_buckets: int
    max_distance: int
    """Tokens that are further apart than this share the last bucket."""
    reference_tokens: int = 48
    """The length of the second text of a pair, at most."""
    weight: float = 1.0
    """What its logits are multiplied by before they are added to AsRRN's."""
    learnt_without_references: tuple[str, ...] = ()
    """The content keys of the questions that it was trained on although they have no top reference."""


class NetworkConfig(Struct, frozen=True, omit_defaults=True):
    """The encoder, and the settings of whichever architecture is on top of it."""

    encoder: EncoderConfig
    graph: GraphConfig | None = None
    reader: ReaderConfig | None = None
    cross_encoder: CrossEncoderConfig | None = None


class Origin(Struct, frozen=True, omit_defaults=True):
    """The base encoder, and facts about the latest training."""

    encoder: str
    revision: str
    credit: str = ""
    limits: str = ""
    method: str = ""
    answers: int = 0
    questions: int = 0
    seed: int | None = None


class QuestionGroup(Struct, frozen=True):
    """Questions that were trained together, and so share a temperature and pool their evidence."""

    fingerprints: list[str]
    calibration: Calibration
    tuned_network: bool
    """Whether the network itself, and not only a head, was fitted to their answers."""


class Verification(Struct, frozen=True):
    """How an exported graph's probabilities differed from the checkpoint's."""

    answers: int
    mean_difference: float
    largest_difference: float
    scores_changed: int


class Repeats(Struct, frozen=True):
    """The shares of a class's answers that repeat a graded text or reference, by whether graders agreed."""

    agreed: float
    disputed: float


class Calibrations(Struct, frozen=True):
    known_questions: Calibration
    new_questions: Calibration


class Manifest(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a bundle's manifest and a checkpoint's share. `seal` fills in the first three and `identity`."""

    KIND: ClassVar[str]
    REMEDY: ClassVar[str]

    format: str = ""
    format_version: int = 0
    files: dict[str, str] = {}
    origin: Origin
    network: NetworkConfig
    fragmentation_limit: float
    word_order_limit: float
    earlier_groups: list[QuestionGroup] = []
    """The questions that the model kept from trainings before the latest."""
    identity: str = ""


class BundleManifest(Manifest, frozen=True, kw_only=True):
    KIND = "bundle"
    REMEDY = (
        "Copy the whole folder again, or delete it and make it anew with `grader export` or `grader train`."
    )

    precision: dict[str, str]
    verification: dict[str, Verification]
    calibration: Calibrations
    share_to_read: dict[str, float] = {}
    """The forecast share of a new class's answers that a person will have to read, by agreement."""


class CheckpointManifest(Manifest, frozen=True, kw_only=True):
    KIND = "checkpoint"
    REMEDY = "Copy the whole folder again, or delete it and make it anew with `grader train`."

    new_questions: Calibration
    weights_as_exported: bool = False
    """Whether the weights file is a copy of a bundle's, and not a torch state dict."""
    repeats: Repeats | None = None


NEWEST_VERSION = 2
_OTHER_KIND = {
    "bundle": "Make a bundle of it with `grader export`.",
    "checkpoint": f"`grader train` leaves one in its output's '{CHECKPOINT_FOLDER}' folder.",
}

M = TypeVar("M", bound=Manifest)


def seal(manifest: M, files: Files, version: int = NEWEST_VERSION) -> M:
    """The manifest with its format, the files' hashes, and an identity that is a hash of all the rest."""
    hashes = {name: hashlib.sha256(files[name]).hexdigest() for name in sorted(files)}
    manifest = msgspec.structs.replace(
        manifest, format=f"grader-{manifest.KIND}", format_version=version, files=hashes
    )
    return msgspec.structs.replace(manifest, identity=_identity(msgspec.to_builtins(manifest)))


def _identity(entries: Mapping[str, Any]) -> str:
    return digest({key: value for key, value in entries.items() if key != "identity"})


def write_sealed(folder: Path, manifest: Manifest, files: Files) -> None:
    folder.mkdir(exist_ok=True)
    lines = [
        f" {json.dumps(key)}: {json.dumps(value)}" for key, value in msgspec.to_builtins(manifest).items()
    ]
    for name, content in {MANIFEST: ("{\n" + ",\n".join(lines) + "\n}\n").encode(), **files}.items():
        (folder / name).write_bytes(content)


def read_sealed(folder: Path, kind: type[M]) -> tuple[M, Files]:
    """The manifest and every file that it lists.

    The caller gets the very bytes whose hashes were checked, and never goes back to the folder. So a model
    that is replaced while it is in use cannot be read half old and half new.
    """
    manifest = _read_manifest(folder, kind)
    try:
        return manifest, {name: _read_file(folder, name, manifest) for name in manifest.files}
    except GraderError:
        if _read_manifest(folder, kind) == manifest:
            raise
    return read_sealed(folder, kind)  # It was replaced just now, and is not damaged.


def _damaged(folder: Path, kind: type[Manifest], cause: str) -> GraderError:
    return GraderError(f"{folder}: this {kind.KIND} is damaged: {cause}. {kind.REMEDY}")


def _read_manifest(folder: Path, kind: type[M]) -> M:
    if not (folder / MANIFEST).is_file():
        cause = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
        raise GraderError(
            f"{folder} is not a model {kind.KIND}: {cause}. Name a folder that `grader train` made."
        )
    try:
        entries = json.loads((folder / MANIFEST).read_bytes())
        name, version = entries["format"], int(entries["format_version"])
        if name != f"grader-{kind.KIND}":
            raise GraderError(f"{folder} is a {name}, not a {kind.KIND}. {_OTHER_KIND[kind.KIND]}")
        if version > NEWEST_VERSION:
            raise GraderError(
                f"{folder}: this {kind.KIND} has format version {version}, and this grader reads up to "
                f"{NEWEST_VERSION}. Upgrade to a newer grader."
            )
        if entries.get("identity") != _identity(entries):
            raise _damaged(folder, kind, f"{MANIFEST} was changed")
        return msgspec.convert(entries, kind)
    except (OSError, ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
        raise _damaged(folder, kind, f"{MANIFEST} cannot be read") from error


def _read_file(folder: Path, name: str, manifest: Manifest) -> memoryview:
    if not (folder / name).is_file():
        raise _damaged(folder, type(manifest), f"{name} is missing")
    with reading(folder / name):
        # NumPy allocates huge pages, which makes this three times as fast as `read_bytes`.
        content = np.fromfile(folder / name, np.uint8).data.toreadonly()
    if hashlib.sha256(content).hexdigest() != manifest.files[name]:
        advice = " (to grade with edited questions, pass a copy to --questions)" * name.endswith(".yaml")
        raise _damaged(folder, type(manifest), f"{name} was changed{advice}")
    return content
