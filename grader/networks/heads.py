"""What each question adds to the shared network: its head, its temperature and its references' contrast.

Shapes: G blocks of B answers to one question, T n-grams in all of them, R references, K score levels, D the
encoder's vector.
"""

import torch
from torch import Tensor, nn


class Heads(nn.Module):
    """Has no weights of its own. `HeadTables` describes those that it takes as inputs."""

    def forward(
        self,
        graph_logits: Tensor,
        similarity: Tensor,
        vectors: Tensor,
        places: Tensor,
        ngram_rows: Tensor,
        ngram_places: Tensor,
        temperature: Tensor,
        contrast: Tensor,
        contrast_bias: Tensor,
        head_places: Tensor,
        weights: Tensor,
        bias: Tensor,
        idf: Tensor,
        ngram_weights: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Logits [G, B, K], calibrated probabilities [G, B, K], closeness [G, B, R] and novelty [G, B].

        graph_logits [G, B, K] and similarity [G, B, R] come from the relational graph, and vectors [G, B, D]
        from the encoder. places [G] is each block's question. ngram_rows [T] and ngram_places [T] pair each
        answer, counted through the blocks, with its distinct n-grams among those that its head knows.
        """
        linear = _affine(vectors, weights, bias, head_places.index_select(0, places))

        values = idf.index_select(0, ngram_places)[:, None]
        terms = torch.cat([ngram_weights.index_select(0, ngram_places), values], dim=1) * values
        sums = (
            torch.zeros_like(linear).flatten(0, 1).scatter_add(0, ngram_rows[:, None].expand_as(terms), terms)
        )
        # Each answer's tf-idf vector has unit length, unless it has no known n-gram.
        wording = sums[:, :-1] / sums[:, -1:].clamp(min=1e-12).sqrt()

        logits = graph_logits + linear[..., :-1] + wording.reshape_as(graph_logits)
        probabilities = torch.softmax(logits / temperature.index_select(0, places)[:, None, None], dim=-1)
        return logits, probabilities, _affine(similarity, contrast, contrast_bias, places), linear[..., -1]


def _affine(inputs: Tensor, weights: Tensor, bias: Tensor, places: Tensor) -> Tensor:
    """Each block of inputs [G, B, I] through its own one of the maps weights [M, O, I] and bias [M, O]."""
    return inputs @ weights.index_select(0, places).mT + bias.index_select(0, places)[:, None]
