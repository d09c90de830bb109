"""Zipped and gzipped downloads. They are unpacked in memory, to keep answers out of temporary folders."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, Any, TextIO, cast

from grader.errors import GraderError
from grader.files import open_text
from grader.text import quote_name

ARCHIVES = (".zip", ".gz")
ZIP_MAGIC = b"PK\x03\x04"
MAX_UNPACKED = 1 << 30

_GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True)
class Unpacked:
    """The table in an archive, with as much of a `Path` as the readers use."""

    archive: Path
    suffix: str
    content: bytes = field(repr=False)

    def __str__(self) -> str:
        return str(self.archive)

    def open(self, mode: str = "r", encoding: str | None = None, newline: str | None = None) -> IO[Any]:
        file = io.BytesIO(self.content)
        return file if "b" in mode else io.TextIOWrapper(file, encoding, newline=newline)


Source = Path | Unpacked


def open_as_text(source: Source) -> TextIO:
    return open_text(cast(Path, source))  # It only calls `open`.


def unpack(path: Path, suffixes: Collection[str]) -> Source:
    """The one file in an archive that has one of these extensions, or `path` itself if it is no archive."""
    with path.open("rb") as file:
        magic = file.read(4)
    try:
        if magic.startswith(_GZIP_MAGIC):
            name = path.with_suffix("") if path.suffix.lower() == ".gz" else path
            return Unpacked(path, name.suffix, _gunzip(path))
        if path.suffix.lower() == ".zip" and magic.startswith(b"PK"):
            with zipfile.ZipFile(path) as archive:
                return _unzip(archive, path, suffixes)
    # zipfile raises RuntimeError for a password, and for a compression method that it lacks.
    except (EOFError, RuntimeError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error):
        raise GraderError(
            f"{path} is not a whole archive, or has a password. Download it again, or unpack it."
        ) from None
    return path


def members(archive: zipfile.ZipFile, suffixes: Collection[str]) -> list[zipfile.ZipInfo]:
    """The files with these extensions, without the hidden ones that macOS adds."""
    names = ((member, PurePosixPath(member.filename)) for member in archive.infolist() if not member.is_dir())
    return [member for member, name in names if name.suffix.lower() in suffixes and name.name[0] != "."]


def _gunzip(path: Path) -> bytes:
    with gzip.open(path) as file:
        # The size that gzip records wraps around at 4 GB. Seeking finds the true one, and holds nothing.
        _check_size(file.seek(MAX_UNPACKED + 1), path)
        file.seek(0)
        return file.read()


def _unzip(archive: zipfile.ZipFile, path: Path, suffixes: Collection[str]) -> Unpacked:
    tables = members(archive, suffixes)
    if not tables:
        raise GraderError(f"{path} holds no table. Give an archive with a CSV, xlsx, JSON or Parquet file.")
    if len(tables) > 1:
        raise GraderError(
            f"{path} holds {len(tables)} tables, such as {quote_name(tables[0].filename)} and "
            f"{quote_name(tables[1].filename)}. Unpack it, and give one of them or their folder."
        )
    _check_size(tables[0].file_size, path)
    return Unpacked(path, PurePosixPath(tables[0].filename).suffix, archive.read(tables[0]))


def _check_size(size: int, path: Path) -> None:
    if size > MAX_UNPACKED:
        raise GraderError(
            f"{path} unpacks to more than the limit of 1 GB. Unpack it, and give the table itself."
        )
