"""The Answer-state Recurrent Relational Network (Li, Lloyd, Beckman and Passonneau 2023).

Shapes: B answers, R references, K score levels, D the encoder's vector, H a node's state. The question's
tensors lead with G, which is B when each answer brings its own question and 1 when all share one.
Axes are counted from the end, so that B may be two axes [blocks, answers] and G then [blocks, 1]. The
export relates many questions in one call that way.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from grader.inference.manifest import GraphConfig

ABSENT = -1e4
"""Added to a logit to leave it out of a softmax. Finite, so that leaving out all of them gives no NaN."""

_LIKENESS, _CONTAINMENT = 15, 2
_SURE_CENTROID = 4
"""More references to a level than this do not strengthen its centroid's vote."""


class Nodes(NamedTuple):
    context: Tensor
    question: Tensor
    references: Tensor
    answer: Tensor
    super_node: Tensor


class Message(nn.Module):
    """Equation 1: m_ij = f(h_i, h_j). Linear in each end, so answers share the question's half."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.receiver = nn.Linear(size, size)
        self.sender = nn.Linear(size, size, bias=False)

    def forward(self, receiver: Tensor, sender: Tensor, edge: Tensor | None = None) -> Tensor:
        both = self.receiver(receiver) + self.sender(sender)
        return torch.relu(both if edge is None else both + edge)


class Update(nn.Module):
    """Equation 2: h_i = g(h_i, x_i, m_i)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.state = nn.Linear(size, size)
        self.input = nn.Linear(size, size, bias=False)
        self.messages = nn.Linear(size, size, bias=False)

    def forward(self, state: Tensor, input: Tensor, messages: Tensor) -> Tensor:
        return torch.relu(self.state(state) + self.input(input) + self.messages(messages))


