"""Reads and writes `questions.yaml`."""

import difflib
from pathlib import Path
from typing import Any

import yaml

from grader.errors import GraderError
from grader.questions.bank import Question, QuestionBank, Reference
from grader.questions.yaml_tree import Node, read_tree
from grader.text import digest, fold_case, number_text, parse_number, quote_name

MAX_LEVELS = 201


class _Fault(Exception):
    def __init__(self, node: Node, message: str) -> None:
        super().__init__(f"line {node.line}: {message}")


def read_questions(path: Path) -> dict[str, Question]:
    """The questions of a file by id, in the file's order."""
    root = read_tree(Path(path))
    questions: dict[str, Question] = {}
    try:
        if root.kind == "text":
            raise _Fault(root, "there are no questions. The file starts with 'questions:' and lists them.")
        listed = root if root.kind == "list" else _fields(root, "the file", ("questions",))["questions"]
        for node in _list(listed, "questions"):
            question = _question(node)
            if questions.setdefault(question.id, question) is not question:
                raise _Fault(
                    node, f"the id {quote_name(question.id)} is used twice. Give each question its own."
                )
    except _Fault as fault:
        raise GraderError(f"{path}, {fault}") from None
    return questions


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
            references=[
                present(id=r.id, score=number(r.score), text=r.text, feedback=r.feedback or None)
                for r in q.references
            ],
        )
        for q in questions.values()
    ]
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump({"questions": listed}, Dumper=dumper, sort_keys=False, allow_unicode=True, width=110)


def _question(node: Node) -> Question:
    fields = _fields(node, "a question", ("id", "question", "scores"), ("context", "points", "references"))
    question_id = _text(fields["id"], "id")
    if not question_id.strip():
        raise _Fault(fields["id"], "the id is empty. Use the id that the responses have for this question.")
    scores = _scale(fields["scores"])
    points = _number(fields["points"], "points") if "points" in fields else None
    if points is not None and points < 0:
        raise _Fault(fields["points"], "'points' is negative. Write what the top score is worth.")
    references: dict[str, Reference] = {}
    for item in _list(fields["references"], "references") if "references" in fields else ():
        reference = _reference(item, question_id, scores)
        if references.setdefault(reference.id, reference) != reference:
            raise _Fault(item, "this reference repeats another's id, or its text. Remove or rename one.")
    return Question(
        id=question_id,
        question=_text(fields["question"], "question"),
        scores=scores,
        context=_text(fields["context"], "context") if "context" in fields else "",
        points=points,
        references=tuple(references.values()),
    )


def _scale(node: Node) -> tuple[float, ...]:
    typed = [_number(item, "scores") for item in _list(node, "scores")]
    scores = sorted(set(typed))
    # Demanding an order catches decimal commas, which YAML takes for separators: [0, 0,5, 1].
    if not 2 <= len(scores) <= MAX_LEVELS or typed not in (scores, scores[::-1]):
        raise _Fault(
            node, f"'scores' needs 2 to {MAX_LEVELS} different numbers in order, such as [0, 0.5, 1]."
        )
    return tuple(scores)


def _reference(node: Node, question_id: str, scores: tuple[float, ...]) -> Reference:
    fields = _fields(node, "a reference", ("score", "text"), ("id", "feedback"))
    score, text = _number(fields["score"], "score"), _text(fields["text"], "text")
    if score not in scores:
        raise _Fault(
            fields["score"],
            f"the score {number_text(score)} is not on the scale of question {quote_name(question_id)}. "
            f"Use one of {', '.join(map(number_text, scores))}.",
        )
    return Reference(
        id=_text(fields["id"], "id")
        if "id" in fields
        else f"{question_id}-{digest([score, fold_case(text)])[:8]}",
        score=score,
        text=text,
        feedback=_text(fields["feedback"], "feedback") if "feedback" in fields else "",
    )


def _fields(
    node: Node, what: str, needed: tuple[str, ...], optional: tuple[str, ...] = ()
) -> dict[str, Node]:
    """A mapping's values by key. An optional key that is left empty is absent."""
    known = needed + optional
    if node.kind != "mapping":
        raise _Fault(node, f"{what} needs lines such as '{needed[0]}: ...'. Check the dashes and indents.")
    fields = _merged(node)
    for key, value in fields.items():
        # The file's top level may hold other keys, such as a title or texts to be shared by alias.
        if key not in known and optional:
            close = difflib.get_close_matches(key, known, 1)
            remedy = f"Did you mean '{close[0]}'?" if close else f"Its keys are {', '.join(known)}."
            raise _Fault(value, f"{what} has no key {quote_name(key)}. {remedy}")
    for key in needed:
        if key not in fields:
            raise _Fault(node, f"{what} has no '{key}:'. Add it.")
    return {key: value for key, value in fields.items() if key in needed or not value.is_nothing}


def _merged(node: Node) -> dict[str, Node]:
    own: dict[str, Node] = {}
    for key, value in zip(node.items[::2], node.items[1::2], strict=True):
        name = key.text.strip().casefold()
        if name in own:
            raise _Fault(key, f"{quote_name(name)} comes twice. Remove one, or start a new item with '- '.")
        own[name] = value
    if shared := own.pop("<<", None):
        for base in shared.items if shared.kind == "list" else (shared,):
            if base.kind != "mapping":
                raise _Fault(base, "'<<' can only take in keys and values. Check what its alias names.")
            own = _merged(base) | own
    return own


def _list(node: Node, key: str) -> tuple[Node, ...]:
    if node.kind != "list" and not node.is_nothing:
        raise _Fault(node, f"'{key}' must be a list. Start each item with '- ', or put them in [brackets].")
    return tuple(item for item in node.items if not item.is_nothing)


def _text(node: Node, key: str) -> str:
    if node.kind != "text":
        raise _Fault(node, f"'{key}' must be a text. Put quotes around it.")
    if not node.text and not node.quoted:
        raise _Fault(node, f"'{key}' is empty. Fill it in, with quotes if it starts with '#'.")
    return node.text


def _number(node: Node, key: str) -> float:
    number = parse_number(node.text)
    if number is None:
        raise _Fault(node, f"'{key}' has something that is not a number. Write it like 2 or 0.5.")
    return number
