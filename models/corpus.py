"""The starter's data: three public sets and the practice set, and the part of them that is held out."""

import csv
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from grader.arrays import Flags
from grader.questions.bank import Question
from grader.questions.question_file import read_questions
from grader.responses.labelled import HELD_OUT_ONE_IN, LabelledAnswers
from grader.text import digest, fold_case

SETS = ("beetle", "scientsbank", "saf")
"""The sets that people graded."""

PRACTICE = Path(__file__).with_name("practice")
"""The set that a language model wrote and labelled. It is in the repository, and not in the wheel."""

# The three-way label of beetle and scientsbank puts irrelevant answers with the partly correct ones.
_CREDIT = {
    "correct": 2,
    "partially_correct_incomplete": 1,
    "contradictory": 0,
    "irrelevant": 0,
    "non_domain": 0,
}


@dataclass(frozen=True)
class Corpus:
    questions: dict[str, Question]
    training: LabelledAnswers
    small_edits: Flags
    """Which of `training` are the practice set's correct answers that a small change made wrong."""
    training_by_people: LabelledAnswers
    held_out_questions: LabelledAnswers
    """What the starter is calibrated on. Confidence is agreement with a person, so none is model-labelled."""


def part_of(question_id: str, response: str) -> str:
    """Where a row of a training split belongs. The starter learns only from 'training'.

    A fifth of the questions and a tenth of the other rows are held out, by a hash, so that equal texts
    stay together and every later tuning or calibration can find the same rows.
    """
    if int(digest(question_id), 16) % 5 == 0:
        return "held_out_questions"
    return (
        "held_out_rows"
        if int(digest([question_id, fold_case(response)]), 16) % HELD_OUT_ONE_IN == 0
        else "training"
    )


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return [row for row in csv.DictReader(file) if row["response"].strip()]


def read_split(data: Path, name: str, split: str) -> tuple[dict[str, Question], LabelledAnswers]:
    """One set's questions and rows, with question ids such as 'beetle/Q1'."""
    bank = read_questions(data / name / "questions.yaml")
    rows = _rows(data / name / f"{split}.csv")
    graded = LabelledAnswers.of(
        [f"{name}/{row['question_id']}" for row in rows],
        [row["response"] for row in rows],
        [_CREDIT[row["label_5way"]] if "label_5way" in row else int(row["human_score"]) for row in rows],
    )
    return {f"{name}/{q.id}": replace(q, id=f"{name}/{q.id}") for q in bank.values()}, graded


def read_corpus(data: Path, practice: Path = PRACTICE) -> Corpus:
    folders = [*(data / name for name in SETS), practice]
    banks, splits = zip(*(read_split(f.parent, f.name, "train") for f in folders), strict=True)
    graded = sum(splits[1:], splits[0])
    ids = [question_id.partition("/")[2] for question_id in graded.question_ids]
    parts = np.array([part_of(*row) for row in zip(ids, graded.texts, strict=True)])
    by_people = np.arange(len(graded)) < len(graded) - len(splits[-1])
    edited = np.zeros(len(graded), bool)
    edited[~by_people] = [row["minimal_edit"] == "1" for row in _rows(practice / "train.csv")]
    return Corpus(
        {question_id: question for bank in banks for question_id, question in bank.items()},
        training=graded[parts == "training"],
        small_edits=edited[parts == "training"],
        training_by_people=graded[(parts == "training") & by_people],
        held_out_questions=graded[(parts == "held_out_questions") & by_people],
    )
