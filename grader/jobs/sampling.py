"""Choosing the answers that are most worth grading by hand, and writing them out for one or more people."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from grader.arrays import Flags, Floats, Ints, rows_by_value
from grader.errors import GraderError
from grader.files import replacing
from grader.grades.samples import record_sample
from grader.grades.standing import Standing, Verdicts
from grader.grades.store import STORE_NAME, GradeStore
from grader.inference.heads import vector_prior
from grader.jobs.file import gather_grades, read_with_grades
from grader.jobs.job import Job, plan_job, scored_name
from grader.questions.bank import Question
from grader.questions.plain import key_under, plain_answer
from grader.records import Kind, check_replaceable
from grader.responses.columns import DEFAULTS, ReadOptions, free_names
from grader.responses.labelled import RANDOM, SAMPLED, VARIED
from grader.responses.reading import as_responses
from grader.responses.sources import Source, name_of
from grader.responses.writing import write_answers
from grader.scoring.scorer import Scorer
from grader.tables.formats import check_writable
from grader.text import quote_name

RANDOM_SHARE = 0.2
"""This share is drawn at random, so that training can tell whether the rest are easier than usual."""

COPIES = "copies"
"""The column that says how many of the input's answers to that question have the same text."""

MAX_ASSISTANTS = 100

_POOL_SIZE = 1000  # Choosing takes time in the square of this.
_MAX_VARIED = 300
_NOISE_VARIANCE = 2.0
_INTERCEPT_VARIANCE = 2.0


@dataclass(frozen=True)
class Sample:
    """What `write_sample` wrote."""

    files: dict[Path, int]
    """Each file, with the number of its answers."""
    remaining: dict[str, int]
    """For each question that was sampled, how many distinct, ungraded answers were not picked."""


def sample(
    responses: Source,
    scorer: Scorer,
    count: int,
    *,
    seed: int = 0,
    columns: ReadOptions = DEFAULTS,
    grades: Path | str | None = None,
) -> pa.Table:
    """Up to `count` distinct, ungraded answers to each question, with an empty `human_score`.

    An answer counts as graded if its text has a grade in the input or the store, is a reference, or was
    trained on. The store is `grades`, else the one beside a file. The order of the rows does not matter.
    """
    if isinstance(responses, Path | str):
        table, graded = _read(
            plan_job(responses, grades=grades, model=scorer.bundle.path, columns=columns), scorer
        )
    else:
        table = as_responses(responses, scorer.questions, columns)
        with GradeStore(Path(grades), scratch=True) if grades else nullcontext() as store:
            graded = _is_graded(Standing(store, scorer.questions).about(table))
    return _pick(table, graded, scorer, count, seed, name_of(responses))[0]


def write_sample(
    responses: Path | str,
    output: Path | str,
    count: int,
    *,
    split: int | Sequence[str] = 1,
    model: Path | str | None = None,
    questions: Path | str | None = None,
    grades: Path | str | None = None,
    device: str = "auto",
    seed: int = 0,
    columns: ReadOptions = DEFAULTS,
) -> Sample:
    """Write a `sample` to be graded. The grades typed into it count when `responses` is next scored.

    `split` is a number of assistants, or their names. Each gets an equal part, in `<output>.<name>.<ext>`.
    """
    source, assistants = Path(responses), _assistants(Path(output), split)
    check_writable(Path(output))
    # Earlier grades lie with the scored file. Where none is beside the input, it is likely to be here.
    scored = scored_name(source)
    if not (scored.exists() or scored.with_name(STORE_NAME).exists()):
        scored = Path(output).with_name(scored.name)
    job = plan_job(
        source, scored, model=model, questions=questions, grades=grades, device=device, columns=columns
    )
    for path in assistants:
        check_replaceable(path, Kind.SAMPLE, [source, job.question_file])
    scorer = job.start_scorer()
    picked, remaining = _pick(*_read(job, scorer), scorer, count, seed, str(source))
    # The rows are in the order of the questions, so most questions have a single assistant.
    parts = [rows for rows in np.array_split(np.arange(len(picked)), len(assistants)) if len(rows)]
    with ExitStack() as stack:
        drafts = {path: stack.enter_context(replacing(path)) for path in list(assistants)[: len(parts)]}
        for (path, draft), rows in zip(drafts.items(), parts, strict=True):
            check_replaceable(path, Kind.SAMPLE)  # It may have been graded in the meantime.
            write_answers([picked.take(rows)], draft, scorer.questions)
        for path, draft in drafts.items():
            record_sample(path, draft, source, scorer.questions, columns, who=assistants[path])
    return Sample(dict(zip(drafts, map(len, parts), strict=True)), remaining)


