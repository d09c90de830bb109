"""What a course's model keeps when it is trained on further questions.

A head and its evidence hold only for the network that they were fitted on. So either the network stays as it
is and the new questions get heads on it, or the whole course is trained again from the checkpoint's grades.
"""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from grader.arrays import Flags
from grader.errors import GraderError
from grader.export.forecast import AGREEMENTS
from grader.inference.bundle import CROSS_TOKENIZER, TOKENIZER, WEIGHTS, Bundle, evidence_key, open_bundle
from grader.inference.calibration import Calibration, known_thresholds
from grader.inference.heads import UNSEEN, QuestionHead
from grader.inference.manifest import (
    CHECKPOINT_FOLDER,
    MANIFEST,
    CheckpointManifest,
    Files,
    QuestionGroup,
    read_sealed,
)
from grader.networks.training_state import SavedNetwork, TrainingState, parse_grades
from grader.questions.bank import Question, QuestionBank
from grader.responses.labelled import NO_GRADES, Grades, LabelledAnswers
from grader.text import quote_name
from grader.training.course import Course, merge_banks
from grader.training.run import HISTORY

_CLEAR_LOSS = 0.05
_FEWEST_TELLING_WORDS = 3
"""Shorter answers, such as numbers and "no idea", also recur between unrelated questions."""


@dataclass(frozen=True)
class Base:
    """A network that heads can be fitted on: a bundle, and the weights for the new checkpoint."""

    bundle: Bundle
    network: SavedNetwork

    @classmethod
    def of(cls, bundle: Bundle, files: Files | None = None, *, weights_as_exported: bool = True) -> "Base":
        files = files or bundle.files
        own = {name: files[name] for name in (WEIGHTS, TOKENIZER, CROSS_TOKENIZER, HISTORY) if name in files}
        return cls(bundle, SavedNetwork(bundle.manifest.network, own, weights_as_exported))


@dataclass(frozen=True)
class Earlier:
    """The model that is in the output folder, and its grades as far as its checkpoint has them."""

    base: Base
    grades: Grades


@dataclass(frozen=True)
class Kept:
    """The earlier model's trained questions that the new grades do not cover, under their new ids."""

    base: Base
    ids: list[str]
    heads: dict[str, QuestionHead]
    groups: list[QuestionGroup]
    grades: Grades
    network_can_stay: bool
    """False if it was tuned on the questions now being trained: its errors on their answers are too few."""
    not_evidence: Flags
    """Which of `Course.grades.both` the network was tuned on, or answer a kept question."""

    def added_to(self, state: TrainingState) -> TrainingState:
        """`state`, whose heads were fitted on `base`, with these questions exactly as they were."""
        heads = self.heads | dict(state.heads)
        return replace(
            state,
            questions=completed(state.questions, heads),
            heads=heads,
            grades=self.grades + state.grades,
            earlier_groups=self.groups,
        )

    def would_lose_by(self, course: Course, retrained: Bundle) -> bool:
        """Whether these questions get clearly less `auto` from a model that learnt them again.

        They may, since full tuning holds out fewer answers, and a harder quiz weakens the pooled evidence.
        """
        before, after = completed(course.questions, self.heads), retrained.questions
        return any(
            _auto_share(self.groups, [before[key] for key in self.ids], agreement)
            > _auto_share(retrained.groups, [after[key] for key in self.ids], agreement) + _CLEAR_LOSS
            for agreement in AGREEMENTS
        )

    def with_their_grades(self, course: Course) -> Course:
        """The course to train on where the network cannot stay."""
        graded = set(self.grades.training.question_ids)
        if lacking := [key for key in self.ids if key not in graded]:
            other_way = (
                "leave out the options for tuning so that only heads are fitted, " * self.network_can_stay
            )
            raise GraderError(
                f"{self.base.bundle.name} also knows {len(lacking)} other questions, such as "
                f"{quote_name(lacking[0])}. This training would change its network, and it has no checkpoint "
                f"with their grades, so they would be lost. Name their graded files and --questions too, "
                f"{other_way}or give -o a new folder."
            )
        return replace(course, grades=self.grades + course.grades)


def completed(questions: QuestionBank, heads: dict[str, QuestionHead]) -> dict[str, Question]:
    """The questions with the references that training picked."""
    return {
        k: heads[q.fingerprint].complete(q) if q.fingerprint in heads else q for k, q in questions.items()
    }


