"""Choosing the answers that are most worth grading by hand."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from grader.arrays import Floats, Ints, rows_by_value
from grader.errors import GraderError
from grader.grades.sampled_grades import SampledGrades
from grader.inference.calibration import probabilities
from grader.inference.heads import vector_prior
from grader.responses.columns import DEFAULTS, ReadOptions, free_names
from grader.responses.labelled import RANDOM, SAMPLED, VARIED
from grader.responses.reading import read_responses
from grader.responses.sources import Source, answers_in, name_of
from grader.scoring.scorer import Scorer
from grader.tables.formats import check_writable
from grader.text import fold_case

RANDOM_SHARE = 0.2
"""This share is drawn at random, so that training can tell whether the rest are easier than usual."""

_POOL = 1000
_MOST_VARIED = 300
_NOISE = 2.0
_SHARED_VARIANCE = 2.0


def sample(
    responses: Source, scorer: Scorer, count: int, *, seed: int = 0, columns: ReadOptions = DEFAULTS
) -> pa.Table:
    """Up to `count` distinct, ungraded answers to each question, with an empty `human_score`.

    Answers that the model was trained on count as graded. The order of the rows does not matter.
    """
    if count < 1:
        raise GraderError(f"-n is {count}. Ask for at least one answer for each question.")
    table = answers_in(responses, scorer.questions, columns)
    if isinstance(responses, Path | str):
        table = SampledGrades(Path(responses), scorer.questions).fill(table)
    texts = np.array(table["response"].to_pylist(), object)
    graded = table["human_score"].is_valid().to_numpy(zero_copy_only=False)
    numbers = np.array(
        [scorer.predictor.question_indices.get(q, -1) for q in table["question_id"].to_pylist()], int
    )
    chosen: list[tuple[int, str]] = []
    for number, rows in rows_by_value(numbers):
        if number >= 0:
            question = scorer.predictor.questions[number]
            random = np.random.default_rng([seed, int(question.fingerprint, 16)])
            rows = random.permutation(rows[np.argsort(texts[rows], kind="stable")])
            done = graded[rows] | scorer.predictor.seen(question.id, list(texts[rows]))
            picks = _choose(scorer, number, list(texts[rows]), done.tolist(), count)
            chosen += sorted((int(rows[place]), how) for place, how in picks)
    if not chosen:
        raise GraderError(
            f"{name_of(responses)} has no ungraded answer to any known question. Check the questions: "
            "`grader init` drafts them from the file, and --questions names them."
        )
    rows_chosen, hows = zip(*chosen, strict=True)
    picked = table.take(list(rows_chosen))
    picked = picked.rename_columns(free_names(picked.column_names, [SAMPLED]))
    return picked.add_column(picked.num_columns - 1, SAMPLED, [list(hows)])


def _choose(
    scorer: Scorer, number: int, texts: list[str], graded: list[bool], count: int
) -> Iterator[tuple[int, str]]:
    """Places among one question's shuffled answers, each with the reason for choosing it."""
    keys = [fold_case(text) for text in texts]
    done = {key: place for place, key in enumerate(keys) if key and graded[place]}
    fresh: dict[str, int] = {}
    for place, key in enumerate(keys):
        if key and key not in done:
            fresh.setdefault(key, place)
    candidates = list(fresh.values())
    varied = 0 if len(candidates) <= count else min(count - int(np.ceil(RANDOM_SHARE * count)), _MOST_VARIED)
    yield from ((place, RANDOM) for place in candidates[: count - varied])
    if not varied:
        return
    known = [*candidates[: count - varied], *done.values()][:_POOL]
    pool = candidates[count - varied :][:_POOL]
    predictor = scorer.predictor
    tokens = predictor.network.tokenizer.tokenise([texts[place] for place in known + pool])
    numbers = np.full(len(tokens), number)
    vectors = predictor.encode(numbers, tokens)
    doubt: Floats = np.ones(len(vectors))
    if predictor.questions[number].id in predictor.heads:
        (prediction,) = predictor.predict(numbers, tokens, vectors)
        doubt = 1.01 - (probabilities(prediction.logits, scorer.bundle.known.temperature) ** 2).sum(1)
    yield from ((pool[row - len(known)], VARIED) for row in _informative(vectors, doubt, len(known), varied))


def _informative(vectors: Floats, doubt: Floats, known: int, count: int) -> Ints:
    """The rows whose grades would tell a linear model the most about all rows, given the first `known`.

    This is greedy A-optimal design (Yu, Bi and Tresp 2006), under the prior that training uses.
    """
    features = (vectors - vectors.mean(0)) * vector_prior(vectors.shape[1])
    weights = np.sqrt(doubt / doubt.mean())
    covariance = (features @ features.T + _SHARED_VARIANCE) * weights * weights[:, None]
    explained = np.linalg.solve(covariance[:known, :known] + _NOISE * np.eye(known), covariance[:known])
    covariance -= covariance[:, :known] @ explained
    picks: list[int] = []
    for _ in range(count):
        gains = np.einsum("ij,ij->i", covariance, covariance) / (covariance.diagonal() + _NOISE)
        gains[:known] = gains[picks] = -1
        picks.append(best := int(gains.argmax()))
        covariance -= np.outer(covariance[best], covariance[best] / (covariance[best, best] + _NOISE))
    return np.array(picks)


def check_holds_no_grades(output: Path) -> None:
    """A new sample may take the place of an earlier one only while nobody has begun to grade that."""
    check_writable(output)
    if not output.exists():
        return
    try:
        earlier = read_responses(output)
    except GraderError:
        earlier = None
    if (
        earlier is None
        or SAMPLED not in earlier.column_names
        or earlier["human_score"].null_count < len(earlier)
    ):
        raise GraderError(f"{output} exists and may hold your work, which would be lost. Give -o a new name.")