class AsRRN(nn.Module):
    def __init__(self, hidden_size: int, config: GraphConfig) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        self.config = config
        size = config.state_size
        self.content = nn.Linear(hidden_size, size, bias=False)
        self.content_dropout = nn.Dropout(0.3)
        self.kinds = nn.Parameter(torch.randn(len(Nodes._fields), size) * 0.1)
        self.credit = nn.Linear(3, size, bias=False)
        self.scale = nn.Linear(2, size, bias=False)
        relations = _LIKENESS + config.containment * _CONTAINMENT
        self.relations = nn.Sequential(nn.Linear(relations, size), nn.ReLU(), nn.Linear(size, size))
        self.interaction = nn.Linear(size, size, bias=False)
        self.closeness = nn.Linear(relations, 1, bias=False)
        self.f = Message(size)
        self.g = Update(size)
        self.vote = nn.Linear(size, 1)
        # The weights of the sentence embedding, bag of embeddings and length in the centroid distance.
        self.pull = nn.Parameter(torch.tensor([1.0, 0.5, 1.0]))
        self.theta = nn.Linear(size, 2)
        with torch.no_grad():
            # Before any training, an answer takes the score of the most similar references.
            self.closeness.weight.zero_()[0, :4] = torch.tensor([0.5, 0.1, 0.25, 0.1])

    def forward(
        self,
        answers: Tensor,
        context: Tensor,
        question: Tensor,
        references: Tensor,
        membership: Tensor,
        credits: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Logits [B, K] over the question's scale, and each answer's similarity [B, R] to each reference.

        answers [B, D], context [G, D] (zeros for none), question [G, D] and references [G, R, D] come from
        the encoder. membership [G, R, K] is each reference's level, one-hot, or zeros for padding.
        credits [G, K] is each level's share of the full credit, from 0 to 1.
        """
        answers, context, question = (v.unsqueeze(-2) for v in (answers, context, question))
        real = membership.sum(-1, keepdim=True)
        share = real / real.sum(-2, keepdim=True).clamp(min=1)
        credit = membership @ credits[..., None]

        c, q, r, a = (self._content(node) for node in (context, question, references, answers))
        partial_levels = (credits * (1 - credits) > 0).float().sum(-1)[..., None, None]
        fineness = torch.cat([partial_levels.clamp(max=1), (partial_levels - 1).clamp(0, 3) / 3], dim=-1)
        x = Nodes(
            context=c + self.kinds[0],
            question=q + self.kinds[1] + self.scale(fineness),
            references=r + self.kinds[2] + self.credit(_interpolation_weights(credit)),
            answer=a + self.kinds[3],
            super_node=self.kinds[4][None],
        )
        relations, similarity = self._compare(answers, question, references, real, share)
        edges = (
            self.relations(relations) + self.interaction(a * r) + self.credit(_interpolation_weights(credit))
        )
        closeness = self.closeness(relations) + (1 - real) * ABSENT
        # The paper sums twelve messages. Weights that add up to 1 allow any number of references.
        attention = (torch.softmax(closeness.mT, dim=-1)) * real.mT

        f, h = self.f, x
        for _ in range(self.config.steps):
            from_references = f(h.answer, h.references, edges)
            s = h.super_node
            messages = Nodes(
                context=f(h.context, s),
                question=f(h.question, s) + f(h.question, h.context),
                references=f(h.references, s) + f(h.references, h.question),
                answer=f(h.answer, s) + attention @ from_references,
                super_node=f(s, h.context)
                + f(s, h.question)
                + share.mT @ f(s, h.references)
                + f(s, h.answer),
            )
            h = Nodes(*(self.g(*node) for node in zip(h, x, messages, strict=True)))

        # Equation 3. A parabola over the credit gives logits for a scale with any number of levels.
        slope, bend = self.theta(h.answer.squeeze(-2)).split(1, dim=-1)
        centred = 2 * credits - 1
        support = closeness + self.vote(from_references)
        votes = self._votes(support, answers, references, membership)
        return slope * centred + bend * centred * centred + votes, similarity

    def _votes(self, support: Tensor, answers: Tensor, references: Tensor, membership: Tensor) -> Tensor:
        """Each level's logit [B, K] from its own references, minus the mean over levels that have any.

        It is the sum of two terms: the log-mean-exp of the references' `support` [B, R, 1], and a
        nearest-centroid term, which helps a level whose references differ widely.
        """
        counts = membership.sum(-2)
        present = counts.clamp(max=1)
        by_reference = (
            torch.logsumexp(support + (1 - membership) * ABSENT, dim=-2) - counts.clamp(min=1).log()
        )
        centroids = membership.mT @ references / counts.clamp(min=1)[..., None]
        half = torch.ones(self.hidden_size, device=self.pull.device) * 4 / self.hidden_size
        weighted = centroids * torch.cat([self.pull[0] * half, self.pull[1] * half, self.pull[2:] * 10])
        by_centroid = _dots(answers, weighted)[..., 0] - (centroids * weighted).sum(-1) / 2
        if gain := self.config.centroid_gain:
            # What the thinnest level that has any references lacks of a sure centroid.
            lacking = ((_SURE_CENTROID - counts).relu() * present).amax(-1, keepdim=True)
            by_centroid = by_centroid * (1 + gain * (_SURE_CENTROID - 1 - lacking))
        votes = (by_reference + by_centroid) * present
        return votes - present * votes.sum(-1, keepdim=True) / present.sum(-1, keepdim=True).clamp(min=1)

    def _content(self, vectors: Tensor) -> Tensor:
        return self.content(self.content_dropout(vectors[..., : self.hidden_size]))

    def _compare(
        self, answers: Tensor, question: Tensor, references: Tensor, real: Tensor, share: Tensor
    ) -> tuple[Tensor, Tensor]:
        """How each answer relates to each reference [B, R, F], and their plain similarity [B, R].

        They are cosines and lengths, which say nothing of the topic and so carry over to new questions.
        """
        plain, centred, rest = [], [], []
        for half in (slice(0, self.hidden_size), slice(self.hidden_size, 2 * self.hidden_size)):
            a, q, r = (v[..., half] for v in (answers, question, references))
            ar, aq, rq = _cosines(a, r), _cosines(a, q), _cosines(q, r)
            best = (ar - 2 * (1 - real)).amax(-2, keepdim=True)
            beyond_question = (ar - aq * rq) / ((1.01 - aq * aq) * (1.01 - rq * rq)).sqrt()
            plain.append(ar)
            centred.append(_centred_cosine(ar, aq, q, r, share))
            rest += [aq, rq, (ar - best) * real, beyond_question]
        length, reference_length = answers[..., -1:], references[..., -1:]
        features = [
            *plain,
            *centred,
            *rest,
            length,
            reference_length,
            (length - reference_length) / (length + reference_length + 0.01),
        ]
        if self.config.containment:  # The cosines are the bag's, which the loop took last.
            features += _containment(ar, aq, rq, _bag_norm(length) / _bag_norm(reference_length))
        return 4 * torch.cat(torch.broadcast_tensors(*features), dim=-1), (plain[0] + plain[1])[..., 0] / 2


def _centred_cosine(ar: Tensor, aq: Tensor, q: Tensor, r: Tensor, share: Tensor) -> Tensor:
    """The cosine of answer and reference after removing what all answers to a question have in common.

    It is expanded in the answer's cosines `ar` and `aq`, which spares a pass over each answer's vector.
    """
    centre = 0.25 * q + 0.5 * (share.mT @ r)
    ac = 0.25 * aq + 0.5 * (share * ar).sum(-2, keepdim=True)
    cc, rc = _cosines(centre, centre), _cosines(centre, r)
    return (ar - ac - (rc - cc)) / ((1 + cc - 2 * ac) * (1 + cc - 2 * rc)).clamp(min=1e-4).sqrt()


def _bag_norm(length: Tensor) -> Tensor:
    """About the norm that a text's bag had before it was normalised: the root of its tokens' total weight."""
    return ((length + 1e-3) / (1.001 - length)).sqrt()


def _containment(ar: Tensor, aq: Tensor, rq: Tensor, norm_ratio: Tensor) -> list[Tensor]:
    """How much of a reference's bag an answer holds: of all of it, and of what the question does not give.

    A cosine falls with every word that an answer adds to a reference, but its projection on it does not.
    """
    return [(part * norm_ratio).clamp(-0.5, 1.5) for part in (ar, (ar - aq * rq) / (1.05 - rq * rq))]


def _cosines(one: Tensor, many: Tensor) -> Tensor:
    """`_dots` on the scale of the encoder's half vectors, whose squared norm is their width."""
    return _dots(one, many) / one.shape[-1]


def _dots(one: Tensor, many: Tensor) -> Tensor:
    """[B, 1, W] with [G, R, W] to [B, R, 1]."""
    if many.dim() == 4:  # One matrix product for a block takes half the time of one for each answer.
        return (one.squeeze(-2) @ many.squeeze(-3).mT)[..., None]
    return (one @ many.mT).mT


def _interpolation_weights(credit: Tensor) -> Tensor:
    """A credit [..., 1] as weights [..., 3] on no, half and full credit."""
    return torch.cat([torch.relu(1 - 2 * credit), 1 - (2 * credit - 1).abs(), torch.relu(2 * credit - 1)], -1)
