"""Episodic training: grade answers from a question's references alone, as on a question never seen."""

import re
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from grader.calibration import fitted_loss
from grader.graded import Graded
from grader.models.corpus import Corpus
from grader.nodes import question_nodes
from grader.questions import Question, Reference, plain
from grader.tokens import Floats, Ints
from grader.training.losses import objective
from grader.training.model import Model

_ANSWERS = 16
_VIEWS = 4
_MOST_OWN_REFERENCES = 4
_MOST_WORDS = 100
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+")


@dataclass(frozen=True)
class Episode:
    question: Question
    answers: Graded


class Episodes:
    """The starter's training task."""

    def __init__(self, model: Model, corpus: Corpus, seed: int) -> None:
        self.model = model
        self.corpus = corpus
        self.random = np.random.default_rng(seed)
        self.trials = trials(corpus.questions, corpus.held_out_questions)

    def parameters(self) -> list[nn.Parameter]:
        return []

    def epoch(self) -> list[Episode]:
        training = self.corpus.training
        episodes = [
            Episode(self.corpus.questions[question_id], training[part])
            for question_id, rows in training.by_question().items()
            for part in np.array_split(self.random.permutation(rows), max(1, round(len(rows) / _ANSWERS)))
        ]
        return [episodes[i] for i in self.random.permutation(len(episodes))]

    def loss(self, batch: Episode, *, warm: bool) -> Tensor:
        """Each answer is graded several times, with another choice of references each time."""
        model, random = self.model, self.random
        context, prompt = self._context_and_prompt(batch.question)
        own = [r.text for r in batch.question.references]
        own = list(random.permutation(np.array(own, object))[:_MOST_OWN_REFERENCES])
        # The sets have few answers that only sound relevant, so add the prompt or another question's answer.
        strangers = self.corpus.training.texts[self.corpus.training.question_ids != batch.question.id]
        decoy = prompt if random.random() < 0.4 else random.choice(strangers)
        texts = [*own, *batch.answers.texts, decoy]
        levels = np.array([2] * len(own) + [*batch.answers.levels, 0])

        clipped = [" ".join(text.split()[:_MOST_WORDS]) for text in (*texts, prompt, context)]
        with model.mixed_precision():
            vectors = model.vectors(model.vocabulary.tokenise(clipped))
        candidates, question, context_vector = vectors[:-2], vectors[-2:-1], vectors[-1:] * bool(context)

        rows = np.tile(np.arange(len(own), len(texts)), _VIEWS)
        same = np.unique([plain(text) for text in texts], return_inverse=True)[1]
        chosen = np.array([self._references(levels, len(own), same != same[row]) for row in rows])
        # On a scale of two levels, only a correct answer earns the point.
        two_levels = (random.random(len(rows)) < 0.2)[:, None]
        graded_as = np.where(two_levels, levels // 2, levels)
        membership = model.tensor(np.eye(3, dtype=np.float32)[graded_as] * chosen[..., None])
        scale = model.tensor(np.where(two_levels, [0, 1, 0], [0, 0.5, 1]).astype(np.float32))
        truth = model.tensor(graded_as[np.arange(len(rows)), rows])
        answers = candidates[model.tensor(rows)]
        logits, similarity = model.graph(
            answers, context_vector, question, candidates[None], membership, scale
        )
        return objective(logits, similarity, membership, scale, truth, warm=warm)

    def _context_and_prompt(self, question: Question) -> tuple[str, str]:
        """The sets have no contexts, so half the time a prompt's first sentences stand in for one."""
        sentences = _SENTENCE_END.split(question.question)
        cut = self.random.integers(len(sentences)) if self.random.random() < 0.5 else 0
        return " ".join(sentences[:cut]), " ".join(sentences[cut:])

    def _references(self, levels: Ints, own: int, allowed: Ints) -> Ints:
        """Which texts serve as references: the question's own, a few correct answers, or a few per level."""
        chosen = np.zeros(len(levels), bool)
        kind = self.random.choice(["own", "correct", "all"], p=[0.35, 0.1, 0.55])
        chosen[:own] = kind == "own" or self.random.random() < 0.5
        count = self.random.integers(1, 5)
        for level in {"own": [], "correct": [2], "all": [0, 1, 2]}[kind]:
            pool = np.flatnonzero((levels == level) & allowed)
            chosen[self.random.permutation(pool[pool < len(levels) - 1])[:count]] = True
        if not chosen[levels == 2].any():
            chosen[0] = True
        return chosen

    def validation_loss(self) -> float:
        logits, levels = zip(*self.trial_results(), strict=True)
        return fitted_loss(np.concatenate(logits), np.concatenate(levels))

    def trial_results(self) -> list[tuple[Floats, Ints]]:
        """The logits and the true levels of each trial."""
        model = self.model
        with torch.no_grad(), model.mixed_precision():
            texts = list(dict.fromkeys(self.corpus.held_out_questions.texts))
            vectors = dict(zip(texts, model.encode_texts(texts), strict=True))
            nodes = question_nodes([trial.question for trial in self.trials], model.encode_texts)
        return [
            (
                model.relate(np.stack([vectors[t] for t in trial.answers.texts]), model.hold(n))[0],
                trial.answers.levels,
            )
            for trial, n in zip(self.trials, nodes, strict=True)
        ]


def trials(questions: dict[str, Question], graded: Graded) -> list[Episode]:
    """Each question twice: with its own references, and with three graded answers per level beside them.

    The two have the same text, so they count as one question in the evidence for `auto`.
    """
    random = np.random.default_rng(0)
    episodes = []
    for question_id, rows in graded.by_question().items():
        question, answers = questions[question_id], graded[random.permutation(rows)]
        picked = np.concatenate([np.flatnonzero(answers.levels == level)[:3] for level in range(3)])
        added = tuple(Reference(f"answer-{i}", float(answers.levels[i]), answers.texts[i]) for i in picked)
        taken = {plain(reference.text) for reference in added}
        rest = answers[np.array([plain(text) not in taken for text in answers.texts])]
        enriched = replace(question, id=f"{question_id}+", references=question.references + added)
        episodes.append(Episode(question, answers))
        episodes.append(Episode(enriched, replace(rest, question_ids=rest.question_ids + "+")))
    return episodes
