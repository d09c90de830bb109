"""The two trade-offs between speed and accuracy that full fine-tuning offers."""

from dataclasses import dataclass
from typing import NamedTuple

from grader.errors import GraderError


class Size(NamedTuple):
    """What is kept of the starter's encoder: layers, and in each, feed-forward units and attention heads."""

    layers: tuple[int, ...]
    units: int
    heads: int


@dataclass(frozen=True)
class Preset:
    sizes: tuple[Size, ...]
    """Those to try, smallest first. With none, the encoder stays whole."""
    encoder_rate: float
    batch: int = 32

    def epochs(self, answers: int) -> int:
        """Enough passes to see about 24,000 answers."""
        return min(max(round(24_000 / answers), 3), 10)


PRESETS = {
    "default": Preset(sizes=(Size((0, 5), 384, 6), Size((0, 3, 5), 768, 12)), encoder_rate=4e-4),
    "accurate": Preset(sizes=(), encoder_rate=1.2e-4),
}


def find_preset(name: str, *, own_encoder: bool) -> Preset:
    """An encoder that the user names is never cut."""
    if name not in PRESETS:
        raise GraderError(f"There is no preset '{name}'. Choose one of: {', '.join(PRESETS)}.")
    return PRESETS["accurate" if own_encoder else name]
