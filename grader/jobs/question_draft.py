"""Drafts a question file from a file of responses."""

import json
import re
from pathlib import Path

from grader.errors import GraderError
from grader.files import file_hash, refuse_overwrite, replacing
from grader.questions.matching import id_spelling
from grader.records import Kind, check_replaceable, seal_draft
from grader.responses.columns import DEFAULTS, ReadOptions, named_like
from grader.responses.platforms.reshape import Prompt
from grader.responses.reading import open_responses
from grader.tables.sheet import as_text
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


def draft_questions(
    responses: Path | str, output: Path | str | None = None, *, columns: ReadOptions = DEFAULTS
) -> tuple[Path, list[str]]:
    """Write a commented question file, `questions.yaml` beside the responses unless `output` is given.

    Returns its path, and the columns that were not taken for questions.
    """
    source = Path(responses)
    target = Path(output) if output else source.parent / "questions.yaml"
    refuse_overwrite(target, [source])
    prompts: dict[str, Prompt] = {}
    grades: dict[str, set[float]] = {}
    with open_responses(source, None, columns) as opened:
        for batch in opened.batches:
            table = batch.table
            ids = as_text(table["question_id"]).to_pylist()
            places = named_like(table.column_names, ["questiontext", "question", "prompt"])
            texts = as_text(table.column(places[0])).to_pylist() if places else ids
            for question_id, text, grade in zip(ids, texts, table["human_score"].to_pylist(), strict=True):
                if question_id.strip() and question_id not in prompts:
                    prompts[question_id] = opened.prompts.get(question_id) or Prompt(text)
                if grade is not None:
                    grades.setdefault(question_id, set()).add(grade)
            if len(prompts) > MAX_QUESTIONS:
                raise GraderError(
                    f"{source} has more than {MAX_QUESTIONS:,} question ids. "
                    "Name their column with --question-column."
                )
    if not prompts:
        raise GraderError(f"{source} has no answers, so there are no questions to draft. Export it again.")
    # Spellings that scoring takes for one id are one question.
    first = {id_spelling(name): name for name in reversed(prompts)}
    mark = file_hash(source)[:6]
    entries = [
        _entry(name.strip(), prompts[name], grades.get(name, set()), mark)
        for name in prompts
        if first[id_spelling(name)] == name
    ]
    text = _INTRODUCTION + "\n".join(entries) + "\n"
    with replacing(target) as draft:
        check_replaceable(target, Kind.DRAFT)
        draft.write_text(seal_draft(text), encoding="utf-8")
    return target, opened.passed_over


def _quoted(text: str) -> str:
    """JSON's strings are YAML's too, once the characters that YAML forbids or folds are escaped."""
    written = json.dumps(text, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda m: f"\\u{ord(m[0]):04x}", written)


def _scale(points: float | None, grades: set[float]) -> list[float]:
    """Every grade that the file has; else whole points where there are few, else wrong, partly and right."""
    whole = points is not None and points.is_integer() and 1 <= points <= 5
    top = points if whole and points else 2
    if grades and not whole and (len(grades) > 1 or max(grades) > top):
        return sorted(grades | {0})
    return sorted(grades | set(range(int(top) + 1)))


def _entry(question_id: str, prompt: Prompt, grades: set[float], mark: str) -> str:
    scale = _scale(prompt.points, grades)
    text = prompt.text.strip() or question_id
    unknown = text == question_id and len(text.split()) < 3
    if unknown:
        # A model knows a question by its text, and next week's Q1 must not pass for this week's.
        text = f"{text} of export {mark}"
    lines = [
        f"  - id: {_quoted(question_id)}",
        f"    question: {_quoted(text)}" + ("  # replace this with the question's text" if unknown else ""),
        f"    scores: [{', '.join(map(number_text, scale))}]",
        f"    points: {number_text(prompt.points)}" if prompt.points and prompt.points > 0 else "",
        "    references:",
        f"      # - score: {number_text(scale[-1])}",
        '      #   text: "An answer that deserves the top score."',
        '      #   feedback: "An optional comment."',
    ]
    return "".join(f"{line}\n" for line in lines if line)
