"""The model card: what a bundle is, what it learnt from and how far it can be trusted."""

from contextlib import suppress
from pathlib import Path

from grader.errors import GraderError
from grader.export.forecast import AGREEMENTS
from grader.inference.bundle import Bundle, open_bundle
from grader.inference.calibration import Calibration, share_to_read
from grader.inference.manifest import Files
from grader.inference.model_folder import CARD, GENERATED_CARD
from grader.scoring.new_questions import leaves_new_questions


def card_files(bundle: Bundle, replaces: Path | None) -> Files:
    """The new card, with whatever the owner added before or after the generated text of the old one.

    A card whose generated text was edited stays as it is, and the new one goes beside it.
    """
    new = model_card(bundle).encode()
    if replaces is None or not (replaces / CARD).is_file():
        return {CARD: new}
    old = (replaces / CARD).read_bytes()
    with suppress(GraderError):  # The card of a damaged bundle may have been edited too.
        generated = model_card(open_bundle(replaces)).encode().rstrip()
        if generated in old:
            return {CARD: old.replace(generated, new.rstrip())}
    return {CARD: old, GENERATED_CARD: new}


def _on_new_questions(bundle: Bundle) -> str:
    if leaves_new_questions(bundle):
        return "it leaves them to the starter"
    return _held_out(bundle.new) if bundle.grades_new_questions else "it grades none"


def _held_out(calibration: Calibration) -> str:
    right = sum(len(evidence.right) for evidence in calibration.evidence.values())
    total = right + sum(len(evidence.wrong) for evidence in calibration.evidence.values())
    if not total:
        return "no held-out evidence, so every answer goes to review"
    return (
        f"{right / total:.1%} of {total:,} held-out answers to {len(calibration.evidence):,} questions got "
        "the score that a person gave"
    )


def _reading_table(bundle: Bundle) -> list[str]:
    if shares := bundle.manifest.share_to_read:
        title = "Answers of a new class left for a person to read"
    elif bundle.known.evidence:  # A checkpoint of format 1 says nothing of repeats.
        title = "Held-out answers left for a person to read"
        shares = {f"{agreement:.2f}": share_to_read(bundle.known, agreement) for agreement in AGREEMENTS}
    else:
        return []
    rows = (f"| {agreement} | {share:.0%} |" for agreement, share in shares.items())
    return ["", f"| `--agreement` | {title} |", "| --- | --- |", *rows]


def _cross_encoder(bundle: Bundle) -> list[str]:
    if not (cross := bundle.manifest.network.cross_encoder):
        return []
    return [
        f"- Cross-encoder: {cross.source} at revision `{cross.revision}`, fine-tuned on the same answers. It "
        f"has {cross.weight / (1 + cross.weight):.0%} of the say in a score. It is a DeBERTa-v3 model "
        "(He, Gao and Chen 2021) that its publisher trained for natural language inference, and their "
        "licence applies to its weights."
    ]


def model_card(bundle: Bundle) -> str:
    manifest = bundle.manifest
    known = manifest.calibration.known_questions
    origin, encoder, precision = manifest.origin, manifest.network.encoder, manifest.precision
    lines = [
        "# Model card",
        "",
        f"{bundle.architecture.title} model for `grader`, which scores short written answers.",
        "",
        f"- Encoder: {origin.encoder} at revision `{origin.revision}`, {encoder.num_layers} layers. It "
        f"reads {encoder.max_length - 2} tokens; a longer answer goes to review.",
        *_cross_encoder(bundle),
        f"- Training: {origin.method}, from {origin.answers:,} graded answers to "
        f"{origin.questions:,} questions, seed {origin.seed}.",
        f"- Runs in {precision['cpu']} on CPU and {precision['cuda']} on CUDA.",
        f"- On the questions that it knows: {_held_out(known) if bundle.heads else 'it has none'}.",
        *(
            f"- It keeps {len(group.fingerprints):,} more from an earlier training, which "
            f"{'tuned the network' if group.tuned_network else 'fitted heads'}: "
            f"{_held_out(group.calibration)}."
            for group in manifest.earlier_groups
        ),
        f"- On new questions: {_on_new_questions(bundle)}.",
        *_reading_table(bundle),
    ]
    lines += ["", "## Limits", "", origin.limits] if origin.limits else []
    lines += ["", "## Credit and licence", "", origin.credit] if origin.credit else []
    return "\n".join(lines) + "\n"