def earlier_model(output: Path) -> Earlier | None:
    """A damaged one is an error, since nobody can tell which questions would be lost with it."""
    if not (output / MANIFEST).exists():
        return None
    bundle = open_bundle(output)
    if not (output / CHECKPOINT_FOLDER).is_dir():
        return Earlier(Base.of(bundle), NO_GRADES)
    manifest, files = read_sealed(output / CHECKPOINT_FOLDER, CheckpointManifest)
    return Earlier(
        Base.of(bundle, files, weights_as_exported=manifest.weights_as_exported), parse_grades(files)
    )


def _auto_share(groups: list[QuestionGroup], questions: list[Question], agreement: float) -> float:
    """The share of these questions' held-out answers that would be `auto`, as a mean over the questions."""
    total = 0.0
    for group in groups:
        thresholds, members = known_thresholds(group.calibration, agreement), set(group.fingerprints)
        for key in thresholds.keys() & {evidence_key(q) for q in questions if q.fingerprint in members}:
            evidence = group.calibration.evidence[key]
            total += float(np.mean(np.array([*evidence.right, *evidence.wrong]) >= thresholds[key]))
    return total / len(questions)


def carry_over(earlier: Earlier, course: Course) -> tuple[Course, Kept | None, list[str]]:
    """The course with the earlier model's questions merged in, and what it must keep of them.

    Last come the ids of the earlier questions that the course has in an edited form, which replaces them.
    """
    bundle = earlier.base.bundle
    tuned = {name for group in bundle.groups if group.tuned_network for name in group.fingerprints}
    edited, tuned_on = _overlap(bundle, course, tuned)
    trained = {key: q for key, q in bundle.questions.items() if q.fingerprint in bundle.heads}
    old = {key: _without_picked(q, bundle) for key, q in bundle.questions.items() if key not in edited}
    questions, (old_ids, new_ids) = merge_banks([old, course.questions])
    grades = course.grades.with_ids(new_ids)
    covered = set(grades.training.question_ids)
    kept = {key: old_ids[key] for key in trained if key in old and old_ids[key] not in covered}
    if not kept:
        return course, None, edited

    renamed = {trained[key].fingerprint: (trained[key], questions[new]) for key, new in kept.items()}
    not_evidence = tuned_on | np.isin(grades.both.question_ids, list(kept.values()))
    result = Kept(
        base=earlier.base,
        ids=list(kept.values()),
        heads={new.fingerprint: bundle.heads[name] for name, (_, new) in renamed.items()},
        groups=[group for stored in bundle.groups if (group := _rekeyed(stored, renamed)).fingerprints],
        grades=earlier.grades.with_ids(kept),
        network_can_stay=bundle.grades_new_questions and tuned <= renamed.keys() and not not_evidence.all(),
        not_evidence=not_evidence,
    )
    return replace(course, questions=questions, grades=grades), result, edited


def _overlap(bundle: Bundle, course: Course, tuned: set[str]) -> tuple[list[str], Flags]:
    """The earlier questions that were edited, and the course's answers that the network was tuned on.

    A question was edited if the course no longer has it, but has most of its answers under another.
    """
    answers = course.grades.both
    _, (old_ids, new_ids) = merge_banks([bundle.questions, course.questions])
    still_there, texts = set(new_ids.values()), list(answers.texts)
    edited, tuned_on = [], np.zeros(len(answers), bool)
    for key, question in bundle.questions.items():
        if (head := bundle.heads.get(question.fingerprint)) and old_ids[key] not in still_there:
            seen = head.earlier_labels(texts) != UNSEEN
            tuned_on |= seen & (question.fingerprint in tuned)
            if 2 * _most_under_one_question(answers[seen]) > len(head.graded):
                edited.append(key)
    return edited, tuned_on


def _most_under_one_question(answers: LabelledAnswers) -> int:
    distinct = set(answers.text_keys())
    telling = Counter(key for key, text in distinct if len(text.split()) >= _FEWEST_TELLING_WORDS)
    return max(telling.values(), default=0)


def _without_picked(question: Question, bundle: Bundle) -> Question:
    head = bundle.heads.get(question.fingerprint)
    picked = {reference.id for reference in head.picked} if head else set()
    return replace(question, references=tuple(r for r in question.references if r.id not in picked))


def _rekeyed(group: QuestionGroup, renamed: dict[str, tuple[Question, Question]]) -> QuestionGroup:
    """The group's kept questions. All its evidence stays, so that their pooled threshold does not move."""
    pairs = [renamed[name] for name in group.fingerprints if name in renamed]
    keys = {evidence_key(old): evidence_key(old, new.fingerprint) for old, new in pairs}
    evidence = {keys.get(key, key): found for key, found in group.calibration.evidence.items()}
    calibration = Calibration(group.calibration.temperature, evidence)
    return QuestionGroup([new.fingerprint for _, new in pairs], calibration, group.tuned_network)
