"""The models that the first paper compares, each with the inputs and outputs of grader's own graph."""

import pyarrow as pa
import pyarrow.compute as pc
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from torch import Tensor, nn
from torch.nn import functional

STATE, CLASSES = 128, 3
ANSWER, CONTEXT, QUESTION, REFERENCES = 0, 1, 2, 3
"""Each node's place. The references come last, and then any super-node."""


def layer(inputs: int, outputs: int = STATE) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(0.1))


class Baseline(nn.Module):
    """It sees the meaning of each text, and gives logits and the states of the answer and the references."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(
        self,
        answers: Tensor,
        context: Tensor,
        question: Tensor,
        references: Tensor,
        membership: Tensor,
        levels: Tensor,
    ) -> tuple[Tensor, Tensor]:
        parts = answers[:, None], context[:, None], question[:, None], references
        nodes = torch.cat([part[..., : self.width].expand(len(answers), -1, -1) for part in parts], 1)
        logits, states = self.classify(nodes, membership[..., -1:])
        return logits, functional.cosine_similarity(states[:, :1], states[:, REFERENCES:], dim=-1)

    def classify(self, nodes: Tensor, correct: Tensor) -> tuple[Tensor, Tensor]:
        """From nodes [B, N, W], and which references are correct [B, R, 1]."""
        raise NotImplementedError


class Published(Baseline):
    """AsRRN as its authors have it. `wiring` is 'paper', 'full' or 'random'."""

    def __init__(self, width: int, references: int = 12, steps: int = 2, wiring: str = "paper") -> None:
        super().__init__(width)
        self.steps = steps
        size = REFERENCES + references + 1
        hears = torch.zeros(size, size)
        hears[-1] = hears[:, -1] = 1
        hears[QUESTION, CONTEXT] = hears[REFERENCES:-1, QUESTION] = hears[ANSWER, REFERENCES:-1] = 1
        hears = {"paper": hears, "full": torch.ones(size, size), "random": torch.rand(size, size).round()}[
            wiring
        ]
        self.receivers, self.senders = hears.fill_diagonal_(0).nonzero().T
        self.receiver, self.sender = nn.Linear(width, STATE), nn.Linear(width, STATE, bias=False)
        self.g, self.theta = layer(2 * width + STATE, width), nn.Linear(width, CLASSES)

    def classify(self, nodes: Tensor, correct: Tensor) -> tuple[Tensor, Tensor]:
        h = x = torch.cat([nodes, torch.randn_like(nodes[:, :1])], 1)
        for _ in range(self.steps):
            ends = self.receiver(h).index_select(1, self.receivers) + self.sender(h).index_select(
                1, self.senders
            )
            messages = functional.dropout(ends.relu(), 0.1, self.training)
            summed = messages.new_zeros(*h.shape[:2], STATE).index_add(1, self.receivers, messages)
            h = self.g(torch.cat([h, x, summed], -1))
        return self.theta(h[:, ANSWER]), h[:, :-1]


class Plain(Baseline):
    """A perceptron over the question, the mean correct reference and the answer."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.perceptron = nn.Sequential(layer(3 * width), nn.Linear(STATE, CLASSES))

    def classify(self, nodes: Tensor, correct: Tensor) -> tuple[Tensor, Tensor]:
        reference = (nodes[:, REFERENCES:] * correct).sum(1) / correct.sum(1)
        return self.perceptron(torch.cat([nodes[:, QUESTION], reference, nodes[:, ANSWER]], -1)), nodes


class SFRN(Baseline):
    """Li et al. 2021: a relation for each (question, reference, answer), scaled, shifted and summed."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.relation = nn.Sequential(layer(3 * width), layer(STATE))
        self.scale, self.shift = nn.Linear(3 * width, STATE), nn.Linear(3 * width, STATE)
        self.f = nn.Sequential(layer(STATE), nn.Linear(STATE, CLASSES))

    def classify(self, nodes: Tensor, correct: Tensor) -> tuple[Tensor, Tensor]:
        parts = nodes[:, QUESTION, None], nodes[:, REFERENCES:], nodes[:, ANSWER, None]
        triples = torch.cat(torch.broadcast_tensors(*parts), -1)
        relations = self.scale(triples).sigmoid() * self.relation(triples) + self.shift(triples)
        return self.f((relations * correct).sum(1)), nodes


class GAT(Baseline):
    """Velickovic et al. 2017: two layers of four heads over all the nodes, with skip connections."""

    HEADS = 4

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.values = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(2))
        self.attention = nn.Parameter(0.1 * torch.randn(2, self.HEADS, width // self.HEADS, 2))
        self.theta = nn.Linear(width, CLASSES)

    def classify(self, nodes: Tensor, correct: Tensor) -> tuple[Tensor, Tensor]:
        for project, attention in zip(self.values, self.attention, strict=True):
            values = project(nodes).unflatten(-1, (self.HEADS, -1)).transpose(1, 2)
            receiver, sender = (values @ attention).unbind(-1)
            weights = functional.leaky_relu(receiver[..., None] + sender[..., None, :], 0.2).softmax(-1)
            nodes = functional.elu(nodes + (weights @ values).transpose(1, 2).flatten(2))
        return self.theta(nodes[:, ANSWER]), nodes


def per_question(graded: pa.Table, test: pa.Table, classifier, features) -> float:
    right = 0
    for question in graded["question_id"].unique():
        own, asked = (table.filter(pc.equal(table["question_id"], question)) for table in (graded, test))
        fitted = classifier().fit(features(own["response"].to_pylist()), own["human_score"].to_numpy())
        right += (
            fitted.predict(features(asked["response"].to_pylist())) == asked["human_score"].to_numpy()
        ).sum()
    return right / len(test)


def ngram_regression(graded: pa.Table, test: pa.Table) -> float:
    def classifier():
        words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
        characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
        return make_pipeline(make_union(words, characters), LogisticRegression(C=10, max_iter=500))

    return per_question(graded, test, classifier, list)
