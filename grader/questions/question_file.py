"""Reads and writes `questions.yaml`."""

import difflib
import re
from pathlib import Path
from typing import Any

import msgspec
import yaml

from grader.errors import GraderError
from grader.files import open_text, reading
from grader.questions.bank import Question, QuestionBank, Reference
from grader.questions.yaml_text import LineError, compose, descend, items, to_builtins
from grader.text import digest, fold_case, number_text, parse_number, quote_name

MAX_BYTES = 64 << 20
MAX_LEVELS = 201

_WRONG_TYPE = {
    "str": "must be a text. Put quotes around it.",
    "array": "must be a list. Start each item with '- ', or put them in [brackets].",
    "number": "has something that is not a number. Write it like 2 or 0.5.",
}


class _Number(float):
    """A number as people type it, which msgspec leaves to `_decode_number`."""


class _ReferenceEntry(msgspec.Struct, forbid_unknown_fields=True):
    score: _Number
    text: str
    id: str | None = None
    feedback: str = ""


class _QuestionEntry(msgspec.Struct, forbid_unknown_fields=True):
    id: str
    question: str
    scores: list[_Number]
    context: str = ""
    points: _Number | None = None
    tolerance: _Number | None = None
    references: list[_ReferenceEntry] = []


def read_questions(path: Path, text: str | None = None) -> dict[str, Question]:
    """The questions of a file by id, in the file's order. Where its `text` is given, the file is not read."""
    try:
        root = compose(_read(Path(path)) if text is None else text, path)
        # The top level may hold other keys, such as a title or texts to be shared by alias.
        listed = descend(root, ["questions"]) if isinstance(root, yaml.MappingNode) else root
        if listed is root and not isinstance(root, yaml.SequenceNode):
            raise LineError(root, "there are no questions. The file starts with 'questions:' and lists them.")
        return _questions(listed)
    except LineError as error:
        raise GraderError(f"{path}, {error}") from None
    except RecursionError:
        raise GraderError(
            f"{path} has an alias inside what it refers to, or a long chain of them. Use fewer."
        ) from None


def questions_beside(*folders: Path) -> Path | None:
    """The `questions.yaml` in the first of these folders that has one."""
    paths = (folder / name for folder in folders for name in ("questions.yaml", "questions.yml"))
    return next((path for path in paths if path.exists()), None)


def dump_questions(questions: QuestionBank) -> str:
    """The text of a file that reads back as exactly these questions."""

    def number(value: float) -> float:
        return int(value) if float(value).is_integer() else float(value)

    def present(**fields: Any) -> dict[str, Any]:
        return {key: value for key, value in fields.items() if value is not None}

    listed = [
        present(
            id=q.id,
            context=q.context or None,
            question=q.question,
            scores=[number(score) for score in q.scores],
            points=None if q.points is None else number(q.points),
            tolerance=None if q.tolerance is None else number(q.tolerance),
            references=[
                present(id=r.id, score=number(r.score), text=r.text, feedback=r.feedback or None)
                for r in q.references
            ],
        )
        for q in questions.values()
    ]
    return yaml.dump(
        {"questions": listed}, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=110
    )


def _read(path: Path) -> str:
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise GraderError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB. Split it.")
        with open_text(path) as file:
            return file.read()


def _questions(listed: yaml.Node) -> dict[str, Question]:
    if not isinstance(listed, yaml.SequenceNode) and listed.value:
        raise LineError(listed, f"'questions' {_WRONG_TYPE['array']}")
    questions: dict[str, Question] = {}
    for node in items(listed):
        try:
            entry = msgspec.convert(to_builtins(node), _QuestionEntry, dec_hook=_decode_number)
        except msgspec.ValidationError as error:
            raise _in_plain_words(str(error), node) from None
        if entry.id in questions:
            raise LineError(node, f"the id {quote_name(entry.id)} is used twice. Give each question its own.")
        questions[entry.id] = _question(entry, node)
    return questions


def _decode_number(_: type, value: object) -> _Number:
    number = parse_number(value) if isinstance(value, str) else None
    if number is None:
        raise ValueError("Expected `number`")
    return _Number(number)


def _in_plain_words(error: str, question: yaml.Node) -> LineError:
    """msgspec's errors are texts, such as "Expected `str`, got `array` - at `$.references[0].text`"."""
    problem, _, where = error.partition(" - at `$")
    steps = [key or int(index) for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", where)]
    what, entry = ("a reference", _ReferenceEntry) if len(steps) > 1 else ("a question", _QuestionEntry)
    keys, name = entry.__struct_fields__, problem.split("`")[1]
    if "unknown field" in problem:
        close = difflib.get_close_matches(name, keys, 1)
        remedy = f"Did you mean '{close[0]}'?" if close else f"Its keys are {', '.join(keys)}."
        steps, message = [*steps, name], f"{what} has no key {quote_name(name)}. {remedy}"
    elif "missing" in problem:
        steps, message = (
            [*steps, name],
            f"{what} has no '{name}:'. Fill it in, with quotes if it starts with '#'.",
        )
    elif name == "object":
        message = f"{what} needs lines such as '{keys[0]}: ...'. Check the dashes and indents."
    else:
        key = next(step for step in reversed(steps) if isinstance(step, str))
        message = f"'{key}' {_WRONG_TYPE[name.split()[0]]}"
    return LineError(descend(question, steps), message)


def _question(entry: _QuestionEntry, node: yaml.Node) -> Question:
    def fault(message: str, *steps: str | int) -> LineError:
        return LineError(descend(node, steps), message)

    if not entry.id.strip():
        raise fault("the id is empty. Use the id that the responses have for this question.", "id")
    scores = sorted(set(map(float, entry.scores)))
    # Demanding an order catches decimal commas, which YAML takes for separators: [0, 0,5, 1].
    if not 2 <= len(scores) <= MAX_LEVELS or entry.scores not in (scores, scores[::-1]):
        raise fault(
            f"'scores' needs 2 to {MAX_LEVELS} different numbers in order, such as [0, 0.5, 1].", "scores"
        )
    if entry.points is not None and entry.points < 0:
        raise fault("'points' is negative. Write what the top score is worth.", "points")
    if entry.tolerance is not None and entry.tolerance < 0:
        raise fault("'tolerance' is negative. Write how far a number may be from a reference's.", "tolerance")
    references: dict[str, Reference] = {}
    for at, given in enumerate(entry.references):
        score = float(given.score)
        if score not in scores:
            message = (
                f"the score {number_text(score)} is not on the scale of question {quote_name(entry.id)}. "
                f"Use one of {', '.join(map(number_text, scores))}."
            )
            raise fault(message, "references", at, "score")
        key = f"{entry.id}-{digest([score, fold_case(given.text)])[:8]}" if given.id is None else given.id
        reference = Reference(key, score, given.text, given.feedback)
        if references.setdefault(key, reference) != reference:
            raise fault(
                "this reference repeats another's id, or its text. Remove or rename one.", "references", at
            )
    points, tolerance = (None if n is None else float(n) for n in (entry.points, entry.tolerance))
    return Question(
        entry.id, entry.question, tuple(scores), entry.context, points, tuple(references.values()), tolerance
    )
