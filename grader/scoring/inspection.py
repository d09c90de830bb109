"""All that the checks and the model make of some answers, to any questions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grader.arrays import Flags, Floats, Ints
from grader.inference.bundle import Bundle
from grader.inference.calibration import Policy
from grader.inference.heads import UNSEEN, text_hashes
from grader.inference.prediction import Predictions
from grader.inference.tokens import Tokens
from grader.outcomes import Reason
from grader.scoring.asked import NONE, Asked, owners
from grader.scoring.legibility import unreadable
from grader.scoring.suspicion import suspicions
from grader.scoring.values import Findings, corrected, find_values
from grader.tables.sheet import flags


@dataclass(frozen=True)
class Checks:
    """What the texts show without the network."""

    texts: pa.Array
    """Without their markup."""
    tokens: Tokens
    values: Findings
    trained_labels: Ints
    """Each text's label in training, or UNSEEN, or DISPUTED."""
    doubts: dict[Reason, Flags]
    """These always send an answer to review."""
    suspicions: dict[Reason, Flags]
    """These send it to review where it would get credit."""


@dataclass(frozen=True)
class Inspection:
    asked: Asked
    policies: Sequence[Policy]
    """Those of the questions in `asked`."""
    checks: Checks
    vectors: Floats
    prediction: Predictions
    overruled: Flags
    """Where values decided another score than the model's. The prediction already has it."""

    @classmethod
    def of(
        cls, asked: Asked, policies: Sequence[Policy], checks: Checks, vectors: Floats, raw: Predictions
    ) -> "Inspection":
        labels = checks.values.overruled(raw.logits)
        prediction = corrected(raw, labels, asked.each([policy.temperature for policy in policies]))
        return cls(asked, policies, checks, vectors, prediction, labels != NONE)


def check_texts(bundle: Bundle, asked: Asked, texts: pa.Array, typed: pa.Array, tokens: Tokens) -> Checks:
    """`typed` are the `texts` with their markup."""
    values = find_values(asked, texts)
    illegible = unreadable(texts, tokens, bundle.token_kinds, bundle.fragmentation_limit, asked)
    return Checks(
        texts,
        tokens,
        values,
        _trained_labels(asked, texts, typed),
        doubts={Reason.TOO_LONG: bundle.tokenizer.overflows(tokens), Reason.UNREADABLE: illegible},
        suspicions={Reason.CHECK_VALUE: values.doubted}
        | suspicions(texts, tokens, asked, bundle.tokenizer, bundle.word_order),
    )


def _trained_labels(asked: Asked, texts: pa.Array, typed: pa.Array) -> Ints:
    labels, nothing = np.full(len(texts), UNSEEN), np.zeros(0, np.int64)
    hashes = [head.graded if head else nothing for head in asked.heads]
    known = np.concatenate([*(head.graded_levels for head in asked.heads if head), [UNSEEN]])
    wanted = asked.each([head is not None for head in asked.heads])
    # A model of 0.1.0 remembers its training answers with their markup.
    for form in (texts, typed):
        if len(rows := np.flatnonzero(wanted)):
            own = text_hashes(form.take(rows).to_pylist())
            labels[rows] = known[asked.find(own, np.concatenate(hashes), owners(hashes), rows)]
        wanted &= (labels == UNSEEN) & flags(pc.not_equal(texts, typed))
    return labels
