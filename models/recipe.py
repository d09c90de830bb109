"""Rebuild the starter: python -m grader.models.recipe DATA

DATA holds the folders beetle, scientsbank and saf, each with questions.yaml and train.csv. Run it from
the repository, since the wheel leaves out the practice set.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from msgspec.structs import replace
from torch import Tensor

from grader.cli.train import stages
from grader.export.bundling import make_bundle
from grader.export.sealing import write_bundle
from grader.inference.bundle import starter_path
from grader.inference.calibration import Calibration
from grader.inference.manifest import GraphConfig, NetworkConfig, Origin
from grader.inference.model_folder import replacing
from grader.inference.word_order import WordOrder
from grader.models.corpus import PRACTICE, Corpus, read_corpus
from grader.models.episodes import Episodes, trials
from grader.networks.checkpoint import Checkpoint, save_checkpoint
from grader.networks.encoder import Encoder, with_silu
from grader.networks.model import GraphModel, Model
from grader.networks.pretrained import load_pretrained
from grader.networks.quantisation import calibrate_activations
from grader.questions.bank import QuestionBank
from grader.responses.labelled import NO_ANSWERS, LabelledAnswers
from grader.scoring.legibility import fragmentation_limit, token_kinds
from grader.training.loop import Schedule, fit
from grader.training.run import Run
from grader.training.word_order import fit_tables

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
BOLD, GENTLE = (Schedule(epochs=2, encoder_rate=rate, graph_rate=2e-3) for rate in (8e-5, 3e-5))
SEED = 0
GRAPH = GraphConfig(containment=True, centroid_gain=1.0)
"""The gain is left out in training, where the graph would learn to undo it: on answers that the encoder has
learnt from, references tell it less than they do in a new course."""

LIMITS = """\
This is the starter. It knows no question, and grades by comparing an answer with the question and its
references. It uses a question's context only after fine-tuning. It learnt from English answers: students' on
school science, electric circuits and computer networks, and a language model's on many subjects. The held-out
figure above and the calibration rest on people's grades alone. Each of those questions was graded twice: from
its own references, and with three graded answers for each score beside them. In other subjects it is less
accurate, and its confidence may be too high. It does not reason: an answer that is wrong in one word, number
or "not" often gets full credit. Treat its scores as suggestions, and train on about fifty grades for each
question before relying on any."""

CREDIT = """\
The starter's weights, and weights trained from them, are under CC BY-SA 3.0
(https://creativecommons.org/licenses/by-sa/3.0/). They derive from:

- all-MiniLM-L6-v2, by the Sentence Transformers project (Apache-2.0).
- The Beetle and SciEntsBank answers and their labels: Dzikovska et al. 2013, SemEval-2013 Task 7
  (CC BY-SA 3.0). Credit was taken from the five-way labels: full for correct, partial for incomplete, and
  none for the rest.
- The Short Answer Feedback data set and its labels: Filighera et al. 2022 (its repository is under the MIT
  licence).
- The practice set, which a language model wrote for this project. Its scores are model-labelled, and no
  person has checked them."""


def trained_model(pretrained: Encoder, tokenizer_json: str, corpus: Corpus, run: Run) -> Model:
    """The mean of the weights of three runs from the same start (a model soup, Wortsman et al. 2022).

    The practice set teaches new subjects, and its small edits what a contradiction is. But they also teach
    doubt of answers that are close to a reference, which in people's grades are mostly right.
    """
    runs = [
        _trained_weights(pretrained, tokenizer_json, corpus.questions, training, schedule, run, stage)
        for stage, training, schedule in (
            ("With small edits", corpus.training, BOLD),
            ("Without small edits", corpus.training[~corpus.small_edits], BOLD),
            ("People's grades alone", corpus.training_by_people, GENTLE),
        )
    ]
    encoder = with_silu(pretrained)
    model = GraphModel(encoder, NetworkConfig(encoder.config, GRAPH), tokenizer_json)
    model.load_state_dict({name: torch.stack([one[name] for one in runs]).mean(0) for name in runs[0]})
    return model.eval()


def _trained_weights(
    pretrained: Encoder,
    tokenizer_json: str,
    questions: QuestionBank,
    training: LabelledAnswers,
    schedule: Schedule,
    run: Run,
    stage: str,
) -> dict[str, Tensor]:
    torch.manual_seed(SEED)
    encoder = with_silu(pretrained)
    model = GraphModel(
        encoder, NetworkConfig(encoder.config, replace(GRAPH, centroid_gain=0.0)), tokenizer_json
    )
    # A graph that sees what the texts are about learns how each set was graded, which misleads it in
    # a new course. The starter's sees only how they relate. Fine-tuning unfreezes this layer.
    model.graph.content.requires_grad_(False).weight.zero_()
    fit(model, Episodes(model, questions, training, SEED), schedule, run, stage=stage)
    return model.state_dict()


def word_order(model: Model, corpus: Corpus) -> WordOrder:
    """The check is of how students write, so it learns from their answers alone."""
    torch.manual_seed(SEED)
    texts = list(corpus.training_by_people.texts)
    tables = fit_tables(model.encoder.embeddings.weight, model.tokenizer, texts, SEED)
    unseen = corpus.held_out_questions
    return WordOrder.calibrated(tables, model.tokenizer.tokenise(list(unseen.texts[unseen.labels > 0])))


def as_checkpoint(model: Model, corpus: Corpus, name: str, revision: str) -> Checkpoint:
    tokens = model.tokenizer.tokenise(list(corpus.training.texts))
    calibrate_activations(model, tokens)
    episodes = trials(corpus.questions, corpus.held_out_questions)
    held_out = sum((episode.answers for episode in episodes), NO_ANSWERS)
    return Checkpoint(
        model=model,
        questions={},
        heads={},
        held_out=held_out,
        fair=np.ones(len(held_out), bool),
        out_of_fold_logits=np.full((len(held_out), 1), np.nan),
        trial_questions={episode.question.id: episode.question for episode in episodes},
        new_questions=Calibration(1.0, {}),
        fragmentation_limit=fragmentation_limit(tokens, token_kinds(model.tokenizer)),
        word_order=word_order(model, corpus),
        origin=Origin(
            encoder=name,
            revision=revision,
            method="episodic",
            answers=len(corpus.training),
            questions=len(corpus.training.by_question()),
            seed=SEED,
            limits=LIMITS,
            credit=CREDIT,
        ),
    )


def main(
    data: Path,
    output: Annotated[Path | None, typer.Option("--output", "-o")] = None,
    encoder: Annotated[str, typer.Option(help="A hub name or folder.")] = ENCODER,
    practice: Annotated[Path, typer.Option(help="The folder of the model-labelled set.")] = PRACTICE,
    checkpoint: Annotated[Path | None, typer.Option(help="Also save one for `grader export`.")] = None,
) -> None:
    corpus = read_corpus(data, practice)
    with replacing(output or starter_path()) as draft, stages() as progress:
        torch.manual_seed(SEED)
        pretrained, tokenizer, name, revision = load_pretrained(encoder)
        model = trained_model(pretrained, tokenizer.json, corpus, Run(progress))
        trained = as_checkpoint(model, corpus, name, revision)
        if checkpoint:
            save_checkpoint(trained, checkpoint)
        bundle, _ = make_bundle(trained, "int8")
        write_bundle(bundle, draft)


if __name__ == "__main__":
    typer.run(main)
