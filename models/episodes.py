"""Episodic training: grade answers from a question's references alone, as on a question never seen."""

import re
from dataclasses import dataclass, replace
from random import Random

import numpy as np
from torch import Tensor, nn

from grader.arrays import Flags, Floats, Ints
from grader.models.made_answers import made_answers
from grader.networks.model import Model
from grader.questions.bank import Question, QuestionBank, Reference
from grader.responses.labelled import LabelledAnswers
from grader.text import fold_case
from grader.training.losses import objective

_ANSWERS = 16
_VIEWS = 4
_MOST_OWN_REFERENCES = 4
_MOST_WORDS = 100
_MOST_LEVELS = 6
_OTHER_TEACHERS = 0.35
_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class Episode:
    question: Question
    answers: LabelledAnswers


class Episodes:
    """The starter's training task."""

    def __init__(self, model: Model, questions: QuestionBank, training: LabelledAnswers, seed: int) -> None:
        self.model = model
        self.questions, self.training = questions, training
        self.random = np.random.default_rng(seed)
        self.rng = Random(seed)

    def parameters(self) -> list[nn.Parameter]:
        return []

    def epoch(self) -> list[Episode]:
        training = self.training
        episodes = [
            Episode(self.questions[question_id], training[part])
            for question_id, rows in training.by_question().items()
            for part in np.array_split(self.random.permutation(rows), max(1, round(len(rows) / _ANSWERS)))
        ]
        return [episodes[i] for i in self.random.permutation(len(episodes))]

    def loss(self, batch: Episode, *, warmed_up: bool) -> Tensor:
        """Each answer is graded several times, with other references and on another scale each time."""
        model, random = self.model, self.random
        prompt = batch.question.question
        own = [r.text for r in batch.question.references]
        own = list(random.permutation(np.array(own, object))[:_MOST_OWN_REFERENCES])
        graded = [*((text, 2) for text in own), *zip(batch.answers.texts, batch.answers.labels, strict=True)]
        training = self.training
        off_topic = random.choice(training.texts[training.question_ids != batch.question.id])
        texts, labels = zip(*graded, *made_answers(graded, prompt, off_topic, self.rng), strict=True)

        clipped = [" ".join(text.split()[:_MOST_WORDS]) for text in (*texts, prompt)]
        with model.mixed_precision():
            vectors = model.vectors(model.tokenizer.tokenise(clipped))
        return self._graph_loss(vectors, list(texts), np.array(labels), len(own), len(graded), warmed_up)

    def _graph_loss(
        self, vectors: Tensor, texts: list[str], labels: Ints, own: int, genuine: int, warmed_up: bool
    ) -> Tensor:
        """The texts are `own` references, real answers up to `genuine`, made ones, and then the prompt."""
        model, random = self.model, self.random
        candidates, question = vectors[:-1], vectors[-1:]

        rows = np.tile(np.arange(own, len(texts)), _VIEWS)
        same = np.unique([fold_case(text) for text in texts], return_inverse=True)[1]
        usable = np.arange(len(texts)) < genuine
        fine_grades = _fine_grades(texts, labels, texts[:own], random)
        views = [self._view(fine_grades, own, usable & (same != same[row])) for row in rows]
        graded_as, chosen, scales = (np.array(part) for part in zip(*views, strict=True))
        membership = model.tensor(np.eye(_MOST_LEVELS, dtype=np.float32)[graded_as] * chosen[..., None])
        scale = model.tensor(scales.astype(np.float32))
        targets = model.tensor(graded_as[np.arange(len(rows)), rows])
        answers = candidates.index_select(0, model.tensor(rows))
        logits, similarity = model.graph(answers, 0 * question, question, candidates[None], membership, scale)
        return objective(logits, similarity, membership, scale, targets, warmed_up=warmed_up)

    def _view(self, fine_grades: Floats, own: int, allowed: Flags) -> tuple[Ints, Flags, Floats]:
        """One teacher's set-up: each text's level, which texts are references, and the padded scale.

        Teachers differ in how fine their scale is. Those who give references for every level also differ
        in how strict they are, so that the graph learns to follow the references and not its own taste.
        """
        random = self.random
        kind = random.choice(["own", "correct", "some", "all"], p=[0.42, 0.05, 0.05, 0.48])
        size = random.choice([2, 3, 4, 5, 6], p=[0.15, 0.6, 0.11, 0.07, 0.07])
        # The usual teacher gives nothing to wrong answers and the top to correct ones, but on a fine scale
        # keeps the top for the fuller half of those.
        cuts = np.linspace(2.5 if size > 3 else 2, 1, size - 1)[::-1]
        if kind == "all" and (size > 3 or random.random() < _OTHER_TEACHERS):
            shares = np.cumsum(random.dirichlet(np.full(size, 3.0)))[:-1]
            cuts = np.quantile(fine_grades[own:], shares).clip(min=0.5)
        labels = np.searchsorted(cuts, fine_grades, side="right")

        chosen = np.zeros(len(labels), bool)
        chosen[:own] = kind in ("own", "some") or random.random() < 0.5
        count = random.integers(1, 3 if kind == "some" else 5)
        levels = {"own": [], "correct": [size - 1], "some": [random.integers(size - 1)], "all": range(size)}
        for level in levels[kind]:
            chosen[random.permutation(np.flatnonzero((labels == level) & allowed))[:count]] = True
        chosen[0] |= not chosen[labels == size - 1].any()
        return labels, chosen, np.pad(np.linspace(0, 1, size), (0, _MOST_LEVELS - size))


def _fine_grades(texts: list[str], labels: Ints, own: list[str], random: np.random.Generator) -> Floats:
    """Each label plus a fraction, which ranks equal labels by word overlap with the references."""
    expected = set(_WORD.findall(fold_case(" ".join(own))))
    used = np.array([len(expected.intersection(_WORD.findall(fold_case(text)))) for text in texts])
    used = np.where(np.arange(len(texts)) < len(own), np.inf, used + random.normal(0, 1, len(texts)))
    alike = labels[:, None] == labels
    return labels + ((alike & (used[:, None] > used)).sum(1) + 0.5) / alike.sum(1)


def trials(questions: dict[str, Question], graded: LabelledAnswers) -> list[Episode]:
    """Each question twice: with its own references, and with three graded answers per level beside them.

    The two have the same text, so they count as one question in the evidence for `auto`.
    """
    random = np.random.default_rng(0)
    episodes = []
    for question_id, rows in graded.by_question().items():
        question, answers = questions[question_id], graded[random.permutation(rows)]
        picked = np.concatenate([np.flatnonzero(answers.labels == level)[:3] for level in range(3)])
        added = tuple(Reference(f"answer-{i}", float(answers.labels[i]), answers.texts[i]) for i in picked)
        taken = {fold_case(reference.text) for reference in added}
        rest = answers[np.array([fold_case(text) not in taken for text in answers.texts])]
        enriched = replace(question, id=f"{question_id}+", references=question.references + added)
        episodes.append(Episode(question, answers))
        episodes.append(Episode(enriched, replace(rest, question_ids=rest.question_ids + "+")))
    return episodes
