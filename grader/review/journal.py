"""What a sitting must remember, as a growing list of JSON records. Replaying it restores the audit."""

import base64
import zlib
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from grader.arrays import Floats, Ints
from grader.errors import GraderError
from grader.review.audit import Bets, Draw, evidence_needed
from grader.review.learner import UNGRADED

Record = dict[str, Any]

_VERSION = 1


def _packed(values: Ints | Floats, kind: str) -> str:
    return base64.b64encode(zlib.compress(values.astype(kind).tobytes(), 1)).decode()


def _unpacked(text: str, kind: str, length: int = 0) -> Any:
    values = np.frombuffer(zlib.decompress(base64.b64decode(text)), kind)
    return np.pad(values, (0, max(length - len(values), 0)))


class Ledger:
    """One question's part of the journal. Its rows are all the answers that any sitting has seen."""

    def __init__(self, levels: int) -> None:
        self.rows: dict[int, int] = {}  # By the hash of the answer's key
        self.labels: Ints = np.zeros(0, int)
        self.bets = Bets(0, levels)
        self.foreseen: dict[int, tuple[int, float]] = {}  # The suggestion before the grade, and its log odds
        self.settled = np.zeros(0, [("audit", int), ("label", int), ("confidence", float), ("shown", float)])
        self._log_wealth: float | None = None

    def add(self, hashes: Ints) -> None:
        for one in hashes.tolist():
            self.rows.setdefault(one, len(self.rows))
        added = len(self.rows) - len(self.labels)
        self.labels = np.append(self.labels, np.full(added, UNGRADED))
        self.settled = np.append(self.settled, np.zeros(added, self.settled.dtype))
        self.bets.grow(added)

    def changed(self) -> None:
        self._log_wealth = None

    @property
    def log_wealth(self) -> float:
        if self._log_wealth is None:
            self._log_wealth = self.bets.log_wealth(self.labels)
        return self._log_wealth


