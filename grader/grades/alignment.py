"""Finding the rows of an edited view among the rows that it was made from.

People sort, filter and delete columns, and spreadsheets retype cells. Rows are matched exactly first. Only
those left over are matched loosely, and never where that could go two ways.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.arrays import Flags, Ints
from grader.grades.rows import ID_COLUMNS
from grader.tables.sheet import as_text, flags, text_chunks

UNMATCHED, AMBIGUOUS = -1, -2
_PUNCTUATION = (("[\u2018\u2019]", "'"), ("[\u201c\u201d]", '"'))
_MANGLED = (
    r"(?i)^\s*(\d[.,]?\d*e\+\d+|\d{1,4}[-/. ]+\w+([-/. ]+\d+)?( [\d:]+)?|[a-z]{3}[-. ]+\d+|#\w+[?!])\s*$"
)
"""What a spreadsheet makes of a long number, and of a text that it takes for a date or a formula."""


def loosely(cells: pa.Array) -> pa.Array:
    """Cells without what saving can change: line ends, spaces, accents, quotes, and zeros around a number."""
    text = pc.replace_substring(pc.utf8_trim_whitespace(cells), "\r", "")
    text = pc.replace_substring(pc.utf8_normalize(text, "NFD"), "\N{NO-BREAK SPACE}", " ")
    for curly, straight in _PUNCTUATION:
        text = pc.replace_substring_regex(text, curly, straight)
    bare = pc.utf8_ltrim(pc.replace_substring(text, ",", "."), "+0")
    bare = pc.if_else(pc.match_substring(bare, "."), pc.utf8_rtrim(pc.utf8_rtrim(bare, "0"), "."), bare)
    number = pc.match_substring_regex(text, r"^\+?(\d+[.,]?\d*|[.,]\d+)$")
    text = pc.if_else(number, pc.if_else(pc.equal(bare, ""), "0", bare), text)
    return pc.if_else(pc.match_substring_regex(text, "(?i)^(true|false)$"), pc.utf8_lower(text), text)


def align(
    view: pa.Table,
    rows: pa.Table,
    identities: Ints,
    edits: Ints,
    written: Flags,
    *,
    same_input: bool,
    read_anew: bool,
) -> Ints:
    """For each row of the view, its index among `rows`, or UNMATCHED, or AMBIGUOUS.

    `identities` are equal for `rows` that are one row twice, and `edits` for view rows with the same entries.
    `written` marks the rows that the view may have had, and `same_input` says that it had no others.
    `read_anew` says that another release read the input, and may have made other texts of its answers.
    """
    shared = [name for name in rows.column_names if name in view.column_names and name != "human_score"]
    naming = [name for name in shared if name in (*ID_COLUMNS, "question_id", "response")]
    found, free = np.full(len(view), UNMATCHED), np.ones(len(rows), bool)
    if not naming or not len(rows) or ("response" not in naming and not same_input):
        return found
    # Where every cell is as it was read, rows that could be mistaken for each other are one row twice.
    if set(rows.column_names) <= {*shared, "human_score"} and all(
        text_chunks(view[name]).equals(text_chunks(rows[name])) for name in shared
    ):
        return np.arange(len(view))

    @cache
    def codes(name: str, loose: bool) -> Ints:
        """A number for each cell of the view and then of the rows, which is the same for equal cells."""
        distinct = text_chunks(view[name], rows[name]).dictionary_encode().combine_chunks()
        numbers = distinct.indices.to_numpy()
        if loose:
            values = distinct.dictionary
            values = loosely(pc.utf8_lower(values) if name == "question_id" else values)
            return values.dictionary_encode().indices.to_numpy()[numbers]
        return numbers

    def groups(names: Sequence[str], loose: bool) -> list[Ints]:
        joint: Ints = np.zeros(len(view) + len(rows), np.int64)
        for name in names:
            joint = pa.array(joint * len(joint) + codes(name, loose)).dictionary_encode().indices.to_numpy()
            joint = joint.astype(np.int64)
        return np.split(joint, [len(view)])

    def passes() -> Iterator[tuple[list[str], bool, Flags]]:
        """The columns to go by, whether loosely, and the view rows that may be matched so."""
        everyone = np.ones(len(view), bool)
        for names in (shared, naming) if shared != naming else (shared,):
            yield names, False, everyone
            yield names, True, everyone
        named = {"question_id", *ID_COLUMNS[:2]}.intersection(naming)
        for name in naming if same_input else ():
            rest = [other for other in naming if other != name]
            if name != "response" and "response" in rest:
                yield rest, True, flags(pc.match_substring_regex(as_text(view[name]), _MANGLED))
            elif name == "response" and len(named) > 1:
                yield rest, True, everyone

    def shows_answer(at: Ints, theirs: Ints) -> Flags:
        """Whether a cell became a date or an error, lost its symbols, or has a note beside the answer."""
        cells, answers = (
            as_text(view["response"].take(at)),
            as_text(rows["response"].take(theirs)).to_pylist(),
        )
        noted = [
            bool(answer) and (answer in cell or answer.encode("cp1252", "replace").decode("cp1252") == cell)
            for answer, cell in zip(answers, cells.to_pylist(), strict=True)
        ]
        return np.array(noted, bool) | flags(pc.match_substring_regex(cells, _MANGLED))

    has_all_ids = all(name in naming for name in ID_COLUMNS if name in rows.column_names)
    exactly, retyped = np.zeros(len(view), bool), False
    for names, loose, eligible in passes():
        if not len(left := np.flatnonzero((found < 0) & eligible)):
            continue
        ours, theirs = groups(names, loose)
        candidates = np.flatnonzero(free & (written | (has_all_ids and not loose)))
        paired = _pair(ours[left], theirs[candidates], identities[candidates], edits[left], exact=not loose)
        matched = paired >= 0
        if "response" in naming and "response" not in names and not read_anew:
            matched[matched] = shows_answer(left[matched], candidates[paired[matched]])
        found[left[paired == AMBIGUOUS]] = AMBIGUOUS
        found[left[matched]] = candidates[paired[matched]]
        free[np.isin(identities, identities[found[left[matched]]])] = False
        exactly[left[matched]] = not loose
        retyped |= loose and bool(matched.any())
    if retyped and (missing := free & written).any():
        # In a file that was retyped, a `7` may have been the `007` that no row was found for.
        ours, theirs = groups(shared, True)
        exact_ours, exact_theirs = groups(shared, False)
        missing &= ~np.isin(exact_theirs, exact_ours)
        found[exactly & np.isin(ours, theirs[missing])] = AMBIGUOUS
    return found


def _pair(ours: Ints, theirs: Ints, identities: Ints, edits: Ints, *, exact: bool) -> Ints:
    """For each of our group numbers, an index into `theirs`, or UNMATCHED, or AMBIGUOUS."""
    if not len(theirs):
        return np.full(len(ours), UNMATCHED)
    order = np.lexsort((identities, theirs))
    first, end = (np.searchsorted(theirs[order], ours, side) for side in ("left", "right"))
    one_row = identities[order[first.clip(max=len(order) - 1)]] == identities[order[end - 1]]
    our_order = np.lexsort((edits, ours))
    our_first, our_end = (np.searchsorted(ours[our_order], ours, side) for side in ("left", "right"))
    # A surplus of exact matches may hide a retyped row, and waits for the loose pass.
    one_row &= (our_end - our_first <= end - first) | (not exact)
    # Where all the rows of a group are there with the same entries, it does not matter which is which.
    alike = (edits[our_order[our_first]] == edits[our_order[our_end - 1]]) & (
        our_end - our_first == end - first
    )
    rank = np.argsort(our_order) - our_first
    chosen = order[(first + np.where(one_row, 0, rank)).clip(max=len(order) - 1)]
    return np.select([first == end, one_row | alike], [UNMATCHED, chosen], AMBIGUOUS)
