import json
import random
import re
from dataclasses import replace

import pytest
import yaml
from quiz import QUESTION_FILE, QUESTIONS

from grader.errors import GraderError
from grader.questions.bank import Reference
from grader.questions.question_file import dump_questions, read_questions
from grader.review.question_edits import save_question

OWN = """\
# Week 3. Agreed with the other class.
title: Plants  # not a question
questions:
- id: 1.10  # as in the export
  context: &story >-  # shared below
    Two seedlings, 20 °C.
    One is in the dark.
  question: Why?   # reword next year
  scores: &scale
  - 0  # nothing
  - 1
  - 2  # light and food
  references:  # from the mark scheme
    # The best one.
    - score: 2  # generous
      text: |
        No light,
        no sugar.
    -
      # A common slip.
      id: water
      score: 0
      text: No water.  # both had some

# Second half.
- id: b
  context: *story
  question: "Is # a comment?"
  scores: *scale
  references: [{score: 0, text: No}]  # short
- {id: c, question: And then?, scores: [0, 1, 2]}  # last
- &base
  id: d
  question: What else?
  scores: [0, 1, 2]
  references:  # none yet
    # - score: 2
- id: e
  <<: *base
  question: Finally?"""
TEXTS = ["No", "1.10", 'a: "b" #c', "two\nlines", "- 🌱 é", "*star", "back\\slash"]
DUMPED = {key: question for key, question in QUESTIONS.items() if question.scores == (0, 1, 2)}
LAYOUTS = {
    "own": OWN,
    "windows": OWN.replace("\n", "\r\n"),
    "dumped": dump_questions(DUMPED),
    "json": json.dumps(yaml.safe_load(dump_questions(DUMPED))),
}


def shape(question):
    return replace(question, references=[(r.score, r.text, r.feedback) for r in question.references])


def changed(question, rng):
    references = [
        replace(r, feedback=rng.choice([r.feedback, "", *TEXTS]), score=rng.choice([r.score, 0.0]))
        for r in question.references
        if rng.random() < 0.7
    ]
    references += [Reference("", 2.0, f"{rng.choice(TEXTS)} {rng.random()}")] * rng.randrange(2)
    changes = {
        "question": rng.choice(TEXTS),
        "context": rng.choice(["", *TEXTS]),
        "scores": rng.choice([(0.0, 0.5, 1.0, 2.0), (0.0, 1.0, 2.0, 3.0)]),
        "points": rng.choice([None, 2.5]),
        "references": tuple(references),
    }
    return replace(question, **dict(rng.sample(sorted(changes.items()), rng.randint(1, 5))))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_edit_reads_back_and_keeps_the_other_questions_and_every_comment(tmp_path, layout):
    path, rng = tmp_path / "questions.yaml", random.Random(0)
    comments = re.findall(r"(?:^| )(# (?!a comment)[^\r\n]*)", LAYOUTS[layout])
    for _ in range(12):
        path.write_bytes(LAYOUTS[layout].encode())
        for _ in range(3):
            bank = read_questions(path)
            question = changed(rng.choice(list(bank.values())), rng)
            if rng.random() < 0.2:
                question = replace(question, id=f"new {len(bank)}")
            save_question(path, question)
            expected = {**bank, question.id: question}
            assert list(map(shape, read_questions(path).values())) == list(map(shape, expected.values()))
        text = path.read_bytes().decode()
        assert [comment for comment in comments if comment not in text] == []
        assert text.count("\r\n") == (text.count("\n") if layout == "windows" else 0)


def test_a_new_reference_only_adds_lines(tmp_path):
    path = tmp_path / "questions.yaml"
    path.write_text(before := QUESTION_FILE.read_text())
    question = QUESTIONS["1a"]
    save_question(path, replace(question, references=(*question.references, Reference("", 1, "Too dark."))))
    added = '      - score: 1\n        text: "Too dark."\n'
    assert added in path.read_text()
    assert path.read_text().replace(added, "") == before


def test_an_edit_that_would_break_an_alias_changes_nothing(tmp_path):
    path = tmp_path / "questions.yaml"
    path.write_text(before := OWN.replace("No water.", "&dry No water.").replace("What else?", "*dry"))
    with pytest.raises(GraderError, match="text editor"):
        save_question(path, replace(read_questions(path)["1.10"], references=()))
    assert path.read_text() == before
