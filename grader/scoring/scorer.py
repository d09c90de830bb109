"""A model, its questions and a device, ready to grade."""

import copy
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.arrays import Flags, Ints
from grader.errors import GraderError
from grader.grades.standing import Verdicts
from grader.inference import devices
from grader.inference.bundle import open_bundle, starter_path
from grader.inference.network import Network
from grader.inference.pairs import read
from grader.inference.prediction import Predictor
from grader.outcomes import DEFAULT_AGREEMENT, Reason
from grader.questions.bank import QuestionBank
from grader.questions.plain import plain_answers, plain_question
from grader.questions.question_file import read_questions
from grader.scoring.asked import NONE, Asked
from grader.scoring.decisions import CUDA_TOLERANCE, REASONS, decide, undecided
from grader.scoring.inspection import Inspection, check_texts
from grader.scoring.new_questions import left_to_starter, starter_description
from grader.scoring.status import Answers, finish, given_scores
from grader.tables.sheet import as_text, flags, is_filled

_CHUNK_ROWS = {"cpu": 16_384, "cuda": 32_768}
_REMEMBERED_CHUNKS = 4
_MOST_CHARACTERS = 20_000
"""Far past what an encoder reads. Tokenising the rest of a longer answer would only cost memory."""


def check_agreement(agreement: float) -> None:
    if not 0.5 <= agreement < 1:
        raise GraderError(f"--agreement is {agreement:g}. Give a share from 0.5 to below 1, such as 0.9.")


