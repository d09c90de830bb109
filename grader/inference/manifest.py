"""Folders that carry a JSON manifest with a format version and their files' hashes."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from grader.errors import GraderError
from grader.files import file_hash
from grader.text import digest

MANIFEST = "manifest.json"
CHECKPOINT_FOLDER = "checkpoint"

_VERSIONS = {"bundle": 1, "checkpoint": 1}
_REMEDIES = {
    "bundle": "Copy the whole folder again, or make it anew with `grader export` or `grader train`.",
    "checkpoint": "Copy the whole folder again, or make it anew with `grader train`.",
}


def write_manifest(folder: Path, kind: str, content: Mapping[str, Any]) -> None:
    """Seal the folder's files. The card is left out, so that its owner may add to it."""
    files = {p.name: file_hash(p) for p in sorted(folder.iterdir()) if p.is_file() and p.suffix != ".md"}
    manifest = {"format": f"grader-{kind}", "format_version": _VERSIONS[kind], "files": files, **content}
    entries = [
        f" {json.dumps(k)}: {json.dumps(v)}" for k, v in {**manifest, "identity": digest(manifest)}.items()
    ]
    (folder / MANIFEST).write_text("{\n" + ",\n".join(entries) + "\n}\n", encoding="utf-8", newline="\n")


def read_manifest(folder: Path, kind: str) -> dict[str, Any]:
    """The manifest, once its format and every hash have been checked."""

    def damaged(cause: str) -> GraderError:
        return GraderError(f"{folder}: this {kind} is damaged: {cause}. {_REMEDIES[kind]}")

    if not (folder / MANIFEST).is_file():
        cause = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
        raise GraderError(f"{folder} is not a model {kind}: {cause}. Name a folder that `grader train` made.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        name, version = manifest["format"], int(manifest["format_version"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise damaged(f"{MANIFEST} cannot be read") from error
    if name != f"grader-{kind}":
        remedy = {
            "bundle": "Make a bundle of it with `grader export`.",
            "checkpoint": f"`grader train` leaves one in its output's '{CHECKPOINT_FOLDER}' folder.",
        }
        raise GraderError(f"{folder} is a {name}, not a {kind}. {remedy[kind]}")
    if version > _VERSIONS[kind]:
        raise GraderError(
            f"{folder}: this {kind} has format version {version}, and this grader reads up to "
            f"{_VERSIONS[kind]}. Upgrade to a newer grader."
        )
    if manifest.get("identity") != digest({k: v for k, v in manifest.items() if k != "identity"}):
        raise damaged(f"{MANIFEST} was changed")
    for file, expected in manifest["files"].items():
        if not (folder / file).is_file():
            raise damaged(f"{file} is missing")
        if file_hash(folder / file) != expected:
            advice = " (to grade with edited questions, pass a copy to --questions)" * file.endswith(".yaml")
            raise damaged(f"{file} was changed{advice}")
    return manifest


def _strangers(folder: Path) -> list[str]:
    """What the folder holds other than an unedited model of ours."""
    try:
        files = json.loads((folder / MANIFEST).read_bytes())["files"]
    except (OSError, ValueError, KeyError, TypeError):
        return sorted(path.name for path in folder.iterdir())
    found = []
    for path in sorted(folder.iterdir()):
        if path.name == CHECKPOINT_FOLDER and path.is_dir():
            found += [f"{path.name}/{name}" for name in _strangers(path)]
        elif (path.suffix == ".yaml" and file_hash(path) != files.get(path.name)) or path.name not in (
            *files,
            MANIFEST,
            "README.md",
            ".DS_Store",
        ):
            found.append(path.name)
    return found


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """An empty folder that takes the place of `folder` only when it is complete.

    `folder` may be absent, empty or an earlier model. Anything else in it would be lost, so it is refused.
    """

    def refuse_strangers() -> None:
        if folder.exists() and (strangers := _strangers(folder) if folder.is_dir() else [folder.name]):
            raise GraderError(
                f"{folder} holds something that is not part of a model ({', '.join(strangers[:3])}), and it "
                "would be lost. Move it away, or give -o a new folder."
            )

    try:
        refuse_strangers()
        target = folder.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        work = Path(tempfile.mkdtemp(prefix=f".{target.name}.", dir=target.parent))
        try:
            (work / "new").mkdir()
            yield work / "new"
            refuse_strangers()
            if target.exists():
                target.rename(work / "old")
            (work / "new").rename(target)
        finally:
            if (work / "old").exists() and not target.exists():
                (work / "old").rename(target)
            shutil.rmtree(work, ignore_errors=True)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise GraderError(f"Cannot write {folder}: {cause}. Give -o a folder that can be written.") from error
