"""What an engineer would otherwise deploy: MiniLM and a linear head for each question, file to file.

This runs in the peers' own environment (benchmarks/peers.txt), and speed.py calls it.

    peer.py prepare WORK PEER DEVICE GRADED.csv
    peer.py tune WORK PEER DEVICE IN.csv...
    peer.py score WORK PEER DEVICE IN.csv BATCH OUT.csv

`torch` and `openvino` go through sentence-transformers. The `bare` peers drive a runtime themselves, with
texts sorted by their tokens and a batch on each core. `paper` encodes as the AsRRN paper's code does.
"""

import csv
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

MAX_TOKENS = 256
PAPER_TEXTS = 15
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
FIRST_BATCH = {"cpu": 16, "cuda": 1024}

Encode = Callable[[list[str], int], np.ndarray]
"""Texts and a batch size to vectors."""
Graph = Callable[[dict[str, np.ndarray]], np.ndarray]


@dataclass(frozen=True)
class Peer:
    export: str
    load: Callable[[Path, str], Encode]
    sorts_by_tokens: bool = False


def read_tokenizer(folder: Path):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    return tokenizer


def torch_model(folder: Path, device: str):
    import torch
    from sentence_transformers import SentenceTransformer

    dtype = torch.float16 if device == "cuda" else torch.bfloat16
    return SentenceTransformer(str(folder), device=device, model_kwargs={"dtype": dtype})


def with_torch(folder: Path, device: str) -> Encode:
    model = torch_model(folder, device)
    return lambda texts, batch: model.encode(texts, batch_size=batch)


def with_openvino(folder: Path, device: str) -> Encode:
    from sentence_transformers import SentenceTransformer

    graph = {"file_name": "openvino/openvino_model_int8.xml"}
    model = SentenceTransformer(str(folder), backend="openvino", device="cpu", model_kwargs=graph)
    return lambda texts, batch: model.encode(texts, batch_size=batch)


def the_papers_way(folder: Path, device: str) -> Encode:
    """The published code encodes the context, question and twelve references again with every answer."""
    import torch

    model = torch_model(folder, device)

    @torch.inference_mode()
    def encode(text: str) -> np.ndarray:
        padded = model.tokenizer(
            [text] * PAPER_TEXTS,
            padding="max_length",
            truncation=True,
            max_length=MAX_TOKENS,
            return_tensors="pt",
        )
        return model(dict(padded.to(model.device)))["sentence_embedding"][0].float().cpu().numpy()

    return lambda texts, batch: np.stack([encode(text) for text in texts])


def bare(folder: Path, graph: Graph) -> Encode:
    tokenizer, pool = read_tokenizer(folder), ThreadPoolExecutor(CORES)

    def pooled(rows: list[list[int]]) -> np.ndarray:
        mask = np.arange(len(rows[0])) < np.array([[len(row)] for row in rows])
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(rows)
        states = graph({"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": 0 * ids})
        sums = (mask[:, None].astype(np.float32) @ states)[:, 0]
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    def encode(texts: list[str], batch: int) -> np.ndarray:
        rows = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        order = np.argsort([-len(row) for row in rows])
        batches = ([rows[at] for at in order[start : start + batch]] for start in range(0, len(rows), batch))
        return np.concatenate(list(pool.map(pooled, batches)))[np.argsort(order)]

    return encode


def bare_onnx(folder: Path, device: str) -> Encode:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        folder / "model_int8.onnx",
        options,
        ["CPUExecutionProvider"],
        disabled_optimizers=["SkipLayerNormFusion"],
    )
    return bare(folder, lambda inputs: session.run(None, inputs)[0])