def _assistants(output: Path, split: int | Sequence[str]) -> dict[Path, str]:
    """Each file to write, with the name of whoever will grade it, if that is known."""
    named = isinstance(split, Sequence)
    size = len(split) if isinstance(split, Sequence) else split
    if not 1 <= size <= MAX_ASSISTANTS:
        raise GraderError(f"--split is for 1 to {MAX_ASSISTANTS} assistants, not {size}.")
    if size == 1 and not named:
        return {output: ""}
    names = list(split) if isinstance(split, Sequence) else [str(number + 1) for number in range(size)]
    for at, name in enumerate(names):
        if not re.fullmatch(r"\w[\w -]*", name) or name.casefold() in map(str.casefold, names[:at]):
            raise GraderError(
                f"--split: {quote_name(name)} cannot name a file. Give different names, made of letters, "
                "digits, spaces and hyphens."
            )
    return {output.with_name(f"{output.stem}.{name}{output.suffix}"): name if named else "" for name in names}


def _read(job: Job, scorer: Scorer) -> tuple[pa.Table, Flags]:
    """The input's answers, and which of them need no grade. The store on disk is left as it is."""
    with GradeStore(job.store, scratch=True) as store:
        gather_grades(job, scorer.questions, store)
        table, asked, verdicts = read_with_grades(job, scorer, store)
    return table.filter(asked), _is_graded(verdicts)[asked]


def _is_graded(verdicts: Verdicts) -> Flags:
    """Whether a person graded the row or its text, or an audit covers it."""
    rows = verdicts.rows
    return ~np.isnan(rows["human"]) | ~np.isnan(rows["repeat"]) | (rows["agreement"] > 0)


def _pick(
    table: pa.Table, graded: Flags, scorer: Scorer, count: int, seed: int, name: str
) -> tuple[pa.Table, dict[str, int]]:
    """The sample, and `Sample.remaining`."""
    if count < 1:
        raise GraderError(f"-n is {count}. Ask for at least one answer for each question.")
    predictor = scorer.predictor
    texts = np.array(table["response"].to_pylist(), object)
    indices = np.array([predictor.question_indices.get(q, -1) for q in table["question_id"].to_pylist()], int)
    if not (indices >= 0).any():
        raise GraderError(
            f"{name} has no answer to any known question. Check the questions: "
            "'grader init' drafts them from the file, and --questions names them."
        )
    pools = []
    for index, rows in rows_by_value(indices):
        if index >= 0:
            question = predictor.questions[index]
            # Sorted before they are shuffled, so that the order of the file does not matter.
            random = np.random.default_rng([seed, int(question.fingerprint, 16)])
            rows = random.permutation(rows[np.argsort(texts[rows], kind="stable")])
            seen = predictor.seen(question.id, texts[rows].tolist())
            pools.append(_Pool.of(question, rows.tolist(), texts, graded[rows] | seen, count))
    varied = dict(_choose(scorer, [pool for pool in pools if pool.varied], texts))
    chosen, remaining = [], {}
    for pool in pools:
        picks = dict.fromkeys(pool.drawn, RANDOM) | dict.fromkeys(varied.get(pool.question.id, ()), VARIED)
        chosen += [(row, pool.copies[row], picks[row]) for row in sorted(picks)]
        if picks:
            remaining[pool.question.id] = len(pool.copies) - len(picks)
    if not chosen:
        raise GraderError(
            f"{name} has no ungraded answer left: each is blank, or its text has a grade or is "
            "a reference. Run 'grader score' to give those grades to every row."
        )
    rows_chosen, *added = map(list, zip(*chosen, strict=True))
    picked = table.take(rows_chosen).rename_columns(free_names(table.column_names, [COPIES, SAMPLED]))
    for column, cells in zip((COPIES, SAMPLED), added, strict=True):
        picked = picked.add_column(picked.num_columns - 1, column, [cells])
    return picked, remaining


