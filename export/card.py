"""The model card: what a bundle is, what it learnt from and how far it can be trusted."""

from grader.inference.bundle import Bundle
from grader.inference.calibration import Calibration, share_to_read


def _held_out(calibration: Calibration) -> str:
    right = sum(len(evidence.right) for evidence in calibration.evidence.values())
    total = right + sum(len(evidence.wrong) for evidence in calibration.evidence.values())
    if not total:
        return "no held-out evidence, so every answer goes to review"
    return (
        f"{right / total:.1%} of {total:,} held-out answers to {len(calibration.evidence):,} questions got "
        "the score that a person gave"
    )


def model_card(bundle: Bundle) -> str:
    origin, encoder = bundle.manifest["origin"], bundle.manifest["network"]["encoder"]
    precision = bundle.manifest["precision"]
    kind = "A sentence-LSTM" if bundle.by_sentence else "An AsRRN"
    lines = [
        "# Model card",
        "",
        f"{kind} model for `grader`, which scores short written answers.",
        "",
        f"- Encoder: {origin['encoder']} at revision `{origin['revision']}`, {encoder['layers']} layers. It "
        f"reads {encoder['window'] - 2} tokens; a longer answer goes to review.",
        f"- Training: {origin['method']}, from {origin['answers']:,} graded answers to "
        f"{origin['questions']:,} questions, seed {origin['seed']}.",
        f"- Runs in {precision['cpu']} on CPU and {precision['cuda']} on CUDA.",
        f"- On the questions that it knows: {_held_out(bundle.known) if bundle.heads else 'it has none'}.",
        f"- On new questions: {'it grades none' if bundle.by_sentence else _held_out(bundle.new)}.",
    ]
    if bundle.known.evidence:
        lines += ["", "| `--agreement` | Held-out answers left for a person to read |", "| --- | --- |"]
        lines += [f"| {p:.2f} | {share_to_read(bundle.known, p):.0%} |" for p in (0.8, 0.9, 0.95)]
    lines += ["", "## Limits", "", origin["limits"]] if "limits" in origin else []
    lines += ["", "## Credit and licence", "", origin["credit"]] if "credit" in origin else []
    return "\n".join(lines) + "\n"
