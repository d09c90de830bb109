"""The one exception that callers need to catch, and how other faults of theirs become it."""

import errno
import inspect
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin

_Class = TypeVar("_Class", bound=type)


class GraderError(Exception):
    """A problem that the user can fix. The message names the file, the place, the cause and the remedy.

    It never quotes a student's answer.
    """


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a missing optional dependency into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise GraderError(
            f"This needs the package '{error.name}', which is not installed. "
            f'In a clone of grader, run: pip install ".[{extra}]"'
        ) from error


@contextmanager
def explaining_path_errors() -> Iterator[None]:
    """The last resort for a path that the system refuses, wherever that is first noticed."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        # Before Python 3.13, `Path.resolve` turns the OSError of a symlink loop into a RuntimeError.
        cause = error if isinstance(error, OSError) else error.__context__
        if not isinstance(cause, OSError) or not cause.filename:
            raise
        remedy = "Mend or remove the link" if cause.errno == errno.ELOOP else "Check the name and permissions"
        raise GraderError(f"Cannot use {cause.filename}: {cause.strerror}. {remedy}.") from None


def checked(public: Any) -> Any:
    """A public function or class that refuses arguments which do not fit its signature and annotations."""
    if not inspect.isclass(public):
        function = _checking(public, public.__name__)
        function.__module__ = "grader"  # Pickle looks a function up by its module and name.
        return function
    if not issubclass(public, Exception) and not hasattr(public.__init__, "__wrapped__"):
        public.__init__ = _checking(public.__init__, public.__name__)  # type: ignore[method-assign]
    return public


def with_checked_methods(public: _Class) -> _Class:
    """For a class whose public methods take plain values, and none of them is called once a row."""
    for key, method in list(vars(public).items()):
        if inspect.isfunction(method) and not key.startswith("_"):
            setattr(public, key, _checking(method, f"{public.__name__}.{key}"))
    return public


def _checking(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    signature = inspect.signature(function)

    @wraps(function)
    def call(*positional: Any, **named: Any) -> Any:
        remedy = f"See help(grader.{name})."
        try:
            arguments = signature.bind(*positional, **named).arguments
        except TypeError as error:
            raise GraderError(f"grader.{name}: {error}. {remedy}") from None
        for key, value in arguments.items():
            parameter = signature.parameters[key]
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            if not _fits(value, parameter.annotation):
                # Only a number is shown, since any other value may be a student's answer.
                given = value if isinstance(value, Real) else f"this {type(value).__name__}"
                raise GraderError(
                    f"grader.{name}: '{key}' takes {_describe(parameter.annotation)}, not {given}. {remedy}"
                )
        with explaining_path_errors():
            return function(*positional, **named)

    return call


_SCALARS: dict[object, tuple[str, Callable[[Any], bool]]] = {
    NoneType: ("None", lambda value: value is None),
    bool: ("True or False", lambda value: isinstance(value, Integral) or type(value).__name__ == "bool"),
    # Every whole number in the API is a count, an index or a seed.
    int: ("a whole number from 0 up", lambda value: isinstance(value, Integral) and 0 <= int(value) < 2**63),
    float: ("a number", lambda value: isinstance(value, Real)),
    str: ("a string", lambda value: isinstance(value, str) and "\0" not in value),
    Path: ("a path", lambda value: isinstance(value, str | os.PathLike) and "\0" not in str(value)),
}


def _fits(value: object, annotation: Any) -> bool:
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if kind in _SCALARS:
        return _SCALARS[kind][1](value)
    if isinstance(kind, str):  # A class that is imported for type checkers only.
        return not kind.isidentifier() or kind in (base.__name__ for base in type(value).__mro__)
    if not isinstance(kind, type) or kind in (Any, inspect.Parameter.empty):
        return True
    if kind.__name__ == "Table":  # A pandas or Polars frame converts to an Arrow table.
        return hasattr(value, "__arrow_c_stream__") and hasattr(value, "columns")
    if parts and issubclass(kind, Mapping):
        return isinstance(value, Mapping) and all(_fits(item, parts[1]) for item in value.values())
    if parts and issubclass(kind, Collection):
        return isinstance(value, list | tuple | set) and all(_fits(item, parts[0]) for item in value)
    return isinstance(value, kind)


def _describe(annotation: Any) -> str:
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Union, UnionType):
        return " or ".join(_describe(part) for part in parts if part is not str or Path not in parts)
    if kind in _SCALARS:
        return _SCALARS[kind][0]
    if parts and isinstance(kind, type) and issubclass(kind, Collection):
        container, item = ("dict", parts[1]) if issubclass(kind, Mapping) else ("list", parts[0])
        return f"a {container} in which each is {_describe(item)}"
    return f"a {getattr(kind, '__name__', kind)}"
