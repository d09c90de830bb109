"""Filling in the traced encoder's placeholders for one device and precision."""

import json
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from grader.export.tracing import OPSET
from grader.inference.bundle import WEIGHTS
from grader.networks.encoder import PLACEHOLDERS
from grader.networks.model import name_in_files
from grader.networks.quantisation import SCALE, scale_and_zero_point, smoothing_factors

_CONTRIB = "com.microsoft"
_ATTENTION_OPSET = 23
_PREFIX = "encoder."


class _Lowering:
    """Rebuilds the graph node by node. The int8 form is for CPU and the fp16 form for CUDA."""

    def __init__(self, stored: Mapping[str, Tensor], device: str) -> None:
        self.stored = {key.removeprefix(_PREFIX): value for key, value in stored.items()}
        self.device = device
        self.quantised = f"words.weight{SCALE}" in self.stored
        self.half = self.quantised and device == "cuda"
        self.float_type = TensorProto.FLOAT16 if self.half else TensorProto.FLOAT
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._quantised_inputs: dict[str, tuple[str, str, str]] = {}

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        output = f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def constant(self, value: Any, dtype: type) -> str:
        self.constants.append(
            numpy_helper.from_array(np.asarray(value, dtype), f"constant_{len(self.constants)}")
        )
        return self.constants[-1].name

    def in_float_type(self, name: str) -> str:
        """A value in the graph's float type. The runtime folds casts of weights when it loads them."""
        return self.op("Cast", name, to=self.float_type) if self.half else name

    def embedding(self, tokens: str, table: str) -> str:
        rows = self.op("Gather", table, tokens)
        if not self.quantised:
            return rows
        scales = self.in_float_type(self.op("Unsqueeze", table + SCALE, self.constant([1], np.int64)))
        return self.op("Mul", self.op("Cast", rows, to=self.float_type), self.op("Gather", scales, tokens))

    def dense(self, x: str, weight: str) -> str:
        layer = weight.removesuffix("weight")
        bias, input_range = layer + "bias", self.stored[layer + "input_range"]
        if self.quantised and not self.half:
            if x not in self._quantised_inputs:
                scale, zero = scale_and_zero_point(input_range)
                scale_and_zero = self.constant(scale, np.float32), self.constant(zero, np.uint8)
                smoothed = self.op(
                    "Mul", x, self.constant(smoothing_factors(input_range).numpy(), np.float32)
                )
                self._quantised_inputs[x] = (
                    self.op("QuantizeLinear", smoothed, *scale_and_zero),
                    *scale_and_zero,
                )
            quantised, step, zero_point = self._quantised_inputs[x]
            # The runtime takes its exact kernel on CPUs without VNNI only for weights with a zero point.
            inputs = quantised, weight, step, weight + SCALE, zero_point, self.constant(0, np.int8), bias
            return self.op("MatMulIntegerToFloat", *inputs, domain=_CONTRIB)
        if self.quantised:
            weight = self.op("Mul", self.op("Cast", weight, to=TensorProto.FLOAT), weight + SCALE)
            weight = self.op(
                "Mul", weight, self.constant(smoothing_factors(input_range)[:, None].numpy(), np.float32)
            )
        return self.op("Add", self.op("MatMul", x, self.in_float_type(weight)), self.in_float_type(bias))

    def attend(self, query: str, key: str, value: str, lengths: str, heads: int) -> str:
        if self.device == "cpu":  # Its batches have no padding to mask.
            return self.op("Attention", query, key, value, q_num_heads=heads, kv_num_heads=heads)
        # Lengths and not a 2-D mask, which would rule out the fused kernels.
        return self.op("MultiHeadAttention", query, key, value, "", lengths, domain=_CONTRIB, num_heads=heads)

    def lower(self, traced: onnx.GraphProto) -> None:
        renamed = {tensor.name: name_in_files(tensor.name) for tensor in traced.initializer}
        floats = {renamed[t.name] for t in traced.initializer if t.data_type == TensorProto.FLOAT}
        for node in traced.node:
            inputs = [renamed.get(name, name) for name in node.input]
            attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
            if node.domain == PLACEHOLDERS:
                renamed[node.output[0]] = getattr(self, node.op_type.lower())(*inputs, **attributes)
                continue
            if node.op_type == "Cast" and attributes["to"] == TensorProto.FLOAT:
                attributes["to"] = self.float_type
            inputs = [self.in_float_type(name) if name in floats else name for name in inputs]
            renamed[node.output[0]] = self.op(node.op_type, *inputs, **attributes)
        output = traced.output[0].name
        self.nodes.append(helper.make_node("Cast", [renamed[output]], [output], to=TensorProto.FLOAT))


def _in_weights_file(weights_file: bytes) -> dict[str, TensorProto]:
    """Each tensor as ONNX external data. A safetensors file is a JSON index and then the raw tensors, so
    both graphs, and training, can read the same file.
    """
    (size,) = struct.unpack_from("<Q", weights_file)
    tensors = {}
    for key, entry in json.loads(weights_file[8 : 8 + size]).items():
        start, end = entry["data_offsets"]
        kind = {"F32": TensorProto.FLOAT, "I8": TensorProto.INT8}[entry["dtype"]]
        tensor = TensorProto(name=key.removeprefix(_PREFIX), data_type=kind, dims=entry["shape"])
        tensor.data_location = TensorProto.EXTERNAL
        for name, value in {"location": WEIGHTS, "offset": 8 + size + start, "length": end - start}.items():
            tensor.external_data.add(key=name, value=str(value))
        tensors[tensor.name] = tensor
    return tensors


def saturation_probe() -> onnx.ModelProto:
    """The largest int8 products, summed. Its output is zero only where the CPU's kernel is exact."""
    size = 64
    constants = {"w": np.full((size, 16), 127, np.int8), "exact": np.int32(size * 255 * 127)}
    nodes = [
        helper.make_node("MatMulInteger", ["x", "w"], ["y"]),
        helper.make_node("Sub", ["exact", "y"], ["lost"]),
    ]
    x = helper.make_tensor_value_info("x", TensorProto.UINT8, [8, size])
    lost = helper.make_tensor_value_info("lost", TensorProto.INT32, [8, 16])
    tensors = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    return _model(helper.make_graph(nodes, "probe", [x], [lost], tensors), {"": OPSET})


def _model(graph: onnx.GraphProto, opsets: Mapping[str, int]) -> onnx.ModelProto:
    imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=11)


def lower_encoder(
    traced: onnx.ModelProto, stored: Mapping[str, Tensor], weights_file: bytes, device: str
) -> onnx.ModelProto:
    """The encoder's graph for `device`, in the precision of the stored weights."""
    lowering = _Lowering(stored, device)
    source = traced.graph
    lowering.lower(source)
    tensors = {tensor.name: tensor for tensor in (*source.initializer, *lowering.constants)}
    tensors |= _in_weights_file(weights_file)
    used = {name for node in lowering.nodes for name in node.input}
    needed = [tensors[name] for name in sorted(used & tensors.keys())]
    graph = helper.make_graph(lowering.nodes, f"encoder-{device}", source.input, source.output, needed)
    return _model(graph, {"": _ATTENTION_OPSET if device == "cpu" else OPSET, _CONTRIB: 1})
