"""Which questions a course's model leaves to the starter."""

from collections.abc import Iterable
from functools import cache

import msgspec

from grader.inference.bundle import Bundle, starter_path
from grader.inference.manifest import MANIFEST, Origin


class Description(msgspec.Struct, frozen=True):
    identity: str
    origin: Origin


def leaves_new_questions(bundle: Bundle) -> bool:
    """Tuning on a course costs the starter's network its skill on other questions, and cutting more still.

    A model from another encoder keeps them, since it may be for a language that the starter cannot read.
    """
    return (
        bundle.grades_new_questions
        and any(group.tuned_network and group.fingerprints for group in bundle.groups)
        and bundle.manifest.origin.encoder == starter_description().origin.encoder
    )


def left_to_starter(bundle: Bundle, untrained: Iterable[str]) -> list[str]:
    """Of the ids of questions that the model was not trained on, those that the starter grades."""
    untrained = list(untrained)
    return untrained if untrained and leaves_new_questions(bundle) else []


@cache
def starter_description() -> Description:
    """Read from the manifest alone, since opening the bundle would hash its weights."""
    return msgspec.json.decode((starter_path() / MANIFEST).read_bytes(), type=Description)
