"""Rebuild the tables for the checks of meaning: python -m grader.models.meaning_recipe DATA WORDNET

DATA holds the folders beetle, scientsbank, saf and istudio, each with questions.yaml and train.csv. WORDNET
holds the database files of WordNet 3.0, as Debian's wordnet-base installs them in /usr/share/wordnet.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import typer
from torch import Tensor
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

from grader.arrays import rows_by_value
from grader.inference.words import split_words, word_ids
from grader.models.corpus import SETS, read_split
from grader.models.opposites import examples, opposites, opposites_table
from grader.models.recipe import ENCODER
from grader.models.retractions import PHRASES, fit_retraction
from grader.models.reversals import Credited, fit_reversal

_WORDS_AT_ONCE = 512


def credited_answers(data: Path) -> list[Credited]:
    found = []
    for name in (*SETS, "istudio"):
        bank, graded = read_split(data, name, "train")
        graded = graded[graded.labels > 0]
        for key, rows in graded.by_question().items():
            distinct = dict(zip(graded.texts[rows], graded.labels[rows].tolist(), strict=True))
            found.append(Credited(bank[key], list(distinct.items())))
    return found


@torch.no_grad()
def word_vectors(pieces: Sequence[list[int]]) -> Tensor:
    """What the encoder makes of each word alone, beside the mean embedding of its pieces."""
    encoder = AutoModel.from_pretrained(ENCODER).eval()
    vectors = torch.zeros(len(pieces), 2, encoder.config.hidden_size)
    for _, alike in rows_by_value(np.array(list(map(len, pieces)))):
        for rows in torch.tensor(alike).split(_WORDS_AT_ONCE):
            ids = torch.tensor([pieces[row] for row in rows])
            vectors[rows, 0] = encoder(ids).last_hidden_state.mean(1)
            vectors[rows, 1] = encoder.embeddings.word_embeddings(ids[:, 1:-1]).mean(1)
    return functional.layer_norm(vectors - vectors.mean(0), vectors.shape[2:]).flatten(1)


def main(data: Path, wordnet: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained(ENCODER)
    usual = {word for word in tokenizer.vocab if word.isalpha() and word.isascii()}
    table = opposites_table(opposites(wordnet, usual))
    questions = credited_answers(data)
    reversal = fit_reversal(questions, table)

    prose = [sentence for sentence in examples(wordnet) if len(sentence.split()) > 3]
    words = sorted(usual.union(split_words(" ".join([str(PHRASES), *prose]))))
    vocabulary, order = np.unique(word_ids(words), return_index=True)
    vectors = word_vectors(tokenizer([words[place] for place in order])["input_ids"])
    answers = [text for one in questions for text, _ in one.answers]
    embeddings, retraction = fit_retraction(vocabulary, vectors, answers, prose)
    np.savez(
        Path(__file__).parent / "meaning" / "tables.npz",
        **vars(table),
        reversal_hidden=reversal.hidden,
        reversal_output=reversal.output,
        vocabulary=vocabulary,
        embeddings=embeddings,
        retraction_hidden=retraction.hidden,
        retraction_output=retraction.output,
    )


if __name__ == "__main__":
    typer.run(main)
