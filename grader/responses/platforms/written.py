"""Which of an export's questions take written answers, where the question file does not list them.

Their answers go to review, so that a mistyped question cannot drop out of a total unseen. In doubt, a
question is written: the teacher can skip one that is not, but cannot miss what they never see.
"""

import re
from collections import Counter
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from grader.questions.matching import split_header, split_points
from grader.responses.columns import is_instruction, is_personal
from grader.responses.platforms.catalogue import Slot, plain_column
from grader.responses.platforms.items import Item
from grader.responses.platforms.markup import cannot_be_seen
from grader.tables.sheet import as_text, flags, is_filled
from grader.text import fold_case

_SENTENCE_WORDS = 4
_MAX_CHOICES = 8
_MIN_ANSWERS_TO_TELL = 8
_NUMBERED = re.compile(r"(q|question|response|answer|task|problem|part)? ?\d[\w.]*\)?")


def is_written(item: Item, *, drafting: bool) -> bool:
    """When `drafting` a question file, essays count although the platform already has points for them."""
    platform = item.platform
    if item.lists_its_answers or (item.kinds and item.kinds <= set(platform.choices)):
        return False
    if item.ungraded.any() or ("kind" in item.slot and not item.other_kind):
        return True
    if "kind" in item.slot or flags(pc.match_substring_regex(item.cells("right"), r"[^\s-]")).any():
        return False
    answered = is_filled(item.responses)
    answers, earned = item.responses.filter(answered), item.earned[answered]
    words, choice = _mean_words(answers), _look_like_choices(answers)
    # An essay that nobody has read yet can show 0 points, like a wrong choice.
    if item.counts.any() and (earned == 0).all():
        return True
    essay = words >= _SENTENCE_WORDS and not choice and (drafting or (earned == 0).any())
    graded = (earned > 0).any() and (earned == earned).all()
    if choice or (graded and not essay):
        return False
    return not platform.form or _is_a_question(item.text or item.key, answers, words)


def takes_text(item: Item) -> bool:
    """Whether the export says that this is a question with blanks to fill in."""
    return not item.kinds.isdisjoint(item.platform.fill_in)


def stray_answers(table: pa.Table, owned: Collection[int]) -> list[Slot]:
    """Columns of sentences that a platform's layout does not account for, as when a header was retyped."""
    found = []
    for at, header in enumerate(table.column_names):
        if at not in owned and not is_personal(header):
            cells = as_text(table.column(at))
            cells = cells.filter(is_filled(cells))
            # Only words of letters count, because a date can take six.
            words = pc.mean(pc.count_substring_regex(cells, r"\pL{2,}")).as_py() or 0
            if words > _SENTENCE_WORDS and len(cells.unique()) > max(1, len(cells) // 2):
                found.append(plain_column(table.column_names, at))
    return found


def _mean_words(answers: pa.Array) -> float:
    # Chinese and Japanese have no spaces, and about two characters to a word.
    words = pc.count_substring_regex(answers, r"[\p{Han}\p{Hiragana}\p{Katakana}]{1,2}|\S+")
    return pc.mean(words).as_py() or 0


def _look_like_choices(answers: pa.Array) -> bool:
    """Choices are few, are picked more than once, and are always spelt the same."""
    if len(answers.unique()) > _MAX_CHOICES:
        return False
    counts = Counter(answers.to_pylist())
    if counts and counts.keys() <= {"True", "False"}:
        return True
    if len(answers) < _MIN_ANSWERS_TO_TELL or len(counts) > len(answers) // 2:
        return False
    spellings = {text.casefold().strip(" .") for text in counts}
    rare = [text for text, count in counts.items() if count == 1 and len(text.split()) >= _SENTENCE_WORDS]
    return len(spellings) == len(counts) and len(rare) <= max(1, len(answers) // 10)


def _is_a_question(header: str, answers: pa.Array, words: float) -> bool:
    """Whether a form's column asks about the subject. The others hold names, groups, dates and the like."""
    text, points = split_points(header)
    label = fold_case(text.replace("_", " "))
    if points:
        return True
    if is_personal(split_header(label)[1] or label, long_answers=words >= 6):
        return False
    if words >= _SENTENCE_WORDS or cannot_be_seen(answers).true_count:
        return True
    asks = label.endswith("?") or len(label.split()) >= 4 or is_instruction(label)
    return bool(_NUMBERED.fullmatch(split_header(label)[0])) or (asks and words > 0)
