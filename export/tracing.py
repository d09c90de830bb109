"""The torch modules as ONNX graphs."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import torch
from onnxscript import opset20
from torch import Tensor, nn

from grader.inference.nodes import GRAPH_INPUTS
from grader.inference.sessions import HEADS_GRAPH
from grader.networks.heads import Heads
from grader.networks.model import Model, TextModel

OPSET = 20
"""Later opsets lack CUDA kernels for some plain operators in the oldest supported runtime."""


class Relation(nn.Module):
    """A model's graph for blocks of answers, each block to its own question."""

    def __init__(self, graph: nn.Module) -> None:
        super().__init__()
        self.inner = graph  # torch.export has its own use for the name `graph`.

    def forward(
        self,
        answers: Tensor,
        places: Tensor,
        context: Tensor,
        question: Tensor,
        references: Tensor,
        membership: Tensor,
        credits: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Answers [G, B, D] to logits [G, B, K] and similarity [G, B, R]. `places` [G] index the rest."""
        questions = context, question, references, membership, credits
        return self.inner(answers, *(part.index_select(0, places)[:, None] for part in questions))


def _sum_as_product(self: Any, dim: Sequence[int], keepdim: bool = False, dtype: int = -1) -> Any:
    """The runtime's ReduceSum orders its additions by each row's address, so a row's rounding would depend on
    its place in the batch. That of a matrix product does not.
    """
    op: Any = opset20
    rank = len(self.shape)
    (axis,) = (one % rank for one in dim)
    if axis < rank - 2:
        return op.ReduceSum(self, op.Constant(value_ints=[axis]), keepdims=int(keepdim))
    size, one = op.Shape(self, start=axis, end=axis + 1), op.Constant(value_ints=[1])
    if axis == rank - 1:
        total = op.MatMul(self, op.Expand(op.Constant(value_float=1.0), op.Concat(size, one, axis=0)))
    else:
        total = op.MatMul(op.Expand(op.Constant(value_float=1.0), op.Concat(one, size, axis=0)), self)
    return total if keepdim else op.Squeeze(total, op.Constant(value_ints=[axis]))


def trace(
    module: nn.Module, inputs: Mapping[str, tuple[Tensor, dict[int, str]]], outputs: Sequence[str]
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module,
            tuple(example for example, _ in inputs.values()),
            dynamic_shapes=tuple(axes for _, axes in inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            opset_version=OPSET,
            custom_translation_table={torch.ops.aten.sum.dim_IntList: _sum_as_product},
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    # The exporter notes stack traces, which name this machine's folders.
    graph = proto.graph
    del graph.value_info[:]
    parts: list[Any] = [proto, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    return proto


def trace_encoder(model: TextModel) -> onnx.ModelProto:
    """The encoder, with placeholders for its dense layers, embedding table and attention."""
    inputs = {
        "tokens": (torch.zeros(3, 5, dtype=torch.int32), {0: "texts", 1: "tokens"}),
        "lengths": (torch.full([3], 5, dtype=torch.int32), {0: "texts"}),
    }
    return trace(model.encoder, inputs, ["vectors"])


def trace_pooler(model: Model) -> onnx.ModelProto:
    vectors = torch.ones(7, 4, model.encoder.config.vector_size)
    return trace(model.pooler, {"sentences": (vectors, {0: "answers", 1: "sentences"})}, ["vectors"])


def trace_relation(model: Model) -> onnx.ModelProto:
    """The relational graph for blocks of answers to questions of one shape, its recurrence unrolled."""
    size = model.encoder.config.vector_size
    questions = [
        (torch.ones(2, size), {0: "questions"}),
        (torch.ones(2, size), {0: "questions"}),
        (torch.ones(2, 5, size), {0: "questions", 1: "references"}),
        (torch.ones(2, 5, 3), {0: "questions", 1: "references", 2: "levels"}),
        (torch.ones(2, 3), {0: "questions", 1: "levels"}),
    ]
    inputs = {
        "answers": (torch.ones(6, 7, size), {0: "blocks", 1: "answers"}),
        "places": (torch.zeros(6, dtype=torch.int64), {0: "blocks"}),
    }
    inputs |= dict(zip(GRAPH_INPUTS, questions, strict=True))
    return trace(Relation(model.graph).eval(), inputs, ["logits", "similarity"])


def trace_heads() -> onnx.ModelProto:
    """The package's `heads.onnx`, which `python -m grader.export.tracing` writes anew."""
    sizes = {"answers": 7, "ngrams": 11, "questions": 2, "heads": 6, "known": 13, "references": 5, "size": 9}
    sizes |= {"blocks": 8, "levels": 3, "levels_and_novelty": 4}

    def example(*axes: str, dtype: torch.dtype = torch.float32) -> tuple[Tensor, dict[int, str]]:
        return torch.zeros([sizes[axis] for axis in axes], dtype=dtype), dict(enumerate(axes))

    inputs = {
        "graph_logits": example("blocks", "answers", "levels"),
        "similarity": example("blocks", "answers", "references"),
        "vectors": example("blocks", "answers", "size"),
        "places": example("blocks", dtype=torch.int64),
        "ngram_rows": example("ngrams", dtype=torch.int64),
        "ngram_places": example("ngrams", dtype=torch.int64),
        "temperature": example("questions"),
        "contrast": example("questions", "references", "references"),
        "contrast_bias": example("questions", "references"),
        "head_places": example("questions", dtype=torch.int64),
        "weights": example("heads", "levels_and_novelty", "size"),
        "bias": example("heads", "levels_and_novelty"),
        "idf": example("known"),
        "ngram_weights": example("known", "levels"),
    }
    return trace(Heads().eval(), inputs, ["logits", "probabilities", "closeness", "novelty"])


if __name__ == "__main__":
    onnx.save(trace_heads(), str(HEADS_GRAPH))
