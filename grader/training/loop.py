"""The optimisation loop: AdamW, a linear schedule, averaged weights, early stopping and resuming."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor, nn

from grader.arrays import Floats, Ints
from grader.inference.calibration import fitted_loss
from grader.networks.model import Model
from grader.training.loop_state import LoopState, assign, fingerprint
from grader.training.run import Epoch, Run

BatchT = TypeVar("BatchT")

_WARM_UP = 0.06
_PATIENCE = 2


@dataclass(frozen=True)
class Schedule:
    epochs: int
    encoder_rate: float = 1e-4
    graph_rate: float = 1e-3


class Validation(NamedTuple):
    loss: float
    accuracy: float | None = None

    @classmethod
    def of(cls, logits: Floats, labels: Ints) -> "Validation":
        return cls(fitted_loss(logits, labels), float((logits.argmax(1) == labels).mean()))


class Task(Protocol[BatchT]):
    """What to learn from.

    A resumed run calls `epoch` again for the finished epochs, and `loss` only for the rest. So `loss` may
    draw from torch's generator alone, and must carry nothing over from one epoch to the next.
    """

    def parameters(self) -> list[nn.Parameter]:
        """The weights that are not pretrained, and so learn at the graph's rate."""

    def epoch(self) -> Sequence[BatchT]:
        """One pass over the data. Every pass has the same number of batches."""

    def loss(self, batch: BatchT, *, warmed_up: bool) -> Tensor: ...


def fit(
    model: nn.Module,
    task: Task[BatchT],
    schedule: Schedule,
    run: Run,
    validate: Callable[[], Validation] | None = None,
    *,
    stage: str = "Training",
) -> None:
    """Train, and leave the model with the weights of the epoch that `validate` finds best, else the last.

    Each `stage` of a run has a name of its own, and goes on from its last finished epoch.
    """
    state = LoopState(_optimiser(model, task, schedule))
    snapshot = run.snapshots and run.snapshots.path(f"{stage} {astuple(schedule)} {fingerprint(model)}")
    if snapshot and snapshot.exists():
        readable = state.load(snapshot)
        resuming = f"resuming after epoch {len(state.history)}"
        run.progress(f"{stage}: {resuming if readable else 'its snapshot is damaged, so it starts anew'}", 0)
    for epoch in state.history:
        task.epoch()
        run.record(epoch, schedule.epochs)

    while len(state.history) < schedule.epochs and state.epochs_since_best < _PATIENCE:
        model.train()
        loss = _train_epoch(state, task, schedule, lambda share: run.progress(stage, share))
        model.eval()
        with state.averaged():
            epoch = Epoch(stage, len(state.history) + 1, loss, *(validate() if validate else ()))
        state.finish(epoch)
        if run.snapshots and snapshot:
            with run.snapshots.saving(snapshot) as draft:
                state.save(draft)
        run.record(epoch, schedule.epochs)
    model.eval()
    assign(state.weights, state.best)


def _optimiser(model: nn.Module, task: Task[BatchT], schedule: Schedule) -> torch.optim.Optimizer:
    fresh = task.parameters()
    if isinstance(model, Model):
        fresh = [*model.graph.parameters(), *model.encoder.importance.parameters(), *fresh]
    pretrained = [p for p in model.parameters() if p.requires_grad and not any(p is f for f in fresh)]
    groups = [
        {"params": pretrained, "peak_lr": schedule.encoder_rate},
        {"params": fresh, "peak_lr": schedule.graph_rate},
    ]
    return torch.optim.AdamW(groups, weight_decay=0.01, fused=True)


def _train_epoch(
    state: LoopState, task: Task[BatchT], schedule: Schedule, progress: Callable[[float], None]
) -> float:
    """Returns the mean loss."""
    batches, losses = task.epoch(), []
    total = schedule.epochs * len(batches)
    warm_up = max(1, round(_WARM_UP * total))
    for step, batch in enumerate(batches, len(state.history) * len(batches)):
        for group in state.optimiser.param_groups:
            group["lr"] = group["peak_lr"] * min((step + 1) / warm_up, 1 - step / total)
        loss = task.loss(batch, warmed_up=step >= warm_up)
        loss.backward()
        losses.append(loss.detach())
        nn.utils.clip_grad_norm_(state.weights, 1.0, foreach=True)
        state.optimiser.step()
        state.optimiser.zero_grad()
        state.update_average(step)
        progress((step + 1) / total)
    return float(torch.stack(losses).mean())
