"""The options that say how to read a file of answers, as one parameter."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Any

from grader.cli import options
from grader.responses.columns import DEFAULTS, ReadOptions

_OPTIONS = {
    "question_column": options.QuestionColumn,
    "response_column": options.ResponseColumn,
    "student_column": options.StudentColumn,
    "human_score_column": options.HumanScoreColumn,
    "platform_scores": options.PlatformScores,
    "sheet": options.Sheet,
    "skip_questions": options.SkipQuestion,
}


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Offer an option for each field of ReadOptions, and pass them to the command as `columns`."""

    @wraps(command)
    def gathering(**arguments: Any) -> None:
        chosen = {name: arguments.pop(name) for name in _OPTIONS}
        chosen["skip_questions"] = tuple(chosen["skip_questions"] or ())
        command(**arguments, columns=ReadOptions(**chosen))

    own = signature(command)
    parameters = [parameter for name, parameter in own.parameters.items() if name != "columns"]
    parameters += [
        Parameter(name, Parameter.KEYWORD_ONLY, default=getattr(DEFAULTS, name), annotation=option)
        for name, option in _OPTIONS.items()
    ]
    # Typer takes a command's options from these two attributes.
    gathering.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathering
