"""A checkpoint to one ONNX file that is the whole model, with its tokenizer and card."""

import hashlib
import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper
from tokenizers import Regex, Tokenizer, normalizers

from grader.arrays import Floats
from grader.errors import GraderError
from grader.export.bundling import make_bundle
from grader.export.card import model_card
from grader.export.lowering import STANDARD, lower_encoder
from grader.export.sealing import check_precision
from grader.export.standalone_graph import OUTPUTS, Course
from grader.export.tracing import trace, trace_encoder
from grader.export.verification import verify
from grader.files import file_hash
from grader.inference.bundle import TOKENIZER, Bundle
from grader.inference.calibration import probabilities
from grader.inference.manifest import MANIFEST, Verification
from grader.inference.model_folder import CARD, replacing
from grader.inference.prediction import Predictor
from grader.inference.runtime import Graphs
from grader.inference.sessions import Runner
from grader.inference.tokens import TextTokenizer
from grader.networks.checkpoint import Checkpoint, load_checkpoint
from grader.networks.quantisation import stored_weights
from grader.outcomes import DEFAULT_AGREEMENT
from grader.questions.bank import QuestionBank
from grader.scoring.new_questions import left_to_starter
from grader.text.markup import plain_text

MODEL = "model.onnx"
_VERIFIED_ANSWERS = 600
_VERIFIED_TOGETHER = 16
_TYPOGRAPHY = range(0xA0, 0x2300)
"""The code points among which `plain_text` rewrites single characters: quotes, dashes, raised digits."""


@dataclass(frozen=True)
class Standalone:
    path: Path
    question_ids: list[str]
    """The questions inside, in the order that the input `question` counts."""
    left_out: list[str]
    """Those of the checkpoint's questions that this network does not grade."""
    verification: Verification


