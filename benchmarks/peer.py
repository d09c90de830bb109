"""What an engineer would otherwise deploy: sentence-transformers and a linear head, file to file.

This runs in the peers' own environment (benchmarks/peers.txt), and speed.py calls it.

    peer.py prepare WORK TEXTS.csv
    peer.py tune WORK BACKEND DEVICE IN.csv
    peer.py score WORK BACKEND DEVICE IN.csv BATCH OUT.csv
"""

import csv
import sys
import time
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PAPER_TEXTS, PAPER_TOKENS = 15, 256


def read(path: str) -> list[dict[str, str]]:
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def prepare(work: str, texts: str) -> None:
    import nncf
    import openvino
    from sentence_transformers import export_dynamic_quantized_onnx_model

    for backend in ("torch", "onnx", "openvino"):
        model = SentenceTransformer(ENCODER, backend=backend, device="cpu")
        model.save(f"{work}/{backend}")
        if backend == "onnx":
            export_dynamic_quantized_onnx_model(model, "avx512_vnni", f"{work}/onnx", file_suffix="int8")
    # The stock OpenVINO export makes this call too, but downloads a data set to calibrate on.
    graph = openvino.Core().read_model(f"{work}/openvino/openvino/openvino_model.xml")
    samples = [dict(model.tokenizer([row["response"]], return_tensors="np")) for row in read(texts)[:300]]
    quantised = nncf.quantize(graph, nncf.Dataset(samples), model_type=nncf.ModelType.TRANSFORMER)
    openvino.save_model(quantised, f"{work}/openvino/openvino/openvino_model_int8.xml")


def load(work: str, backend: str, device: str) -> SentenceTransformer:
    if backend in ("torch", "paper"):
        import torch

        dtype = torch.float16 if device == "cuda" else torch.bfloat16
        return SentenceTransformer(f"{work}/torch", device=device, model_kwargs={"dtype": dtype})
    file_name = {"onnx": "onnx/model_int8.onnx", "openvino": "openvino/openvino_model_int8.xml"}[backend]
    return SentenceTransformer(
        f"{work}/{backend}", backend=backend, device="cpu", model_kwargs={"file_name": file_name}
    )


def the_papers_way(model: SentenceTransformer, text: str) -> np.ndarray:
    """The published code encodes the context, question and twelve references again with every answer."""
    import torch

    padded = model.tokenizer(
        [text] * PAPER_TEXTS,
        padding="max_length",
        truncation=True,
        max_length=PAPER_TOKENS,
        return_tensors="pt",
    )
    with torch.inference_mode():
        return model(dict(padded.to(model.device)))["sentence_embedding"][0].float().cpu().numpy()


def tune(work: str, backend: str, device: str, source: str) -> None:
    """Print the fastest batch size for texts of the usual length, sorted as those of a large file are."""
    model, texts = load(work, backend, device), [row["response"] for row in read(source)]
    sizes = (256, 1024, 4096) if device == "cuda" else (8, 16, 32, 64, 128)
    texts = sorted(texts, key=len)
    middle, half = len(texts) // 2, (32 if device == "cuda" else 2) * sizes[-1]
    texts = texts[max(0, middle - half) : middle + half]
    model.encode(texts[: sizes[1]])
    seconds = {}
    for size in sizes:
        start = time.perf_counter()
        model.encode(texts, batch_size=size)
        seconds[size] = time.perf_counter() - start
    print(min(seconds, key=seconds.__getitem__))


def score(work: str, backend: str, device: str, source: str, batch: str, output: str) -> None:
    model, rows = load(work, backend, device), read(source)
    texts = [row["response"] for row in rows]
    if backend == "paper":
        vectors = np.stack([the_papers_way(model, text) for text in texts])
    else:
        vectors = model.encode(texts, batch_size=int(batch))
    # The head's weights do not affect its speed.
    odds = np.exp(vectors @ np.random.default_rng(0).normal(size=(vectors.shape[1], 3)).astype(np.float32))
    probs = odds / odds.sum(1, keepdims=True)
    with Path(output).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*rows[0], "score", "confidence"])
        for row, level, confidence in zip(rows, probs.argmax(1).tolist(), probs.max(1).tolist(), strict=True):
            writer.writerow([*row.values(), level, round(confidence, 4)])


if __name__ == "__main__":
    {"prepare": prepare, "tune": tune, "score": score}[sys.argv[1]](*sys.argv[2:])
