"""The torch modules as ONNX graphs."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from grader.inference.nodes import GRAPH_INPUTS
from grader.networks.model import Model

OPSET = 20
"""Later opsets lack CUDA kernels for some plain operators in the oldest supported runtime."""


def _trace(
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


def trace_encoder(model: Model) -> onnx.ModelProto:
    """The encoder, with placeholders for its dense layers, embedding table and attention."""
    inputs = {
        "tokens": (torch.zeros(3, 5, dtype=torch.int32), {0: "texts", 1: "tokens"}),
        "lengths": (torch.full([3], 5, dtype=torch.int32), {0: "texts"}),
    }
    return _trace(model.encoder, inputs, ["vectors"])


def trace_pooler(model: Model) -> onnx.ModelProto:
    vectors = torch.ones(7, 4, model.encoder.config.vector_size)
    return _trace(model.pooler, {"sentences": (vectors, {0: "answers", 1: "sentences"})}, ["vectors"])


def trace_relation(model: Model) -> onnx.ModelProto:
    """The relational graph for the answers to one question, its recurrence unrolled."""
    size = model.encoder.config.vector_size
    question = [
        (torch.ones(1, size), {}),
        (torch.ones(1, size), {}),
        (torch.ones(1, 5, size), {1: "references"}),
        (torch.ones(1, 5, 3), {1: "references", 2: "levels"}),
        (torch.ones(1, 3), {1: "levels"}),
    ]
    inputs = {"answers": (torch.ones(7, size), {0: "answers"})} | dict(
        zip(GRAPH_INPUTS, question, strict=True)
    )
    return _trace(model.graph, inputs, ["logits", "similarity"])