def export_standalone(checkpoint: Path | str, output: Path | str, *, precision: str = "int8") -> Standalone:
    """Export the checkpoint in a folder to a verified `model.onnx`, which runs without `grader`."""
    checkpoint, output = Path(checkpoint), Path(output)
    check_precision(precision)
    loaded = load_checkpoint(checkpoint)
    _check_exportable(loaded, checkpoint)
    if (output / MANIFEST).exists():
        raise GraderError(
            f"{output} holds a bundle or checkpoint, which would be lost. Give -o another folder."
        )
    with replacing(output, ours=_earlier_export(output)) as draft:
        bundle, _ = make_bundle(loaded, precision)
        questions = _gradable(bundle)
        if not questions:
            raise GraderError(
                f"{checkpoint} has no question to put into the graph. Train it on graded answers."
            )
        policies = bundle.policies(questions, DEFAULT_AGREEMENT)
        temperatures = [policies[key].temperature for key in questions]
        # The questions' vectors are those that the package computes.
        predictor = Predictor(Graphs.of(bundle, "cpu"), questions, bundle.heads)
        graph, tokenizer = _graph(loaded, predictor, temperatures, precision), _tokenizer(bundle.tokenizer)
        verification = _verify(graph, tokenizer, loaded, questions, np.array(temperatures), precision)

        files = {TOKENIZER: tokenizer.to_str().encode(), CARD: _card(bundle, verification).encode()}
        metadata = {
            "question_ids": list(questions),
            "reference_ids": [r.id for question in predictor.questions for r in question.references],
            "scores": [question.scores for question in predictor.questions],
            "files": {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
        }
        helper.set_model_props(graph, {key: json.dumps(value) for key, value in metadata.items()})
        for name, content in {MODEL: graph.SerializeToString(), **files}.items():
            (draft / name).write_bytes(content)
    return Standalone(
        output, list(questions), [key for key in bundle.questions if key not in questions], verification
    )


def _check_exportable(checkpoint: Checkpoint, folder: Path) -> None:
    if checkpoint.model.config.cross_encoder:
        cause = "its cross-encoder reads answers through a second tokenizer"
    elif checkpoint.model.architecture.pooler_file:
        cause = "a sentence-LSTM needs each answer split into sentences first"
    else:
        return
    raise GraderError(
        f"{folder} cannot be one standalone graph: {cause}. Export it without --standalone, or train with "
        "the default preset and architecture."
    )


def _earlier_export(folder: Path) -> list[str]:
    """The files of an earlier standalone export in this folder that nobody has edited."""
    try:
        graph = onnx.load(folder / MODEL, load_external_data=False)
    except Exception:  # No such file, or not ONNX. Protobuf's error for that has no public base.
        return []
    if graph.producer_name != "grader":
        return []
    hashes = json.loads({entry.key: entry.value for entry in graph.metadata_props}.get("files", "{}"))
    present = (name for name in (TOKENIZER, CARD) if (folder / name).is_file())
    return [MODEL, *(name for name in present if file_hash(folder / name) == hashes.get(name))]


def _gradable(bundle: Bundle) -> QuestionBank:
    untrained = {
        key for key, question in bundle.questions.items() if question.fingerprint not in bundle.heads
    }
    left_out = {
        *left_to_starter(bundle, untrained),
        *(key for key in untrained if not bundle.questions[key].references),
    }
    return {key: question for key, question in bundle.questions.items() if key not in left_out}


def _graph(
    checkpoint: Checkpoint, predictor: Predictor, temperatures: list[float], precision: str
) -> onnx.ModelProto:
    model, grades = checkpoint.model, checkpoint.grades
    course = Course(model, predictor, temperatures, grades.training + grades.validation + checkpoint.held_out)
    by_token = {0: "answers", 1: "tokens"}
    inputs = {
        "input_ids": (torch.zeros(3, 5, dtype=torch.int64), by_token),
        "attention_mask": (torch.ones(3, 5, dtype=torch.int64), by_token),
        "question": (torch.zeros(3, dtype=torch.int64), {0: "answers"}),
        "vectors": (torch.ones(3, model.encoder.config.vector_size), {0: "answers"}),
    }
    whole = trace(course.eval(), inputs, OUTPUTS)
    encoder = lower_encoder(trace_encoder(model), stored_weights(model, precision), None, STANDARD)
    encoder_graph = onnx.compose.add_prefix_graph(encoder.graph, "encoder/")
    nodes = [
        helper.make_node("Cast", ["input_ids"], ["encoder/tokens"], to=TensorProto.INT32),
        helper.make_node("Cast", ["attention_mask"], ["mask/int32"], to=TensorProto.INT32),
        helper.make_node("Constant", [], ["mask/axis"], value_ints=[1]),
        helper.make_node("ReduceSum", ["mask/int32", "mask/axis"], ["encoder/lengths"], keepdims=0),
        *encoder_graph.node,
        helper.make_node("Identity", ["encoder/vectors"], ["vectors"]),
        *whole.graph.node,
    ]
    constants = [*encoder_graph.initializer, *whole.graph.initializer]
    graph = helper.make_graph(nodes, "grader", whole.graph.input[:-1], whole.graph.output, constants)
    return helper.make_model(
        graph, opset_imports=encoder.opset_import, ir_version=whole.ir_version, producer_name="grader"
    )


def _tokenizer(own: TextTokenizer) -> Tokenizer:
    """One that gives the graph's inputs, and reads a text as the package does as far as a tokenizer can."""
    described = json.loads(own.json)
    # So that a student who types "[SEP]" has written text. The post-processor has the ids that it adds.
    described["added_tokens"] = [token for token in described["added_tokens"] if not token["special"]]
    tokenizer = Tokenizer.from_str(json.dumps(described))
    by_replacement: dict[str, str] = defaultdict(str)
    for character in map(chr, _TYPOGRAPHY):
        if (plain := plain_text(f"a{character}b")[1:-1]) != character:
            by_replacement[plain] += character
    steps = [normalizers.Replace(Regex(f"[{typed}]"), plain) for plain, typed in by_replacement.items()]
    tokenizer.normalizer = normalizers.Sequence([*steps, *filter(None, [tokenizer.normalizer])])
    tokenizer.enable_truncation(own.max_length)
    tokenizer.enable_padding(pad_id=own.sep_id, pad_token=own.backend.id_to_token(own.sep_id))
    return tokenizer


def _verify(
    graph: onnx.ModelProto,
    tokenizer: Tokenizer,
    checkpoint: Checkpoint,
    questions: QuestionBank,
    temperatures: Floats,
    precision: str,
) -> Verification:
    """As a user runs it: from the text, through the written tokenizer, in padded batches."""
    answers = checkpoint.held_out.with_ids({key: key for key in questions})
    answers = answers[np.random.default_rng(0).permutation(len(answers))[:_VERIFIED_ANSWERS]]
    answers = answers[np.argsort([len(text) for text in answers.texts], kind="stable")]
    predictor = Predictor(checkpoint.model, questions, checkpoint.heads)
    places = np.array([predictor.question_indices[key] for key in answers.question_ids], np.int64)
    expected = probabilities(predictor.logits(answers) / temperatures[places, None], 1)
    session, actual = Runner().load(graph.SerializeToString()), []
    for start in range(0, len(answers), _VERIFIED_TOGETHER):
        rows = slice(start, start + _VERIFIED_TOGETHER)
        encoded = tokenizer.encode_batch(answers.texts[rows].tolist())
        inputs = {
            "input_ids": np.array([text.ids for text in encoded], np.int64),
            "attention_mask": np.array([text.attention_mask for text in encoded], np.int64),
        }
        actual.append(session.run(inputs | {"question": places[rows]})[-1])
    return verify(expected, np.concatenate(actual), precision)


def _card(bundle: Bundle, found: Verification) -> str:
    return f"""{model_card(bundle)}
## This standalone export

The figures above are of the model within `grader`. `{MODEL}` is the same model in standard ONNX operators,
and computes in float32. It gives a score and its confidence, but no status: the checks for tricks, values and
overlong answers, and the threshold for `auto`, are not in it. Remove HTML from the answers first.

| Name | Shape | Meaning |
| --- | --- | --- |
| `input_ids`, `attention_mask` | int64 [B, L] | Inputs, from `{TOKENIZER}` |
| `question` | int64 [B] | Input: a place in the JSON list under the metadata key `question_ids` |
| `score`, `confidence` | float32 [B] | A level of the scale, and the probability that a person gives it |
| `reference` | int64 [B] | A place in the metadata's `reference_ids`, or -1 |
| `similarity` | float32 [B] | To that reference, or NaN |
| `probabilities` | float32 [B, K] | The model's, over the question's list in the metadata's `scores` |

On {found.answers} held-out answers, {found.scores_changed} scores differed from the checkpoint's, and the
probabilities by {found.mean_difference:.4f} on average.
"""