class Scorer:
    """Loads a model once and grades any number of answers. Safe to use from several threads.

    `model` defaults to $GRADER_MODEL and then the starter, and `questions` to the model's own. `agreement`
    is how often `auto` scores must equal a person's. `threads` is for the CPU, and defaults to all cores.
    A fine-tuned model leaves its `starter_questions`, which it was not trained on, to the `starter`.
    """

    def __init__(
        self,
        model: Path | str | None = None,
        questions: Path | str | QuestionBank | None = None,
        *,
        device: str = "auto",
        agreement: float = DEFAULT_AGREEMENT,
        threads: int | None = None,
        gpu: int = 0,
    ) -> None:
        check_agreement(agreement)
        self.agreement = agreement
        self.bundle = open_bundle(model)
        bank = self._read(questions)
        graphs, self.device = devices.start(self.bundle, device, threads=threads, gpu=gpu)
        self.chunk_rows = _CHUNK_ROWS[self.device.name]
        # Copies share this, so that the starter is loaded once for all of them.
        self._load_starter = cache(
            partial(
                Scorer,
                starter_path(),
                device=self.device.request,
                agreement=agreement,
                threads=threads,
                gpu=gpu,
            )
        )
        self._set_questions(graphs, bank)

    def with_questions(self, questions: Path | str | QuestionBank | None) -> "Scorer":
        """A scorer for other questions, which shares this one's loaded model."""
        other = copy.copy(self)
        other._set_questions(self.predictor.network, self._read(questions))
        return other

    @property
    def starter(self) -> "Scorer | None":
        """The scorer of the `starter_questions`, if there are any. It is loaded when it is first used."""
        return self._starter() if self.starter_questions else None

    def scorer_of(self, question_id: str) -> "Scorer":
        """The one whose network grades this question."""
        return self.starter if question_id in self.starter_questions and self.starter else self

    @property
    def starter_identity(self) -> str:
        """That of the starter if it grades any of the questions, and else empty."""
        return starter_description().identity if self.starter_questions else ""

    def _read(self, questions: Path | str | QuestionBank | None) -> QuestionBank:
        if questions is None:
            return self.bundle.questions
        return questions if isinstance(questions, Mapping) else read_questions(Path(questions))

    def _set_questions(self, network: Network, questions: QuestionBank) -> None:
        self.questions = questions
        margin = CUDA_TOLERANCE if self.device.graphs == "cuda" else 0
        self.policies = {
            key: policy if policy.threshold is None else replace(policy, threshold=policy.threshold + margin)
            for key, policy in self.bundle.policies(questions, self.agreement).items()
        }
        temperatures = {key: policy.temperature for key, policy in self.policies.items()}
        self.predictor = Predictor(network, questions, self.bundle.heads_for(questions), temperatures)
        self._as_trained = self.bundle.as_trained(self.predictor.questions)
        new = left_to_starter(self.bundle, (key for key in questions if key not in self.predictor.heads))
        self.starter_questions = frozenset(new)
        load, for_starter = self._load_starter, {key: questions[key] for key in new}
        self._starter: Callable[[], Scorer] = cache(lambda: load().with_questions(for_starter))
        self._recent: deque[tuple[pa.Array, np.ndarray]] = deque(maxlen=_REMEMBERED_CHUNKS)

        # Tables by question index. An unknown question has the index -1, and so the last entry.
        bank, from_references = self.predictor.questions, self.bundle.grades_new_questions
        self._ids = pa.array([q.id for q in bank], pa.string())
        self._lowest = np.array([*(q.scores[0] for q in bank), np.nan])
        self._gradable = np.array(
            [*(q.id in self.predictor.heads or bool(q.references and from_references) for q in bank), False]
        )
        self._for_starter = np.array([*(q.id in self.starter_questions for q in bank), False])
        self._ungradable = Reason.NO_REFERENCES if from_references else Reason.NOT_TRAINED
        self._first_reference = np.cumsum([0, *(len(q.references) for q in bank)])
        references = [reference for question in bank for reference in question.references]
        self._matches = pa.table(
            {
                "reference_id": pa.array([r.id for r in references], pa.string()),
                "feedback": pa.array([r.feedback or None for r in references], pa.string()),
            }
        )

    def grade(self, question_ids: pa.Array, responses: pa.Array) -> pa.Table:
        """What `finish` gives for answers that no person has graded."""
        verdicts = Verdicts.of(np.full(len(responses), np.nan))
        decided = self.decide(question_ids, responses, given_scores(verdicts))
        return self.finish(question_ids, responses, np.ones(len(responses), bool), verdicts, decided)

    def decide(
        self,
        question_ids: pa.Array,
        responses: pa.Array,
        given: np.ndarray,
        progress: Callable[[int], None] | None = None,
    ) -> np.ndarray:
        """Run the model: a DECISION for each row. `progress` hears how many more rows are finished."""
        indices, responses = self._indices(question_ids), as_text(responses)
        new = np.flatnonzero(self._for_starter[indices])
        rows = np.flatnonzero((self._gradable & ~self._for_starter)[indices] & is_filled(responses))
        report = progress or (lambda count: None)
        report(len(responses) - len(rows) - len(new))
        decided = undecided(len(responses))
        decided["reason"][~self._gradable[indices]] = REASONS.index(self._ungradable)
        if len(new) and self.starter:
            decided[new] = self.starter.decide(
                question_ids.take(new), responses.take(new), given[new], report
            )
        for start in range(0, len(rows), 2 * self.chunk_rows):
            part = rows[start : start + 2 * self.chunk_rows]
            texts = responses.take(part)
            cut = part[flags(pc.greater(pc.utf8_length(texts), _MOST_CHARACTERS))]
            texts = pc.utf8_slice_codeunits(texts, 0, _MOST_CHARACTERS) if len(cut) else texts
            decided[part] = self._decide_distinct(indices[part], texts, given[part], report)
            decided["reason"][cut], decided["precedent"][cut] = REASONS.index(Reason.TOO_LONG), np.nan
        return decided

    def finish(
        self,
        question_ids: pa.Array,
        responses: pa.Array,
        asked: Flags,
        verdicts: Verdicts,
        decided: np.ndarray,
    ) -> pa.Table:
        """The rows' grades, as `status.finish` gives them."""
        indices, reference = self._indices(question_ids), decided["reference"]
        matches = self._matches.take(
            pa.array(self._first_reference[indices] + reference, mask=reference == NONE)
        )
        texts = plain_answers(self.questions, question_ids, responses)
        return finish(Answers(texts, asked, self._lowest[indices]), verdicts, decided, matches)

    def inspect(
        self, question_id: str, texts: Sequence[str], done: Callable[[Ints], None] | None = None
    ) -> Inspection:
        """The vectors, logits and flags of one or more answers. `done` hears of the encoded rows."""
        scorer = self.scorer_of(question_id)
        indices = np.full(len(texts), scorer.predictor.question_indices[question_id])
        return scorer._inspect(indices, pa.array(texts, pa.string()), done)

    def _indices(self, question_ids: pa.Array) -> Ints:
        return pc.index_in(as_text(question_ids), self._ids).fill_null(-1).to_numpy()

    def _decide_distinct(
        self, indices: Ints, texts: pa.Array, given: np.ndarray, report: Callable[[int], None]
    ) -> np.ndarray:
        """Compute equal rows once, within this chunk and the last few."""
        parts = [pa.array(part).cast(pa.string()) for part in (indices, given["score"], given["authority"])]
        distinct = pc.binary_join_element_wise(*parts, texts, " ").dictionary_encode()
        keys, key_of_row = distinct.dictionary, distinct.indices.to_numpy()
        _, first, repeats = np.unique(key_of_row, return_index=True, return_counts=True)
        decided = undecided(len(keys))
        new = np.arange(len(keys))
        for earlier_keys, earlier in self._recent.copy():
            found = pc.index_in(earlier_keys, keys).fill_null(-1).to_numpy()
            decided[found[found >= 0]] = earlier[found >= 0]
            new = np.setdiff1d(new, found, assume_unique=True)
        report(len(key_of_row) - int(repeats[new].sum()))
        if len(new):
            rows = first[new]
            inspection = self._inspect(
                indices[rows], texts.take(rows), lambda done: report(int(repeats[new[done]].sum()))
            )
            decided[new] = decide(inspection, given[rows])
            self._recent.append((keys.take(new), decided[new]))
        return decided[key_of_row]

    def _inspect(self, indices: Ints, typed: pa.Array, done: Callable[[Ints], None] | None) -> Inspection:
        bundle, predictor = self.bundle, self.predictor
        present, own_indices = np.unique(indices, return_inverse=True)
        questions = [plain_question(predictor.questions[index]) for index in present.tolist()]
        asked = Asked(questions, [predictor.heads.get(question.id) for question in questions], own_indices)
        policies = [self.policies[question.id] for question in questions]
        texts = plain_answers(self.questions, self._ids.take(indices), typed)
        tokens = bundle.tokenizer.tokenise(texts)
        # The checks that read only the texts run while the network does.
        with ThreadPoolExecutor(1) as pool:
            checking = pool.submit(check_texts, bundle, asked, texts, typed, tokens)
            # A cross-encoder takes nearly all the time, so it is the one to report progress.
            vectors = predictor.encode(indices, tokens, None if predictor.network.cross_encoder else done)
            reading = read(predictor.network.cross_encoder, self._as_trained, indices, texts, done)
            prediction = predictor.predict_rows(indices, tokens, vectors, reading.logits)
        checks = checking.result()
        checks.doubts[Reason.TOO_LONG] |= reading.overflows
        return Inspection.of(asked, policies, checks, vectors, prediction)
