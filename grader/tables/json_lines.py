"""JSON Lines, with one object a line, and JSON arrays of objects.

pyarrow's reader turns texts that look like dates into timestamps, and stops at a numeric answer.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import islice
from typing import Any, BinaryIO, TextIO

import numpy as np
import pyarrow as pa

from grader.errors import GraderError
from grader.tables.archives import Source, open_as_text
from grader.tables.sheet import Chunk, Sheet, check_width
from grader.text import normalise_header

MAX_ARRAY = 256 << 20

Records = Iterable[tuple[int, dict[str, Any]]]

# Decimal keeps an id such as 1.10 as it was written.
_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=lambda _: None)


@contextmanager
def open_json(path: Source, chunk_rows: int) -> Iterator[Sheet]:
    with open_as_text(path) as file:
        read = _reader(file, path)
        # A key may first appear on the last line, so the columns take a pass of their own.
        kinds: dict[str, set[type]] = {}
        total = 0
        for _, record in read():
            total += 1
            for key, value in record.items():
                inexact = type(value) is int and abs(value) >= 1 << 63
                kinds.setdefault(key, set()).add(str if inexact else type(value))
            check_width(str(path), len(kinds))
        if not kinds:
            raise GraderError(f"{path} is empty. It needs a JSON object for each answer.")
        types = {key: _type(key, found - {type(None)}) for key, found in kinds.items()}

        def chunks() -> Iterator[Chunk]:
            records = iter(read())
            while batch := list(islice(records, max(1, min(chunk_rows, (1 << 20) // len(types))))):
                columns = {key: _column([r.get(key) for _, r in batch], type) for key, type in types.items()}
                yield Chunk(pa.table(columns), np.array([number for number, _ in batch]), total)

        yield Sheet(str(path), "JSON Lines", list(types), chunks())


def _reader(file: TextIO, path: Source) -> Callable[[], Records]:
    """A function that goes through the numbered objects from the start. Only an array is held in memory."""
    first = next((line for line in iter(lambda: file.readline(MAX_ARRAY), "") if line.strip()), "").strip()
    is_array = first.startswith("[")
    if first and (is_array or first == "{" or (path.suffix.lower() == ".json" and not file.read(99).strip())):
        records = list(enumerate(_array(file, path), 1))
        return lambda: records
    return lambda: _lines(file, path)


def _array(file: TextIO, path: Source) -> list[dict[str, Any]]:
    if file.buffer.seek(0, os.SEEK_END) > MAX_ARRAY:
        raise GraderError(
            f"{path} is past the limit of {MAX_ARRAY >> 20} MB for an array. Save it as JSON Lines."
        )
    file.seek(0)
    try:
        value = _DECODER.decode(file.read())
    except UnicodeError:
        raise
    except (ValueError, RecursionError) as error:
        raise GraderError(
            f"{path}, line {getattr(error, 'lineno', 1)}: this is not a whole JSON array. "
            "Write one array of objects, or one object on each line."
        ) from None
    if isinstance(value, dict):
        # Web services put the array under a key, as in {"responses": [...]}.
        inside = [item for item in value.values() if item and _are_objects(item)]
        value = inside[0] if len(inside) == 1 else [value]
    if not _are_objects(value):
        raise GraderError(f"{path} is not an array of objects. Write a JSON object for each answer.")
    return value


def _are_objects(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _lines(file: TextIO, path: Source) -> Records:
    file.seek(0)
    for number, line in enumerate(file, 1):
        if line.strip():
            try:
                record = _DECODER.decode(line)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise GraderError(
                    f"{path}, line {number} is not a whole JSON object. Write one object on each line."
                )
            yield number, record


def _type(key: str, kinds: set[type]) -> pa.DataType:
    if kinds == {bool}:
        return pa.bool_()
    if kinds == {int}:
        return pa.int64()
    if kinds & {list, dict}:
        return pa.json_()
    as_typed = normalise_header(key).endswith(("id", "question", "response", "answer"))
    return pa.float64() if kinds and kinds <= {int, Decimal} and not as_typed else pa.string()


def _column(values: list[Any], type: pa.DataType) -> pa.Array:
    def text(value: Any) -> str:
        bare = type == pa.string() and isinstance(value, str | Decimal)
        written = str(value) if bare else json.dumps(value, ensure_ascii=False, default=float)
        # JSON can hold half of an emoji, which Arrow cannot.
        return written if written.isascii() else written.encode(errors="replace").decode()

    if type in (pa.bool_(), pa.int64()):
        return pa.array(values, type)
    convert = float if type == pa.float64() else text
    return pa.array([None if value is None else convert(value) for value in values], type)


def write_json_lines(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    for table in tables:
        nested = [field.name for field in table.schema if field.type == pa.json_()]
        floats = [field.name for field in table.schema if pa.types.is_floating(field.type)]
        for record in table.to_pylist():
            record |= {name: json.loads(record[name] or "null") for name in nested}
            record |= {name: None for name in floats if record[name] != record[name]}
            file.write(encode(record).encode() + b"\n")
