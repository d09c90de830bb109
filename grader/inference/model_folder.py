"""Replacing a model's folder, so that neither a kill nor a user's own file in it loses anything."""

import json
import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from grader.errors import GraderError
from grader.files import file_hash, locked
from grader.inference.manifest import CHECKPOINT_FOLDER, MANIFEST

CARD = "README.md"
GENERATED_CARD = "README.generated.md"
"""Takes the generated card where the owner has rewritten CARD."""

_UNSEALED = (MANIFEST, CARD, GENERATED_CARD, ".DS_Store")


def _scratch(target: Path) -> Path:
    return target.parent / f".{target.name}.partial"


def _between_renames(scratch: Path, target: Path) -> bool:
    return not target.exists() and (scratch / "old").exists() and (scratch / "new").exists()


def current(folder: Path) -> Path:
    """`folder`, or where its model waits between the two renames of `replacing` (or after a kill there)."""
    target = Path(os.path.realpath(folder))
    scratch = _scratch(target)
    return scratch / "old" if _between_renames(scratch, target) else folder


@contextmanager
def replacing(folder: Path, ours: Collection[str] = ()) -> Iterator[Path]:
    """An empty folder that takes the place of `folder` only when it is complete.

    `folder` may be absent, empty or an earlier model, which without a manifest is the files in `ours`.
    Anything else in it would be lost, so it is refused.
    The draft has a fixed name, so each run clears away what a killed one left.
    """
    try:
        target = Path(os.path.realpath(folder))
        scratch = _scratch(target)
        with locked(folder):
            for leftover in (scratch, *_scratch_of_0_1_0(target)):
                _clear(leftover, target)
            _refuse_foreign_files(folder, ours)
            try:
                scratch.mkdir(0o700)
                (scratch / "new").mkdir()
                yield scratch / "new"
                _refuse_foreign_files(folder, ours)
                for path in filter(Path.is_file, (scratch / "new").rglob("*")):
                    with path.open("rb+") as file:
                        os.fsync(file.fileno())
                if target.exists():
                    shutil.copymode(target, scratch / "new")
                    target.rename(scratch / "old")
                (scratch / "new").rename(target)
            finally:
                _clear(scratch, target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise GraderError(f"Cannot write {folder}: {cause}. Give -o a folder that can be written.") from error


def _clear(scratch: Path, target: Path) -> None:
    if _between_renames(scratch, target):
        (scratch / "old").rename(target)
    shutil.rmtree(scratch, ignore_errors=True)


def _scratch_of_0_1_0(target: Path) -> list[Path]:
    """That release gave its drafts random names, so those of killed runs are still there."""
    pattern = re.compile(rf"\.{re.escape(target.name)}\.[a-z0-9_]{{8}}")
    named = (path for path in target.parent.iterdir() if pattern.fullmatch(path.name) and path.is_dir())
    return [path for path in named if {part.name for part in path.iterdir()} in ({"new"}, {"new", "old"})]


def _refuse_foreign_files(folder: Path, ours: Collection[str]) -> None:
    found = _foreign_files(folder) if folder.is_dir() else [folder.name] * folder.exists()
    if names := [name for name in found if name not in ours]:
        raise GraderError(
            f"{folder} holds something that is not part of a model ({', '.join(names[:3])}), and it "
            "would be lost. Move it away, or give -o a new folder."
        )


def _foreign_files(folder: Path) -> list[str]:
    """What the folder holds other than an unedited model of ours."""
    try:
        sealed = json.loads((folder / MANIFEST).read_bytes())["files"]
    except (OSError, ValueError, KeyError, TypeError):
        return sorted(path.name for path in folder.iterdir())
    found = []
    for path in sorted(folder.iterdir()):
        if path.name == CHECKPOINT_FOLDER and path.is_dir():
            found += [f"{path.name}/{name}" for name in _foreign_files(path)]
            continue
        edited = path.suffix == ".yaml" and file_hash(path) != sealed.get(path.name)
        if edited or path.name not in (*sealed, *_UNSEALED):
            found.append(path.name)
    return found
