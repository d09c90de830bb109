"""Filling in the traced encoder's placeholders for one device and precision."""

import json
import struct
from collections.abc import Callable, Mapping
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

STANDARD = "standard"
"""The target that any ONNX runtime can run. The others are the devices, `cpu` and `cuda`."""


class _Lowering:
    """Rebuilds the graph node by node. Int8 weights stay int8 on CPU, and become fp16 on CUDA."""

    def __init__(self, stored: Mapping[str, Tensor], target: str, prefix: str) -> None:
        self.stored = {key.removeprefix(prefix): w for key, w in stored.items() if key.startswith(prefix)}
        self.target = target
        self.quantised = f"words.weight{SCALE}" in self.stored
        self.half = self.quantised and target == "cuda"
        self.float_type = TensorProto.FLOAT16 if self.half else TensorProto.FLOAT
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._shared: dict[tuple[str, ...], str] = {}

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        output = f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def constant(self, value: Any, dtype: type) -> str:
        self.constants.append(
            numpy_helper.from_array(np.asarray(value, dtype), f"constant_{len(self.constants)}")
        )
        return self.constants[-1].name

    def ints(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def in_float_type(self, name: str) -> str:
        """A value in the graph's float type. The runtime folds casts of weights when it loads them."""
        return self.op("Cast", name, to=self.float_type) if self.half else name

    def embedding(self, tokens: str, table: str) -> str:
        rows = self.op("Gather", table, tokens)
        if not self.quantised:
            return rows
        scales = self.in_float_type(self.op("Unsqueeze", table + SCALE, self.ints(1)))
        return self.op("Mul", self.op("Cast", rows, to=self.float_type), self.op("Gather", scales, tokens))

    def once(self, make: Callable[..., str], *inputs: str) -> str:
        """A value that several nodes use."""
        key = make.__name__, inputs[0]
        if key not in self._shared:
            self._shared[key] = make(*inputs)
        return self._shared[key]

    def input_range(self, weight: str) -> Tensor:
        return self.stored[weight.removesuffix("weight") + "input_range"]

    def matrix(self, weight: str) -> str:
        """A dense layer's weights in floating point."""
        if self.quantised:
            smoothing = smoothing_factors(self.input_range(weight))[:, None]
            weight = self.op("Mul", self._scaled(weight), self.constant(smoothing, np.float32))
        return self.in_float_type(weight)

    def _scaled(self, weight: str) -> str:
        return self.op("Mul", self.op("Cast", weight, to=TensorProto.FLOAT), weight + SCALE)

    def dense(self, x: str, weight: str) -> str:
        bias = weight.removesuffix("weight") + "bias"
        if self.half or not self.quantised:
            return self.op("Add", self.op("MatMul", x, self.matrix(weight)), self.in_float_type(bias))
        scale, zero = scale_and_zero_point(self.input_range(weight))
        step = self.constant(scale, np.float32)
        if self.target == STANDARD:
            matrix = self.op("Mul", self._scaled(weight), step)
            return self.op("Add", self.op("MatMul", self.once(self._rounded, x, weight), matrix), bias)
        # The runtime takes its exact kernel on CPUs without VNNI only for weights with a zero point.
        zero_points = self.constant(zero, np.uint8), self.constant(0, np.int8)
        inputs = self.once(self._quantised, x, weight), weight, step, weight + SCALE, *zero_points, bias
        return self.op("MatMulIntegerToFloat", *inputs, domain=_CONTRIB)

    def _quantised(self, x: str, weight: str) -> str:
        scale, zero = scale_and_zero_point(self.input_range(weight))
        factors = smoothing_factors(self.input_range(weight))
        smoothed = x if (factors == 1).all() else self.op("Mul", x, self.constant(factors, np.float32))
        return self.op(
            "QuantizeLinear", smoothed, self.constant(scale, np.float32), self.constant(zero, np.uint8)
        )

    def _rounded(self, x: str, weight: str) -> str:
        """`_quantised` less its zero point, in floats: integer products overflow on some CPUs."""
        scale, zero = scale_and_zero_point(self.input_range(weight))
        factors = self.constant(smoothing_factors(self.input_range(weight)) / scale, np.float32)
        limits = (self.constant(end - zero, np.float32) for end in (0, 255))
        return self.op("Round", self.op("Clip", self.op("Mul", x, factors), *limits))

    def attend(self, query: str, key: str, value: str, lengths: str, heads: int, size: int) -> str:
        if self.target == "cpu":  # Its batches have no padding to mask.
            return self.op("Attention", query, key, value, q_num_heads=heads, kv_num_heads=heads)
        if self.target == "cuda":
            mask = self.once(self._lengths_and_starts, lengths, query)
            return self.op(
                "MultiHeadAttention", query, key, value, "", mask, domain=_CONTRIB, num_heads=heads
            )
        q, k, v = (
            self.op("Transpose", self.op("Reshape", x, self.ints(0, 0, heads, size)), perm=order)
            for x, order in ((query, [0, 2, 1, 3]), (key, [0, 2, 3, 1]), (value, [0, 2, 1, 3]))
        )
        scores = self.op("Mul", self.op("MatMul", q, k), self.constant(size**-0.5, np.float32))
        scores = self.op("Add", scores, self.once(self._padding_bias, lengths, query))
        attended = self.op("MatMul", self.op("Softmax", scores, axis=-1), v)
        return self.op("Reshape", self.op("Transpose", attended, perm=[0, 2, 1, 3]), self.ints(0, 0, -1))

    def _lengths_and_starts(self, lengths: str, states: str) -> str:
        """The mask [3B + 2] that the runtime calls MASK_1D_KEY_SEQ_LEN_START.

        The memory-efficient kernel takes no other. cuDNN's, which builds a plan for each shape, refuses it.
        """
        texts, size = self._size(states, 0), self._size(states, 1)
        end = self.op("Mul", self.op("Add", texts, self.constant(1, np.int64)), size)
        starts = self.op(
            "Cast", self.op("Range", self.constant(0, np.int64), end, size), to=TensorProto.INT32
        )
        return self.op("Concat", lengths, starts, starts, axis=0)

    def _padding_bias(self, lengths: str, states: str) -> str:
        """[B, 1, 1, L]."""
        zero, one = (self.constant(number, np.int64) for number in (0, 1))
        positions = self.op("Cast", self.op("Range", zero, self._size(states, 1), one), to=TensorProto.INT32)
        is_token = self.op("Less", positions, self.op("Reshape", lengths, self.ints(-1, 1, 1, 1)))
        return self.op("Where", is_token, self.constant(0, np.float32), self.constant(-1e4, np.float32))

    def _size(self, x: str, axis: int) -> str:
        return self.op("Gather", self.op("Shape", x), self.constant(axis, np.int64))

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


def _in_weights_file(weights_file: bytes, prefix: str) -> dict[str, TensorProto]:
    """Each tensor as ONNX external data. A safetensors file is a JSON index and then the raw tensors, so
    both graphs, and training, can read the same file.
    """
    (size,) = struct.unpack_from("<Q", weights_file)
    tensors = {}
    for key, entry in json.loads(weights_file[8 : 8 + size]).items():
        if not key.startswith(prefix):
            continue
        start, end = entry["data_offsets"]
        kind = {"F32": TensorProto.FLOAT, "I8": TensorProto.INT8}[entry["dtype"]]
        tensor = TensorProto(name=key.removeprefix(prefix), data_type=kind, dims=entry["shape"])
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
    traced: onnx.ModelProto,
    stored: Mapping[str, Tensor],
    weights_file: bytes | None,
    target: str,
    prefix: str = "encoder.",
) -> onnx.ModelProto:
    """The encoder's graph for a `target`. Without a `weights_file` to refer to, it holds its weights.

    `prefix` starts the names of its weights among the `stored` ones.
    """
    lowering = _Lowering(stored, target, prefix)
    source = traced.graph
    lowering.lower(source)
    tensors = {tensor.name: tensor for tensor in (*source.initializer, *lowering.constants)}
    if weights_file:
        tensors |= _in_weights_file(weights_file, prefix)
    else:
        tensors |= {name: numpy_helper.from_array(w.numpy(), name) for name, w in lowering.stored.items()}
    used = {name for node in lowering.nodes for name in node.input}
    needed = [tensors[name] for name in sorted(used & tensors.keys())]
    graph = helper.make_graph(lowering.nodes, f"encoder-{target}", source.input, source.output, needed)
    opsets = {"": _ATTENTION_OPSET if target == "cpu" else OPSET}
    return _model(graph, opsets if target == STANDARD else opsets | {_CONTRIB: 1})
