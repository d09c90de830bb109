"""The CUDA graphs against the runtime's documented kernels, with no GPU.

A node without a kernel raises no error on a GPU. It runs on the CPU, with a copy each way for every batch.
"""

import tomllib
from collections import defaultdict
from pathlib import Path

import onnx
import pytest
from onnx import TensorProto, helper

from grader.inference.bundle import ENCODERS, RELATION

FACTS = tomllib.loads(Path(__file__).with_name("cuda_kernels.toml").read_text())
ATTENTION = "com.microsoft.MultiHeadAttention"


def load(path):
    return onnx.load(path, load_external_data=False)


def name_of(node):
    return f"{node.domain}.{node.op_type}".lstrip(".")


def tensor_types(model):
    """Each tensor's type. ONNX cannot infer past the runtime's own operators, so plain ones stand in."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    graph = model.graph
    # Shape inference cannot read weights that are in another file, and needs only their types.
    for weight in [w for w in graph.initializer if w.data_location == TensorProto.EXTERNAL]:
        graph.input.append(helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims))
        graph.initializer.remove(weight)
    for node in graph.node:
        if name_of(node) == ATTENTION:  # Its result has the type and shape of its query.
            node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output))
        elif node.domain:
            node.CopyFrom(helper.make_node("Cast", node.input[:1], node.output, to=TensorProto.FLOAT))
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {w.name: helper.make_tensor_type_proto(w.data_type, w.dims) for w in graph.initializer}
    types |= {value.name: value.type for value in (*graph.input, *graph.value_info, *graph.output)}
    # A type that could not be inferred is "undefined", which no kernel takes.
    return defaultdict(onnx.TypeProto, types)


def element(kind):
    return TensorProto.DataType.Name(kind.tensor_type.elem_type).lower()


def device_nodes(model, types):
    """The nodes that need a CUDA kernel.

    Those that depend on weights alone are folded at load. Integer arithmetic on the results of Shape stays
    on the CPU on purpose, where the nodes that use a size read it.
    """
    folded, sizes = {"", *(weight.name for weight in model.graph.initializer)}, set()
    for node in model.graph.node:
        variable = set(node.input) - folded
        if not variable:
            folded.update(node.output)
        elif variable <= sizes and node.op_type != "Range" and element(types[node.output[0]]) == "int64":
            sizes.update(node.output)
        else:
            sizes.update(node.output if node.op_type == "Shape" else [])
            yield node


def signature(node, opset):
    """The opset in which the operator last changed, and the type variable of each of the node's tensors."""
    if name_of(node) == ATTENTION:
        return 1, [*zip(node.input, "TTTTM", strict=True), (node.output[0], "T")]
    schema = onnx.defs.get_schema(node.op_type, opset)
    # The last parameter may stand for any number of tensors, as in Concat.
    return schema.since_version, [
        (tensor, parameters[min(place, len(parameters) - 1)].type_str)
        for tensors, parameters in ((node.input, schema.inputs), (node.output, schema.outputs))
        for place, tensor in enumerate(tensors)
    ]


def without_kernel(model):
    types = tensor_types(model)
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    faults = set()
    for node in device_nodes(model, types):
        name = name_of(node)
        if not (kernel := FACTS["kernels"].get(name)):
            faults.add(name)
            continue
        since, variables = signature(node, opsets[node.domain])
        if not kernel["opsets"][0] <= since <= kernel["opsets"][1]:
            faults.add(f"{name} of opset {since}")
        for tensor, variable in variables:
            fixed = variable.startswith("tensor(")
            if tensor and not fixed:
                allowed = [t for group in kernel[variable] for t in FACTS["types"].get(group, [group])]
                if element(types[tensor]) not in allowed:
                    faults.add(f"{name} on {element(types[tensor])}")
    return faults


@pytest.mark.parametrize(("graph", "precision"), [(ENCODERS["cuda"], "float16"), (RELATION, "float")])
def test_every_node_of_a_cuda_graph_has_a_documented_kernel(tiny_model, graph, precision):
    model = load(tiny_model / graph)
    types = tensor_types(model)
    products = [node for node in device_nodes(model, types) if node.op_type == "MatMul"]
    assert {element(types[node.output[0]]) for node in products} == {precision}
    assert without_kernel(model) == set()


def test_attention_gets_no_mask_that_rules_out_the_fused_kernels(tiny_model):
    model = load(tiny_model / ENCODERS["cuda"])
    types = tensor_types(model)
    attention = [node for node in model.graph.node if name_of(node) == ATTENTION]
    assert attention
    for node in attention:
        ranks = [len(types[tensor].tensor_type.shape.dim) if tensor else None for tensor in node.input]
        assert ranks == [3, 3, 3, None, 1]


def test_the_int8_graph_for_the_cpu_would_not_pass(tiny_model):
    faults = without_kernel(load(tiny_model / ENCODERS["cpu"]))
    assert {"com.microsoft.MatMulIntegerToFloat", "Cast of opset 23"} <= faults


@pytest.mark.parametrize(
    ("signature", "body", "faults"),
    [
        ("(int32[N] x) => (int32[N] y)", "y = Relu(x)", {"Relu on int32"}),
        ("(float[N] x) => (float[N] y)", "y = Mish(x)", {"Mish"}),
        ("(int64[N] x) => (int64[N] y)", "y = Mod(x, x)", {"Mod"}),
        ("(float[N] x) => (int64[1] y)", "n = Shape(x) y = Mod(n, n)", set()),
        ("(float[N] x) => (float[N] y) <float[1] w = {2}>", "m = Mish(w) y = Mul(x, m)", set()),
    ],
)
def test_only_folded_nodes_and_shape_arithmetic_are_excused(signature, body, faults):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> g {signature} {{ {body} }}')
    assert without_kernel(model) == faults
