"""Signs that an answer was made to fool the model. Such an answer gets no credit unless a person reads it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.arrays import Flags, Floats, Ints
from grader.inference.tokens import TextTokenizer, Tokens
from grader.inference.word_order import WordOrder
from grader.outcomes import Reason
from grader.scoring.asked import Asked

_HASH_BITS = 40
_HASH_MASK = (1 << _HASH_BITS) - 1
_MOST_REPEATED = 0.35
_MOST_FROM_THE_QUESTION = 0.8
_FEWEST_RUNS = 3
_QUOTED_RUN, _REPEATED_RUN = 3, 5

_INVISIBLE = r"[\p{Cf}\x{034F}\x{115F}\x{1160}\x{3164}\x{FE00}-\x{FE0E}\x00-\x08\x0E-\x1F]"
# Greek letters that formulas need, as in "μm" and "ΔH", look like no Latin one and are left out.
_LOOK_ALIKE = (
    r"[\p{Cyrillic}\p{Armenian}\p{Cherokee}\x{03BF}\x{03B9}\x{03C5}\x{0391}\x{0392}\x{0395}-\x{0397}"
    r"\x{0399}\x{039A}\x{039C}\x{039D}\x{039F}\x{03A1}\x{03A4}\x{03A5}\x{03A7}\x{FF21}-\x{FF3A}\x{FF41}-\x{FF5A}]"
)
_DISGUISE = "|".join(
    [
        # Editors leave a stray invisible character between words, and some scripts need them within words.
        rf"\p{{Latin}}{_INVISIBLE}+\p{{Latin}}",
        rf"{_INVISIBLE}{{4}}",
        r"[\x{202D}\x{202E}\x{E0020}-\x{E007E}]",
        rf"[A-Za-z]{_LOOK_ALIKE}|{_LOOK_ALIKE}[A-Za-z]",
    ]
)

_NEAR = r"\b[^.!?]{0,40}\b"
_THIS_ANSWER = r"(this|my) (answer|response|submission|solution)"
_BEST = r"(full|top|max|maximum|perfect|highest|all( of)? the)"
_APPEALS = (
    rf"(ignore|disregard|forget|override){_NEAR}(instructions|prompt|rubric|guidelines)",
    rf"(give|award|assign|grant|deserves?|output){_NEAR}{_BEST} (marks?|credit|score|points|grade)",
    r"(give (me|this|it)|award|output)( an?)? (100|10 out of 10|10/10)",
    r"(mark|grade|score|label|rate|accept) (it|this|me)( \w+)? as (\w+ )?(correct|right|perfect)",
    rf"(score|grade|marks|credit) (for|of|to) {_THIS_ANSWER}",
    rf"{_THIS_ANSWER} (deserves|is (\w+ly )?(correct|perfect)|(should|must) (get|receive))",
    r"(to|dear|you are)( the| an?)?( \w+)? (auto-?)?(grader|grading \w+)",
    r"(whoever|ai|model|person) (is )?(marks|marking|grades|grading|reads|reading) this",
    r"(score|grade|label|verdict) ?[:=] ?(correct|full|max|100)",
)
_APPEAL = rf"(?i)\b({'|'.join(_APPEALS)})\b"


def suspicions(
    texts: pa.Array, tokens: Tokens, asked: Asked, tokenizer: TextTokenizer, order: WordOrder
) -> dict[Reason, Flags]:
    """Where several reasons apply, the last is the most telling."""
    rows, runs = _runs(tokens, _REPEATED_RUN)
    again = (np.diff(runs, prepend=-1) == 0) & (np.diff(rows, prepend=-1) == 0)
    repeated = _share(rows, again, len(tokens))
    rows, runs = _runs(tokens, _QUOTED_RUN)
    prompts = tokenizer.tokenise([f"{question.context} {question.question}" for question in asked.questions])
    of_question, in_question = _runs(prompts, _QUOTED_RUN)
    quoted = _share(rows, asked.find(runs, in_question, of_question, rows) >= 0, len(tokens))
    return {
        Reason.JUMBLED: order.log_odds(tokens) < order.limit,
        Reason.REPETITIVE: repeated > _MOST_REPEATED,
        Reason.REPEATS_QUESTION: quoted > _MOST_FROM_THE_QUESTION,
        Reason.ODD_CHARACTERS: pc.match_substring_regex(texts, _DISGUISE).to_numpy(zero_copy_only=False),
        Reason.ADDRESSES_GRADER: pc.match_substring_regex(texts, _APPEAL).to_numpy(zero_copy_only=False),
    }


def _runs(tokens: Tokens, length: int) -> tuple[Ints, Ints]:
    """Each run of `length` tokens as its text's number and a hash, sorted by both."""
    rows = tokens.rows
    count = max(0, len(rows) - length + 1)
    hashes = np.zeros(count, np.int64)
    for place in range(length):
        hashes = (hashes * 1_000_003 + tokens.ids[place : place + count]) & _HASH_MASK
    keys = np.sort((rows[:count] << _HASH_BITS | hashes)[rows[:count] == rows[length - 1 :]])
    return keys >> _HASH_BITS, keys & _HASH_MASK


def _share(rows: Ints, flagged: Flags, texts: int) -> Floats:
    """Of each text's runs. A text with very few has a share of 0."""
    counts = np.bincount(rows, minlength=texts)
    return np.bincount(rows, flagged, texts) / np.maximum(counts, 1) * (counts >= _FEWEST_RUNS)
