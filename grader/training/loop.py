"""The optimisation loop: AdamW, a linear schedule, averaged weights and early stopping."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from grader.networks.model import Model
from grader.training.options import StageProgress

BatchT = TypeVar("BatchT")

_WARM_UP = 0.06
_PATIENCE = 2


@dataclass(frozen=True)
class Schedule:
    epochs: int
    encoder_rate: float = 1e-4
    graph_rate: float = 1e-3


class Task(Protocol[BatchT]):
    """What to learn from."""

    def parameters(self) -> list[nn.Parameter]:
        """Any weights that are learnt beside the model's."""

    def epoch(self) -> Sequence[BatchT]:
        """One pass over the data. Every pass has the same number of batches."""

    def loss(self, batch: BatchT, *, warmed_up: bool) -> Tensor: ...


def fit(
    model: Model,
    task: Task[BatchT],
    schedule: Schedule,
    progress: StageProgress,
    validate: Callable[[], float] | None = None,
) -> None:
    """Train, and leave the model with the weights of the epoch that `validate` finds best, else the last."""
    fresh = [*model.graph.parameters(), *model.encoder.importance.parameters(), *task.parameters()]
    pretrained = [p for p in model.parameters() if p.requires_grad and not any(p is f for f in fresh)]
    weights = [*pretrained, *fresh]
    groups = [
        {"params": pretrained, "lr": schedule.encoder_rate},
        {"params": fresh, "lr": schedule.graph_rate},
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.01, fused=True)
    batches = task.epoch()
    total = schedule.epochs * len(batches)
    warm_up = max(1, round(_WARM_UP * total))
    rates = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda s: min((s + 1) / warm_up, 1 - s / total))

    trained = nn.ParameterList(weights)
    average, best = AveragedModel(trained, avg_fn=_running_average), _copy(weights)
    losses: list[float] = []
    step = 0
    for epoch in range(schedule.epochs):
        model.train()
        for batch in batches:
            task.loss(batch, warmed_up=step >= warm_up).backward()
            nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
            optimiser.step()
            optimiser.zero_grad()
            rates.step()
            step += 1
            average.update_parameters(trained)
            progress("Training", step / total)

        latest = _copy(weights)
        _assign(weights, list(average.parameters()))
        model.eval()
        losses.append(validate() if validate else -epoch)
        if validate:
            progress(f"Epoch {epoch + 1}: validation loss {losses[-1]:.4f}", 1)
        if losses[-1] == min(losses):
            best = _copy(weights)
        if epoch - losses.index(min(losses)) >= _PATIENCE:
            break
        _assign(weights, latest)
        batches = task.epoch()
    _assign(weights, best)


def _running_average(average: Tensor, weight: Tensor, count: Tensor | int) -> Tensor:
    """Polynomial-decay averaging, which spans about the last third of the steps so far."""
    return average.lerp_(weight, 4 / (int(count) + 4))


def _copy(weights: Sequence[Tensor]) -> list[Tensor]:
    return [weight.detach().clone() for weight in weights]


@torch.no_grad()
def _assign(weights: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    for weight, value in zip(weights, values, strict=True):
        weight.copy_(value)
