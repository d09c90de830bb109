"""Parquet."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from grader.errors import GraderError
from grader.tables.archives import Source
from grader.tables.sheet import Chunk, Sheet, check_width, without_views


@contextmanager
def _decoding(path: Source) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError):
        raise GraderError(f"{path} is not a whole Parquet file. Copy or export it again.") from None


def row_groups(path: Path) -> list[int]:
    """The number of rows in each row group."""
    with _decoding(path):
        metadata = pq.read_metadata(path)
    return [metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)]


@contextmanager
def open_parquet(path: Source, chunk_rows: int, group: int | None = None) -> Iterator[Sheet]:
    with _decoding(path):
        readable = path if isinstance(path, Path) else pa.BufferReader(path.content)
        # With a buffer and no read-ahead, memory does not grow with the size of a row group.
        file = pq.ParquetFile(readable, buffer_size=1 << 20, pre_buffer=False)
    schema, total = file.schema_arrow, file.metadata.num_rows

    def chunks() -> Iterator[Chunk]:
        start = first = 1 + sum(file.metadata.row_group(at).num_rows for at in range(group or 0))
        with _decoding(path):
            for batch in file.iter_batches(chunk_rows, None if group is None else [group], use_threads=False):
                yield Chunk(without_views(pa.table(batch)), np.arange(start, start + batch.num_rows), total)
                start += batch.num_rows
        if start == first:
            yield Chunk(without_views(schema.empty_table()), np.arange(0), total)

    with file:
        check_width(str(path), len(schema))
        yield Sheet(str(path), "Parquet", schema.names, chunks())


def write_parquet(tables: Iterable[pa.Table], path: Path, about: str = "") -> None:
    tables = iter(tables)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema.with_metadata({"grader": about} if about else {})) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
