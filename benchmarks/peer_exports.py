"""MiniLM in the form that each peer of peer.py runs. This needs the peers' environment."""

from pathlib import Path

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
CALIBRATION_TEXTS = 300


def for_torch(folder: Path, texts: list[str]) -> None:
    from sentence_transformers import SentenceTransformer

    SentenceTransformer(ENCODER, device="cpu").save(str(folder))


def for_openvino(folder: Path, texts: list[str]) -> None:
    import nncf
    import openvino
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(ENCODER, backend="openvino", device="cpu")
    model.save(str(folder))
    # The stock int8 export makes this call too, but downloads a data set to calibrate on.
    graph = openvino.Core().read_model(folder / "openvino" / "openvino_model.xml")
    samples = [dict(model.tokenizer([text], return_tensors="np")) for text in texts[:CALIBRATION_TEXTS]]
    quantised = nncf.quantize(graph, nncf.Dataset(samples), model_type=nncf.ModelType.TRANSFORMER)
    openvino.save_model(quantised, folder / "openvino" / "openvino_model_int8.xml")


def for_onnx(folder: Path, texts: list[str]) -> None:
    """Transformers.js's export, with the runtime's own fusions and int8 weights.

    sentence-transformers 6 cannot make one: it needs transformers 5, which optimum-onnx 0.1.0 refuses.
    """
    from huggingface_hub import hf_hub_download
    from onnx import TensorProto
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.fusion_options import FusionOptions
    from onnxruntime.transformers.optimizer import optimize_model
    from transformers import AutoTokenizer

    AutoTokenizer.from_pretrained(ENCODER).save_pretrained(folder)
    options = FusionOptions("bert")
    # On a CPU these two are slower than the nodes that they replace.
    options.enable_skip_layer_norm = options.enable_bias_gelu = False
    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    fused = optimize_model(source, "bert", optimization_options=options, opt_level=0)
    if not fused.get_fused_operator_statistics()["Attention"]:
        raise RuntimeError("Attention was not fused, so this peer would be slower than it need be.")
    fused.save_model_to_file(str(folder / "model.onnx"))
    floats = {"DefaultTensorType": TensorProto.FLOAT}
    quantize_dynamic(
        folder / "model.onnx", folder / "model_int8.onnx", per_channel=True, extra_options=floats
    )


def for_model2vec(folder: Path, texts: list[str]) -> None:
    from model2vec.distill import distill

    distill(ENCODER, device="cpu").save_pretrained(folder)


EXPORTS = {"torch": for_torch, "openvino": for_openvino, "onnx": for_onnx, "model2vec": for_model2vec}
