"""The table of opposites, from WordNet 3.0 and a few families that it lacks."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from zlib import crc32

import numpy as np

from grader.inference.meaning_tables import Opposites
from grader.inference.words import word_ids

Axis = tuple[frozenset[str], frozenset[str]]

# WordNet opposes words one by one. Students say the same with any word of a family, across parts of speech.
FAMILIES = """
more most great high large big above over exceed maximum > / less least few low small below under minimum <
increase rise raise grow gain boost / decrease fall drop reduce shrink decline lose lessen
accept keep approve retain / reject return refuse refund discard
good fine functional / bad defective broken faulty damaged poor
yes / no
same similar alike equal identical / different unlike differ unequal dissimilar
hot warm heat / cold cool
dark black / light white bright
true right correct / false wrong incorrect
prove confirm support verify / disprove refute contradict
help benefit protect / harm hurt damage
absorb attract / reflect repel
inside enter / outside exit leave
all everything everyone / none nothing nobody
""".strip().splitlines()
_SENSES = 2
"""A word's rarer senses give opposites that a student would not mean."""


@dataclass(frozen=True)
class _Synset:
    words: list[str]
    pointers: list[tuple[str, str, int, int]]  # The relation, the other synset, and a word of each


def opposites(wordnet: Path, vocabulary: Collection[str]) -> list[Axis]:
    """Pairs of poles, the most useful first. Each pole has the inflections that are in `vocabulary`."""
    synsets, senses, irregular = _read(wordnet)

    def forms(word: str, kind: str) -> set[str]:
        stem = word.removesuffix("e") if word[-1] != "y" else word[:-1] + "i"
        regular = {
            "n": [word + "s", stem + "es"],
            "v": [word + "s", stem + "es", stem + "ed", word + "ed", word.removesuffix("e") + "ing"],
            "a": [stem + "er", stem + "est", word + "ly", stem + "ly"],
        }.get(kind, [])
        return {word, *(form for form in regular + irregular.get((word, kind), []) if form in vocabulary)}

    def pole(key: str, place: int) -> frozenset[str]:
        """The word itself, and the words whose main sense is its synset or, for adjectives, a like one."""
        near = [key, *(other for relation, other, *_ in synsets[key].pointers if relation == "&")]
        alike = [w for k in near for w in synsets[k].words if w in vocabulary and senses[w][0] == k]
        return frozenset().union(*(forms(w, key[0]) for w in [synsets[key].words[place], *alike]))

    def family(words: str) -> frozenset[str]:
        return frozenset().union(*(forms(w, senses.get(w, "-")[0][0]) for w in words.split()))

    axes = [tuple(map(family, line.split("/"))) for line in FAMILIES]
    found = []
    for key, synset in synsets.items():
        for relation, other, own, theirs in synset.pointers:
            if relation == "!" and key < other:
                pair = synset.words[own], synsets[other].words[theirs]
                if all(map(str.isalpha, pair)) and any(word in vocabulary for word in pair):
                    ranks = senses[pair[0]].index(key), senses[pair[1]].index(other)
                    if min(ranks) < _SENSES:
                        found.append((sum(ranks), pair, pole(key, own), pole(other, theirs)))
    seen: set[frozenset[str]] = set()
    for _, pair, *poles in sorted(found, key=lambda one: one[:2]):
        if frozenset(pair) not in seen:
            seen.add(frozenset(pair))
            axes.append(tuple(poles))
    return [(one - other, other - one) for one, other in axes if one - other and other - one]


def opposites_table(axes: list[Axis]) -> Opposites:
    entries: dict[str, list[int]] = {}
    for poles in axes:
        name = crc32(" ".join(map(min, poles)).encode())
        for sign, pole in zip((1, -1), poles, strict=True):
            for word in sorted(pole):
                entries.setdefault(word, []).append(sign * name)
    common = frozenset().union(*chain.from_iterable(axes[: len(FAMILIES)]))
    return Opposites(
        word_ids(entries),
        np.array([[*own, 0][:2] for own in entries.values()], np.int64),
        np.array([word in common for word in entries], np.int8),
    )


def examples(wordnet: Path) -> Iterator[str]:
    """WordNet's example sentences, which are ordinary English on every subject."""
    for name in _FILES:
        for line in _lines(wordnet / f"data.{name}"):
            yield from line.partition("|")[2].split('"')[1::2]


_FILES = {"noun": "n", "verb": "v", "adj": "a", "adv": "r"}


def _lines(path: Path) -> list[str]:
    return [line for line in path.read_text(encoding="utf-8").splitlines() if not line.startswith(" ")]


def _read(wordnet: Path) -> tuple[dict[str, _Synset], dict[str, list[str]], dict[tuple[str, str], list[str]]]:
    """The synsets, each word's synsets from the most used, and irregular forms. See wndb(5WN)."""
    synsets, ranked, irregular = {}, {}, {}  # type: ignore[var-annotated]
    uses: Counter[tuple[str, str, int]] = Counter()
    for key, number, count in map(str.split, _lines(wordnet / "cntlist.rev")):
        word, _, kind = key.partition("%")
        uses[word, "nvara"[int(kind[0]) - 1], int(number) - 1] = int(count)
    for name, kind in _FILES.items():
        for fields in (line.partition("|")[0].split() for line in _lines(wordnet / f"data.{name}")):
            end = 4 + 2 * int(fields[3], 16)
            pointers = [fields[at : at + 4] for at in range(end + 1, end + 1 + 4 * int(fields[end]), 4)]
            synsets[kind + fields[0]] = _Synset(
                [word.lower().partition("(")[0] for word in fields[4:end:2]],
                [
                    (relation, of.replace("s", "a") + at, int(words[:2], 16) - 1, int(words[2:], 16) - 1)
                    for relation, at, of, words in pointers
                ],
            )
        for fields in map(str.split, _lines(wordnet / f"index.{name}")):
            for rank, offset in enumerate(fields[-int(fields[2]) :]):
                ranked.setdefault(fields[0], []).append((-uses[fields[0], kind, rank], rank, kind + offset))
        for form, *words in map(str.split, _lines(wordnet / f"{name}.exc")):
            irregular.setdefault((words[0], kind), []).append(form)
    return synsets, {word: [key for *_, key in sorted(all_)] for word, all_ in ranked.items()}, irregular
