"""The training objective: cross-entropy, an ordinal loss, and the class-dependent contrastive loss."""

import torch
from torch import Tensor
from torch.nn import functional

from grader.networks.asrrn import ABSENT

CONTRASTIVE_WEIGHT = 0.1
CONTRASTIVE_TEMPERATURE = 0.1


def contrastive_loss(similarity: Tensor, membership: Tensor, credits: Tensor, labels: Tensor) -> Tensor:
    """Softmax cross-entropy over one similarity per level, as in the authors' code.

    There is one way to be right, so the top level counts by the mean over its references. There are
    several ways to fall short, so each other level counts by its nearest. An answer whose own level has no
    reference adds nothing. Shapes: similarity [B, R], membership [B, R, K], credits [B, K], labels [B].
    """
    counts = membership.sum(1)
    mean = (similarity[..., None] * membership).sum(1) / counts.clamp(min=1)
    nearest = (similarity[..., None] - 2 * (1 - membership)).amax(1)
    logits = torch.where(credits == 1, mean, nearest) / CONTRASTIVE_TEMPERATURE
    losses = functional.cross_entropy(logits.masked_fill(counts == 0, ABSENT), labels, reduction="none")
    return (losses * (counts.gather(1, labels[:, None])[:, 0] > 0)).mean()


def _on_own_scale(logits: Tensor, credits: Tensor) -> Tensor:
    """Without the levels that pad a short scale, whose credits are 0."""
    padding = (credits == 0) & (torch.arange(credits.shape[1], device=credits.device) > 0)
    return logits.masked_fill(padding, ABSENT)


def cross_entropy(logits: Tensor, credits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(_on_own_scale(logits, credits), labels)


def ordinal_loss(logits: Tensor, credits: Tensor, labels: Tensor) -> Tensor:
    """The ranked probability score (Epstein 1969), with each step of the scale weighted by its credit.

    To cross-entropy, a near miss and a far one are the same. The expected error would tell them apart too,
    but it is not a proper scoring rule, and so distorts the confidences.
    """
    errors = _on_own_scale(logits, credits).softmax(1) - functional.one_hot(labels, logits.shape[1])
    return (errors.cumsum(1)[:, :-1].square() * credits.diff(dim=1).clamp(min=0)).sum(1).mean()


def objective(
    logits: Tensor,
    similarity: Tensor,
    membership: Tensor,
    credits: Tensor,
    labels: Tensor,
    *,
    warmed_up: bool,
    weight: float = CONTRASTIVE_WEIGHT,
) -> Tensor:
    """(1 - lambda) CE + lambda CL, with CL left out until `warmed_up`."""
    loss = cross_entropy(logits, credits, labels)
    if not warmed_up:
        return loss
    contrast = contrastive_loss(similarity, membership, credits, labels)
    return (1 - weight) * loss + weight * contrast