def bare_openvino(folder: Path, device: str) -> Encode:
    from threading import get_ident

    import openvino

    streams = {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": str(CORES)}
    model = openvino.Core().compile_model(folder / "openvino" / "openvino_model_int8.xml", "CPU", streams)
    request_of = cache(lambda thread: model.create_infer_request())

    def graph(inputs: dict[str, np.ndarray]) -> np.ndarray:
        request = request_of(get_ident())
        request.start_async(inputs, share_inputs=True)
        request.wait()
        return request.get_output_tensor(0).data

    return bare(folder, graph)


def with_model2vec(folder: Path, device: str) -> Encode:
    from model2vec import StaticModel

    model = StaticModel.from_pretrained(folder)
    return lambda texts, batch: model.encode(texts)


PEERS = {
    "torch": Peer("torch", with_torch),
    "openvino": Peer("openvino", with_openvino),
    "bare-onnx": Peer("onnx", bare_onnx, sorts_by_tokens=True),
    "bare-openvino": Peer("openvino", bare_openvino, sorts_by_tokens=True),
    "model2vec": Peer("model2vec", with_model2vec),
    "paper": Peer("torch", the_papers_way),
}


def read(path: str) -> dict[str, tuple[str, ...]]:
    with Path(path).open(encoding="utf-8", newline="") as file:
        return {column[0]: column[1:] for column in zip(*csv.reader(file), strict=True)}


def load(work: str, name: str, device: str) -> Encode:
    return PEERS[name].load(Path(work, PEERS[name].export), device)


def heads_file(work: str, name: str) -> Path:
    """The peers that run one export share its heads."""
    return Path(work, PEERS[name].export, "heads.npz")


def prepare(work: str, name: str, device: str, graded: str) -> None:
    """Export the encoder, and fit a logistic regression for each question, cross-validating its penalty."""
    if heads_file(work, name).exists():
        return
    from peer_exports import EXPORTS
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV

    columns, folder = read(graded), Path(work, PEERS[name].export)
    texts, scores = list(columns["response"]), np.array(columns["human_score"])
    if not folder.exists():
        draft = Path(mkdtemp(dir=work))
        EXPORTS[folder.name](draft, np.random.default_rng(0).permutation(texts).tolist())
        draft.rename(folder)
    vectors, heads = load(work, name, device)(texts, FIRST_BATCH[device]), {}
    for question, rows in rows_by_question(columns).items():
        search = GridSearchCV(LogisticRegression(max_iter=1000), {"C": [1, 3, 10, 30, 100]}, cv=3)
        head = search.fit(vectors[rows], scores[rows]).best_estimator_
        weights = np.column_stack([head.coef_, head.intercept_]).astype(np.float32)
        heads[f"weights {question}"] = weights if len(weights) > 1 else np.vstack([0 * weights, weights])
        heads[f"scores {question}"] = head.classes_
    np.savez(heads_file(work, name), **heads)


def rows_by_question(columns: dict[str, tuple[str, ...]]) -> dict[str, list[int]]:
    rows: dict[str, list[int]] = {}
    for row, question in enumerate(columns["question_id"]):
        rows.setdefault(question, []).append(row)
    return rows


def climb(cost: Callable[[int], float], size: int, largest: int) -> int:
    """A batch size that costs less than both its half and its double."""
    cost = cache(cost)
    while (best := min(size, max(size // 2, 1), min(size * 2, largest), key=cost)) != size:
        size = best
    return size


def tune(work: str, name: str, device: str, *sources: str) -> None:
    """Print the fastest batch size for each file."""
    encode, tokenizer = load(work, name, device), read_tokenizer(Path(work, PEERS[name].export))

    def best_batch(texts: list[str]) -> int:
        tokens = np.array([len(encoding) for encoding in tokenizer.encode_batch_fast(texts)])
        order = np.argsort(-tokens if PEERS[name].sorts_by_tokens else [-len(text) for text in texts])

        def padded(rows: np.ndarray, size: int) -> int:
            return sum(
                len(part) * part.max() for part in np.split(tokens[rows], range(size, len(rows), size))
            )

        def seconds(size: int) -> float:
            """For the whole file with its padding, from a sample of texts of the usual length."""
            count = max(2 * CORES * size, int(1000 * FIRST_BATCH[device] / tokens.mean()))
            rows = order[max(0, len(order) - count) // 2 :][:count]
            sample = [texts[row] for row in rows]
            encode(sample[:size], size)
            start = time.perf_counter()
            encode(sample, size)
            return (time.perf_counter() - start) * padded(order, size) / padded(rows, size)

        return climb(seconds, FIRST_BATCH[device], len(texts))

    print(*(best_batch(list(read(source)["response"])) for source in sources))


def score(work: str, name: str, device: str, source: str, batch: str, output: str) -> None:
    """Print the seconds from the model being loaded to the file being written."""
    encode, heads = load(work, name, device), dict(np.load(heads_file(work, name)))
    start = time.perf_counter()
    columns = read(source)
    vectors = encode(list(columns["response"]), int(batch))
    scores, confidence = np.empty(len(vectors), object), np.empty(len(vectors))
    for question, rows in rows_by_question(columns).items():
        # Another set's answers are only timed, and a head's weights do not affect its speed.
        known = question if f"scores {question}" in heads else next(iter(heads)).removeprefix("weights ")
        weights = heads[f"weights {known}"]
        logits = vectors[rows] @ weights[:, :-1].T + weights[:, -1]
        scores[rows] = heads[f"scores {known}"][logits.argmax(1)]
        confidence[rows] = 1 / np.exp(logits - logits.max(1, keepdims=True)).sum(1)
    with Path(output).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*columns, "score", "confidence"])
        writer.writerows(zip(*columns.values(), scores, confidence.round(4).tolist(), strict=True))
    print(time.perf_counter() - start)


if __name__ == "__main__":
    {"prepare": prepare, "tune": tune, "score": score}[sys.argv[1]](*sys.argv[2:])
