"""Drafts a question file from a file of responses."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from grader.errors import GraderError
from grader.files import file_hash, refuse_overwrite, replacing
from grader.questions.bank import Question
from grader.questions.matching import id_spelling, split_points
from grader.records import Kind, check_replaceable, seal_draft
from grader.responses.batches import Prompt
from grader.responses.columns import DEFAULTS, QUESTION_TEXT_NAMES, ReadOptions, named_like
from grader.responses.reading import open_responses
from grader.tables.sheet import as_text, is_filled
from grader.text import number_text

MAX_QUESTIONS = 10_000

_INTRODUCTION = """\
# Questions for grader. For each one, check the text and the scale, and add a model answer or a few:
# take away the "# " before the lines of a reference, and fill in its text.
# Until a question has a reference, or a model is trained on it, its answers all go to review.
#
#   question    the prompt. An export's columns are matched by this text or by the id
#   scores      the scale, lowest first. Half points work too: [0, 0.5, 1]
#   points      what the top score is worth in the gradebook (optional)
#   context     a scenario that the question is about (optional)
#   references  example answers for any of the scores. Students whose answers match one get its feedback

questions:
"""


@dataclass(frozen=True)
class Draft:
    """What a file of responses tells of its questions. They have no references yet."""

    questions: dict[str, Question]
    untitled: frozenset[str]
    """The ids of the questions whose text the file does not have, and which have a placeholder."""
    passed_over: list[str]
    """The columns that were not taken for questions."""
    has_students: bool


def draft_questions(
    responses: Path | str, output: Path | str | None = None, *, columns: ReadOptions = DEFAULTS
) -> tuple[Path, list[str]]:
    """Write a commented question file, `questions.yaml` beside the responses unless `output` is given.

    Returns its path, and the columns that were not taken for questions.
    """
    draft = make_draft(Path(responses), columns)
    return write_draft(draft, Path(responses), output), draft.passed_over


def make_draft(source: Path, columns: ReadOptions = DEFAULTS) -> Draft:
    prompts: dict[str, Prompt] = {}
    grades: dict[str, set[float]] = {}
    has_students = False
    with open_responses(source, None, columns) as opened:
        for batch in opened.batches:
            table = batch.table
            ids = as_text(table["question_id"]).to_pylist()
            places = named_like(table.column_names, QUESTION_TEXT_NAMES)
            texts = as_text(table.column(places[0])).to_pylist() if places else ids
            for question_id, text, grade in zip(ids, texts, table["human_score"].to_pylist(), strict=True):
                if question_id.strip() and question_id not in prompts:
                    prompts[question_id] = opened.prompts.get(question_id) or Prompt(text)
                if grade is not None:
                    grades.setdefault(id_spelling(question_id), set()).add(grade)
            if "student_id" in table.column_names:
                has_students = has_students or bool(is_filled(as_text(table["student_id"])).any())
            if len(prompts) > MAX_QUESTIONS:
                raise GraderError(
                    f"{source} has more than {MAX_QUESTIONS:,} question ids. "
                    "Name their column with --question-column."
                )
    if not prompts:
        raise GraderError(f"{source} has no answers, so there are no questions to draft. Export it again.")
    # Spellings that scoring takes for one id are one question.
    first = {id_spelling(name): name for name in reversed(prompts)}
    prompts = {name.strip(): prompt for name, prompt in prompts.items() if first[id_spelling(name)] == name}
    untitled = frozenset(name for name, prompt in prompts.items() if _is_untitled(name, prompt))
    # A question is known by its text, and next week's Q1 must not pass for this week's.
    placeholder = f" of export {file_hash(source)[:6]}"
    questions = {}
    for name, prompt in prompts.items():
        points = prompt.points or split_points(prompt.text)[1]
        text = name + placeholder if name in untitled else prompt.text.strip() or name
        scale = _scale(points, grades.get(id_spelling(name), set()))
        questions[name] = Question(name, text, scale, points=points if points and points > 0 else None)
    return Draft(questions, untitled, opened.passed_over, has_students)


def write_draft(draft: Draft, source: Path, output: Path | str | None = None) -> Path:
    """Replaces an unedited draft, and no other file."""
    target = Path(output) if output else source.parent / "questions.yaml"
    refuse_overwrite(target, [source])
    entries = [_entry(question, question.id in draft.untitled) for question in draft.questions.values()]
    with replacing(target) as path:
        check_replaceable(target, Kind.DRAFT)
        path.write_text(seal_draft(_INTRODUCTION + "\n".join(entries) + "\n"), encoding="utf-8")
    return target


def _is_untitled(question_id: str, prompt: Prompt) -> bool:
    bare = split_points(prompt.text.strip())[0] or question_id
    return bare == split_points(question_id)[0] and len(bare.split()) < 3


def _quoted(text: str) -> str:
    """JSON's strings are YAML's too, once the characters that YAML forbids or folds are escaped."""
    written = json.dumps(text, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda m: f"\\u{ord(m[0]):04x}", written)


def _scale(points: float | None, grades: set[float]) -> tuple[float, ...]:
    """Every grade that the file has; else whole points where there are few, else wrong, partly and right."""
    whole = points is not None and points.is_integer() and 1 <= points <= 5
    top = points if whole and points else 2
    if grades and not whole and (len(grades) > 1 or max(grades) > top):
        return tuple(sorted(grades | {0.0}))
    return tuple(sorted(grades | set(map(float, range(int(top) + 1)))))


def _entry(question: Question, untitled: bool) -> str:
    scale = question.scores
    hint = "  # the export does not have the question's text: type it here" if untitled else ""
    lines = [
        f"  - id: {_quoted(question.id)}",
        f"    question: {_quoted(question.question)}{hint}",
        f"    scores: [{', '.join(map(number_text, scale))}]",
        f"    points: {number_text(question.points)}" if question.points else "",
        "    references:",
        f"      # - score: {number_text(scale[-1])}",
        '      #   text: "An answer that deserves the top score."',
        '      #   feedback: "An optional comment."',
    ]
    return "".join(f"{line}\n" for line in lines if line)
