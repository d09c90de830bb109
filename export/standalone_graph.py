"""All of a standalone graph that follows the encoder: relating, the heads, and the choice of a score."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from grader.arrays import Floats, Ints
from grader.export.token_lookups import KnownNgrams, Precedents, TokenDigest, table
from grader.export.tracing import Relation
from grader.inference.contrast import contrast
from grader.inference.head_graph import head_tables
from grader.inference.heads import QuestionHead
from grader.inference.nodes import QuestionNodes, question_nodes
from grader.inference.prediction import Predictor
from grader.networks.asrrn import ABSENT
from grader.networks.heads import Heads
from grader.networks.model import Model
from grader.questions.bank import Question
from grader.questions.plain import plain_answer, plain_question
from grader.responses.labelled import LabelledAnswers
from grader.scoring.decisions import MATCH_CONFIDENCE, MATCH_SIMILARITY

OUTPUTS = ("score", "confidence", "reference", "similarity", "probabilities")


class Course(nn.Module):
    """The questions of `predictor`, padded to the most references R and levels K that any has."""

    def __init__(
        self, model: Model, predictor: Predictor, temperatures: Sequence[float], graded: LabelledAnswers
    ) -> None:
        super().__init__()
        questions, config = predictor.questions, model.encoder.config
        heads = [predictor.heads.get(question.id) for question in questions]
        each = question_nodes(questions, predictor.encode_texts)
        nodes = QuestionNodes(*(_padded([part[0] for part in parts], 0) for parts in zip(*each, strict=True)))
        levels = nodes.credits.shape[1]
        tables, keys = head_tables(heads, temperatures, contrast(nodes), levels, config.vector_size)

        self.relation, self.heads = Relation(model.graph), Heads()
        self.ngrams = KnownNgrams(keys, len(tables.bias), config.vocab_size)
        self.nodes, self.tables = _Constants(nodes), _Constants(tables)
        self.head_places = table(tables.head_places)
        self.text_start = model.tokenizer.backend.encode("a").special_tokens_mask.index(0)

        self.scales = table(_padded([np.array(q.scores, float) for q in questions], 0))
        self.absent_levels = table(_padded([np.zeros(len(q.scores)) for q in questions], ABSENT))
        self.reference_labels = table(np.where(nodes.membership.any(2), nodes.membership.argmax(2), -1))
        self.first_references = table(np.cumsum([0, *(len(q.references) for q in questions)]))

        digest, rows = TokenDigest(config.vocab_size, config.max_length), graded.by_question()
        entries = [
            _precedents(model, digest, question, head, graded.texts[rows.get(question.id, [])].tolist())
            for question, head in zip(questions, heads, strict=True)
        ]
        self.precedents = Precedents(digest, entries)

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, question: Tensor, vectors: Tensor
    ) -> tuple[Tensor, ...]:
        """The OUTPUTS, as `scoring.decide` chooses them. Each answer is a block of its own."""
        lengths = attention_mask.float().sum(1, keepdim=True).long() - 2
        positions = torch.arange(input_ids.shape[1]) - self.text_start
        ngrams = self.ngrams(input_ids, (positions >= 0) & (positions < lengths), self.head_places[question])
        rows = torch.arange(ngrams.shape[0])[:, None].expand_as(ngrams)

        logits, similarity = self.relation(vectors[:, None], question, *self.nodes.buffers())
        logits = logits + self.absent_levels[question][:, None]
        inputs = logits, similarity, vectors[:, None], question, rows.flatten(), ngrams.flatten()
        _, probabilities, closeness, _ = self.heads(*inputs, *self.tables.buffers())
        probabilities, similarity, closeness = probabilities[:, 0], similarity[:, 0], closeness[:, 0]

        settled, repeated = (part[:, None] for part in self.precedents(input_ids, attention_mask, question))
        settled = torch.where(lengths == 0, 0, settled)
        label = torch.where(settled >= 0, settled, probabilities.argmax(1, keepdim=True))
        confidence = torch.where(settled >= 0, 1.0, probabilities.gather(1, label))

        resembles = (similarity >= MATCH_SIMILARITY) & (confidence >= MATCH_CONFIDENCE)
        possible = (self.reference_labels[question] == label) & resembles
        closest = torch.where(possible, closeness, ABSENT).argmax(1, keepdim=True)
        best = torch.where(repeated >= 0, repeated, closest)
        matched = ((repeated >= 0) | (possible.float().amax(1, keepdim=True) > 0)) & (lengths > 0)
        columns = (
            self.scales[question].gather(1, label),
            confidence,
            torch.where(matched, self.first_references[question][:, None] + best, -1),
            torch.where(matched, similarity.gather(1, best), torch.nan),
        )
        return *(column[:, 0] for column in columns), probabilities


class _Constants(nn.Module):
    """Arrays that `buffers` gives back in their order."""

    def __init__(self, arrays: Sequence[np.ndarray]) -> None:
        super().__init__()
        for place, array in enumerate(arrays):
            setattr(self, f"table_{place}", table(array))


def _padded(arrays: Sequence[Floats], filler: float) -> Floats:
    stacked = np.full((len(arrays), *np.max([array.shape for array in arrays], axis=0)), filler, np.float32)
    for row, array in zip(stacked, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return stacked


def _precedents(
    model: Model, digest: TokenDigest, question: Question, head: QuestionHead | None, graded: list[str]
) -> Ints:
    """A question's entries for `Precedents`: its references, and then the answers that people graded.

    The tokens may not tell apart texts that got different scores, and those are left to the model.
    """

    def settled(texts: list[str], labels: Ints, references: Ints) -> dict[tuple[int, ...], tuple[int, int]]:
        found = defaultdict(list)
        digests = digest.of(model.tokenizer, model.tokenizer.tokenise(texts)).tolist()
        for key, label, reference in zip(digests, labels.tolist(), references.tolist(), strict=True):
            found[tuple(key)].append((label, reference))
        return {key: own[0] for key, own in found.items() if own[0][0] >= 0 and len(dict(own)) == 1}

    references = plain_question(question).references
    labels = np.searchsorted(question.scores, [reference.score for reference in references])
    entries = settled([reference.text for reference in references], labels, np.arange(len(references)))
    if head and graded:
        texts = [plain_answer(question, text) for text in graded]
        entries = settled(texts, head.earlier_labels(texts), np.full(len(texts), -1)) | entries
    rows = [(*key, *entry) for key, entry in sorted(entries.items())]
    return np.array(rows, np.int64).reshape(len(rows), digest.numbers.shape[1] + 2)
