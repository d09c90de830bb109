"""All that the optimisation loop carries from one epoch to the next, and its snapshot on disk."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
import safetensors.torch
import torch
from torch import Tensor, nn

from grader.training.run import Epoch


class LoopState:
    def __init__(self, optimiser: torch.optim.Optimizer) -> None:
        self.optimiser = optimiser
        self.weights: list[Tensor] = [p for group in optimiser.param_groups for p in group["params"]]
        self.average, self.best = _copy(self.weights), _copy(self.weights)
        self.history: list[Epoch] = []

    @property
    def epochs_since_best(self) -> int:
        """Without validation, the latest epoch is the best."""
        losses = [epoch.validation_loss for epoch in self.history if epoch.validation_loss is not None]
        return len(losses) - 1 - losses.index(min(losses)) if losses else 0

    @torch.no_grad()
    def update_average(self, step: int) -> None:
        """Polynomial-decay averaging, which spans about the last third of the steps so far."""
        for average, weight in zip(self.average, self.weights, strict=True):
            average.lerp_(weight, 4 / (step + 4))

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Give the model the averaged weights for a while."""
        latest = _copy(self.weights)
        assign(self.weights, self.average)
        yield
        assign(self.weights, latest)

    def finish(self, epoch: Epoch) -> None:
        self.history.append(epoch)
        if not self.epochs_since_best:
            assign(self.best, self.average)

    def save(self, path: Path) -> None:
        tensors = self._named_weights() | {"random": torch.get_rng_state()}
        if self.weights[0].is_cuda:
            tensors["cuda_random"] = torch.cuda.get_rng_state()
        for index, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser.{index}.{name}": value for name, value in moments.items()}
        # Not `save_file`, which reports a full disk in an exception of its own.
        path.write_bytes(
            safetensors.torch.save(tensors, {"history": msgspec.json.encode(self.history).decode()})
        )

    def load(self, path: Path) -> bool:
        """False, with nothing changed, if the file is cut short or is no snapshot."""
        try:
            with safetensors.safe_open(path, "pt") as file:
                history = msgspec.json.decode((file.metadata() or {})["history"], type=list[Epoch])
                # Copied, since the file is mapped and the next snapshot takes its place.
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            own = self._named_weights()
            saved = [tensors[name] for name in own]
        except (safetensors.SafetensorError, KeyError, msgspec.DecodeError):
            return False
        self.history = history
        assign(list(own.values()), saved)
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            if key.startswith("optimiser."):
                _, index, name = key.split(".")
                moments.setdefault(int(index), {})[name] = value
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        torch.set_rng_state(tensors["random"])
        if self.weights[0].is_cuda and "cuda_random" in tensors:
            torch.cuda.set_rng_state(tensors["cuda_random"])
        return True

    def _named_weights(self) -> dict[str, Tensor]:
        kinds = {"latest": self.weights, "average": self.average, "best": self.best}
        return {
            f"{kind}.{index}": weight.detach()
            for kind, weights in kinds.items()
            for index, weight in enumerate(weights)
        }


def fingerprint(model: nn.Module) -> str:
    """A hash of what a snapshot does not restore: the weights' shapes, and the values of the frozen ones."""
    found = hashlib.sha256()
    for weight in model.parameters():
        found.update(str(tuple(weight.shape)).encode())
        if not weight.requires_grad:
            found.update(weight.cpu().flatten().view(torch.uint8).numpy().data)
    return found.hexdigest()


@torch.no_grad()
def assign(weights: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    for weight, value in zip(weights, values, strict=True):
        weight.copy_(value)


def _copy(weights: Sequence[Tensor]) -> list[Tensor]:
    return [weight.detach().clone(memory_format=torch.contiguous_format) for weight in weights]