@dataclass(frozen=True)
class _Pool:
    """One question's answers, with one row for each text. None is blank."""

    question: Question
    copies: dict[int, int]
    """For each ungraded text, how many rows have it."""
    drawn: list[int]
    known: list[int]
    """Graded, or drawn and so soon to be."""
    candidates: list[int]
    varied: int
    """How many of the candidates to choose."""

    @classmethod
    def of(cls, question: Question, rows: list[int], texts: np.ndarray, graded: Flags, count: int) -> "_Pool":
        """`rows` are in random order, and `graded` has a flag for each."""
        keys = [key_under(question, text) for text in texts[rows]]
        known = {key: row for key, row, flag in zip(keys, rows, graded, strict=True) if key and flag}
        skipped = {"", *known, *(key_under(question, reference.text) for reference in question.references)}
        first: dict[str, int] = {}
        for key, row in zip(keys, rows, strict=True):
            if key not in skipped:
                first.setdefault(key, row)
        ungraded, counts = list(first.values()), Counter(keys)
        varied = 0 if len(first) <= count else min(count - int(np.ceil(RANDOM_SHARE * count)), _MAX_VARIED)
        drawn, candidates = ungraded[: count - varied], ungraded[count - varied :][:_POOL_SIZE]
        copies = {row: counts[key] for key, row in first.items()}
        return cls(question, copies, drawn, [*drawn, *known.values()][:_POOL_SIZE], candidates, varied)


def _choose(scorer: Scorer, pools: list[_Pool], texts: np.ndarray) -> Iterator[tuple[str, list[int]]]:
    """Each question's varied rows. Small pools go to the model together, which fills its batches."""
    together = defaultdict(list)
    for pool, end in zip(pools, np.cumsum([len(p.known) + len(p.candidates) for p in pools]), strict=True):
        together[scorer.scorer_of(pool.question.id).predictor, end // scorer.chunk_rows].append(pool)
    for (predictor, _), group in together.items():
        answers = [[plain_answer(p.question, text) for text in texts[p.known + p.candidates]] for p in group]
        sizes = list(map(len, answers))
        tokens = predictor.network.tokenizer.tokenise([text for own in answers for text in own])
        indices = np.repeat([predictor.question_indices[pool.question.id] for pool in group], sizes)
        vectors, uncertainty = predictor.encode(indices, tokens), np.ones(len(tokens))
        trained = np.flatnonzero(np.repeat([pool.question.id in predictor.heads for pool in group], sizes))
        if len(trained):
            prediction = predictor.predict_rows(indices[trained], tokens.take(trained), vectors[trained])
            # The Gini impurity, plus a little so that no answer has a weight of zero.
            uncertainty[trained] = 1.01 - (prediction.probabilities.astype(np.float64) ** 2).sum(1)
        for pool, own in zip(group, np.split(np.arange(len(tokens)), np.cumsum(sizes)[:-1]), strict=True):
            picks = _most_informative(vectors[own], uncertainty[own], len(pool.known), pool.varied)
            yield pool.question.id, [pool.candidates[row - len(pool.known)] for row in picks]


def _most_informative(vectors: Floats, uncertainty: Floats, known: int, count: int) -> Ints:
    """The rows whose grades would tell a linear model the most about all rows, given the first `known`.

    This is greedy A-optimal design (Yu, Bi and Tresp 2006), under the prior that training uses.
    """
    features = (vectors - vectors.mean(0)) * vector_prior(vectors.shape[1])
    weights = np.sqrt(uncertainty / uncertainty.mean())
    covariance = (features @ features.T + _INTERCEPT_VARIANCE) * weights * weights[:, None]
    noise = _NOISE_VARIANCE
    explained = np.linalg.solve(covariance[:known, :known] + noise * np.eye(known), covariance[:known])
    covariance -= covariance[:, :known] @ explained
    # Each grade takes an outer product from the covariance. They are kept apart, as the rows of `taken`,
    # since all that is needed of the result is its diagonal and its rows' squared lengths.
    variances, squares = covariance.diagonal().copy(), np.einsum("ij,ij->i", covariance, covariance)
    taken = np.zeros((count, len(covariance)))
    picks: list[int] = []
    for step in range(count):
        # How much each row's grade would lower the summed posterior variance of all rows.
        gains = squares / (variances + noise)
        gains[:known] = gains[picks] = -1
        picks.append(best := int(gains.argmax()))
        earlier = taken[:step]
        taken[step] = new = (covariance[best] - earlier[:, best] @ earlier) / np.sqrt(variances[best] + noise)
        squares += new**2 * (new @ new) - 2 * new * (covariance @ new - earlier @ new @ earlier)
        variances -= new**2
    return np.array(picks)