class Journal:
    """Every change goes through a record, so a replay cannot differ. Questions go by their fingerprints.

    A question or an answer that has since gone keeps its bets, lost ones too.
    """

    def __init__(self, records: Iterable[Record], seed: int) -> None:
        self.records: list[Record] = []
        self.ledgers: dict[str, Ledger] = {}
        self.audit = self.draws = 0  # The audit's number, from 1, and the draws in all
        self.settled_for: float | None = None  # The agreement asked for when this audit last settled answers
        self._latest: tuple[Ledger, Draw] | None = None
        self.replay(records)
        if not self.records:
            self._write("begin", seed=seed, version=_VERSION)

    def replay(self, records: Iterable[Record]) -> None:
        for record in records:
            self._write(**record)

    @property
    def needed(self) -> float:
        return evidence_needed(sum(ledger.log_wealth for ledger in self.ledgers.values()))

    def enrol(self, question: str, levels: int, keys: Iterable[str]) -> Ints:
        """The ledger's row for each answer. Answers that come after a settlement begin a new audit."""
        digests = b"".join(blake2b(key.encode(), digest_size=8).digest() for key in keys)
        hashes = np.frombuffer(digests, "<i8").tolist()
        known = self.ledgers[question].rows if question in self.ledgers else {}
        if new := [one for one in hashes if one not in known]:
            if self.settled_for is not None:
                self._write("begin", seed=self.seed, version=_VERSION)
            self._write("answers", question, levels=levels, hashes=_packed(np.array(new), "<i8"))
        return np.array([self.ledgers[question].rows[one] for one in hashes])

    def grade(self, question: str, row: int, label: int, foreseen: tuple[int, float] | None = None) -> None:
        ledger = self.ledgers[question]
        if ledger.bets.drawn[row] and ledger.labels[row] != UNGRADED:
            self.reopen()
        self._write("grade", question, row=row, label=label, foreseen=foreseen and list(foreseen))

    def freeze(self, question: str, suggestions: Ints, weights: Floats, stakes: Floats, rate: float) -> None:
        self._write(
            "freeze",
            question,
            suggestions=_packed(suggestions, "<u2"),
            weights=_packed(weights / weights.max(), "<f2"),
            stakes=_packed(stakes, "<f2"),
            error_rate=rate,
        )

    def draw(self, question: str) -> int:
        row = self.ledgers[question].bets.choose(np.random.default_rng([self.seed, self.draws]))
        self._write("draw", question, row=row)
        return row

    def settle(self, parts: Sequence[tuple[str, Ints, Ints, Floats]], asked: float, shown: float) -> None:
        """Each part is a question, with the rows, labels and confidences of those that become `auto`."""
        packed = [
            [question, _packed(rows, "<i4"), _packed(labels, "<u2"), _packed(confidences, "<f4")]
            for question, rows, labels, confidences in parts
        ]
        self._write("settle", parts=packed, asked=asked, shown=shown)

    def reopen(self) -> None:
        """Take back what this audit settled. Its evidence stays."""
        if self.settled_for is not None:
            self._write("reopen")

    def _write(self, kind: str, question: str | None = None, **fields: Any) -> None:
        self.records.append({"kind": kind, "question": question, **fields})
        if question is None:
            self._apply_to_all(kind, fields)
        else:
            if question not in self.ledgers:
                self.ledgers[question] = Ledger(fields["levels"])
            self._apply(kind, self.ledgers[question], fields)

    def _apply_to_all(self, kind: str, fields: Record) -> None:
        match kind:
            case "begin":
                if fields["version"] > _VERSION:
                    raise GraderError(
                        "This review was begun by a newer grader. Upgrade grader to go on with it."
                    )
                self.audit, self.seed = self.audit + 1, fields["seed"]
                self.settled_for = self._latest = None
                for ledger in self.ledgers.values():
                    ledger.bets = Bets(*ledger.bets.exposure.shape)
                    ledger.changed()
            case "settle":
                self.settled_for = fields["asked"]
                for question, packed_rows, labels, confidences in fields["parts"]:
                    settled, rows = self.ledgers[question].settled, _unpacked(packed_rows, "<i4")
                    settled["audit"][rows], settled["shown"][rows] = self.audit, fields["shown"]
                    settled["label"][rows] = _unpacked(labels, "<u2")
                    settled["confidence"][rows] = _unpacked(confidences, "<f4")
            case "reopen":
                self.settled_for = None
                for ledger in self.ledgers.values():
                    ledger.settled["audit"][ledger.settled["audit"] == self.audit] = 0

    def _apply(self, kind: str, ledger: Ledger, fields: Record) -> None:
        bets, row, size = ledger.bets, fields.get("row", 0), len(ledger.labels)
        match kind:
            case "answers":
                ledger.add(_unpacked(fields["hashes"], "<i8"))
            case "freeze":
                weights, stakes = (_unpacked(fields[name], "<f2", size) for name in ("weights", "stakes"))
                bets.freeze(
                    _unpacked(fields["suggestions"], "<u2", size), weights, stakes, fields["error_rate"]
                )
            case "draw" if bets.weights[row]:
                self._count_latest()
                self._latest, self.draws = (ledger, bets.draw(row)), self.draws + 1
            case "grade":
                # A grade given out of turn was not drawn blind, so its answer leaves the pool.
                ledger.labels[row], bets.weights[row] = fields["label"], 0
                if fields["foreseen"]:
                    ledger.foreseen.setdefault(row, tuple(fields["foreseen"]))
                if self._latest and self._latest[0] is ledger and self._latest[1].row == row:
                    self._count_latest()
                ledger.changed()

    def _count_latest(self) -> None:
        """The latest draw waits for its grade or a successor, as if the test had stopped before it."""
        if self._latest:
            (ledger, draw), self._latest = self._latest, None
            ledger.bets.count(draw)
            ledger.changed()
