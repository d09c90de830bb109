"""ONNX Runtime: choosing the device and running the graphs. No other module imports it."""

import io
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from ctypes import CDLL, byref, c_int
from dataclasses import dataclass
from typing import Any

import numpy as np

from grader.arrays import Floats, Ints
from grader.errors import GraderError
from grader.inference.architectures import architecture_of
from grader.inference.bundle import ENCODERS, PROBE, RELATION, WEIGHTS, Bundle
from grader.inference.manifest import Content, Files, NetworkConfig
from grader.inference.network import BatchDone, HeadOfEachText
from grader.inference.nodes import GRAPH_INPUTS, QuestionNodes, question_nodes
from grader.inference.tokens import TextTokenizer, Tokens, batches
from grader.questions.bank import Question

# The runtime reads this when it is imported. Without it, it reports usage and stores a device id.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime as ort

ort.disable_telemetry_events()
# The runtime logs a failure as well as raising it, and the exception is all that is needed.
_FATAL_ONLY = 4
ort.set_default_logger_severity(_FATAL_ONLY)

VERSION: str = ort.__version__
DEVICES = ("auto", "cpu", "cuda")

_CUDA = "CUDAExecutionProvider"
_BATCH_TOKENS = {"cpu": 512, "cuda": 65_536}
_CUDA_PADDING = 0.25
# Counting every text as this long keeps a batch under the 6,143 rows that the fused kernel of GPUs before
# Hopper has shared memory for.
_CUDA_SHORTEST = 16
_CUDA_STREAMS = 2
# SIMD kernels round a single row, and the tail of a tensor, differently from the rest. Padding to whole
# blocks of rows gives every answer the same arithmetic in the relational graph.
_ROW_BLOCK = 16
_RELATED_PAIRS = {"cpu": 2048, "cuda": 1 << 19}


@dataclass(frozen=True)
class Device:
    name: str
    why: str


def gpu_count() -> int:
    """How many GPUs the NVIDIA driver offers to this process."""
    try:
        driver = CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return 0
    count = c_int()
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(byref(count)) else count.value


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _session(
    graph: Content, gpu: int | None = None, *, weights: Content = b"", unsigned: bool = False
) -> Any:
    """A session on the CPU reads `weights` in place, so the caller keeps them alive."""
    options = ort.SessionOptions()
    if weights:
        options.add_external_initializers_from_files_in_memory([WEIGHTS], [weights], [len(weights)])
        in_place = str(int(gpu is None))
        options.add_session_config_entry("session.use_external_initializer_file_buffers_directly", in_place)
    # One thread a batch and several batches at once is faster than threads within a batch.
    options.intra_op_num_threads = 1
    options.log_severity_level = _FATAL_ONLY
    # Batch shapes seldom repeat, and a stored memory plan for each would grow without end.
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.x64quantprecision", str(int(unsigned)))
    providers: list[tuple[str, dict[str, int]]]
    if gpu is None:
        # SkipLayerNormalization is several times slower on CPU than the two nodes that it replaces.
        providers, disabled = [("CPUExecutionProvider", {})], ["SkipLayerNormFusion"]
    else:
        providers, disabled = [(_CUDA, {"device_id": gpu, "use_tf32": 0})], []
    session = ort.InferenceSession(
        bytes(graph), options, providers=providers, disabled_optimizers=disabled, enable_fallback=False
    )
    if providers[0][0] not in session.get_providers():
        raise RuntimeError("the CUDA provider did not load")
    return session


def _saturates(probe: Content) -> bool:
    """Whether u8 x s8 products overflow here, as on x86 without VNNI.

    The runtime can then use unsigned weights, which is exact. That takes twice as long even on a CPU that
    does not need it, so it is tried and not assumed.
    """
    session = _session(probe)
    return bool(session.run(None, {"x": np.full(session.get_inputs()[0].shape, 255, np.uint8)})[0].any())


def _ran_out_of_memory(error: Exception) -> bool:
    return any(sign in str(error).lower() for sign in ("failed to allocate", "out of memory", "alloc_failed"))


def _to_common_shape(ids: Ints, lengths: Ints, max_length: int) -> tuple[Ints, Ints]:
    """Pad a batch to one of a few shapes, since cuDNN's attention builds and keeps a plan for each."""
    rows, columns = ids.shape
    more_rows = -rows % (1 << max(0, rows.bit_length() - 4))
    more_columns = min(-columns % 8, max_length - columns)
    return np.pad(ids, ((0, more_rows), (0, more_columns)), "edge"), np.pad(lengths, (0, more_rows), "edge")


class Graphs:
    """The graphs among `files` that were made `for_device`, running on a GPU or else on the CPU.

    Safe to use from several threads.
    """

    def __init__(
        self,
        files: Files,
        config: NetworkConfig,
        tokenizer: TextTokenizer,
        for_device: str,
        *,
        threads: int | None = None,
        gpu: int | None = None,
    ) -> None:
        self.tokenizer = tokenizer
        self._architecture = architecture_of(config)
        self._gpu = gpu
        self._padded = for_device == "cuda"
        unsigned = for_device == "cpu" and _saturates(files[PROBE])
        self._weights = files[WEIGHTS]
        self._encoder = _session(files[ENCODERS[for_device]], gpu, weights=self._weights, unsigned=unsigned)
        self._relation = _session(files[RELATION], gpu)
        pooler = self._architecture.pooler_file
        self._pooler: Any = pooler and _session(files[pooler], gpu)
        self._vector_size = config.encoder.vector_size
        kind = "cpu" if gpu is None else "cuda"
        self.batch_tokens = _BATCH_TOKENS[kind]
        self._related_pairs = _RELATED_PAIRS[kind]
        self._pool = ThreadPoolExecutor(threads or (usable_cores() if gpu is None else _CUDA_STREAMS))

    @classmethod
    def of(
        cls, bundle: Bundle, for_device: str, threads: int | None = None, gpu: int | None = None
    ) -> "Graphs":
        return cls(
            bundle.files, bundle.manifest.network, bundle.tokenizer, for_device, threads=threads, gpu=gpu
        )

    def encode(self, tokens: Tokens, done: BatchDone | None = None, heads: HeadOfEachText = ()) -> Floats:
        return self._architecture.encode(self, tokens, done, heads)

    def run_pooler(self, vectors: Floats) -> Floats:
        (name,) = (graph_input.name for graph_input in self._pooler.get_inputs())
        return self._in_blocks(self._pooler, name, vectors, vectors.shape[1], {})[0]

    def run_encoder(self, tokens: Tokens, done: BatchDone | None = None) -> Floats:
        vectors = np.empty((len(tokens), self._vector_size), np.float32)
        lengths = self.tokenizer.input_lengths(tokens)

        def run(rows: Ints) -> None:
            vectors[rows] = self._encode_batch(*self.tokenizer.add_special_tokens(tokens, rows))
            if done:
                done(rows)

        if self._padded:
            parts = batches(np.maximum(lengths, _CUDA_SHORTEST), self.batch_tokens, _CUDA_PADDING)
        else:
            parts = batches(lengths, self.batch_tokens)
        list(self._pool.map(run, parts))
        return vectors

    def _encode_batch(self, ids: Ints, lengths: Ints) -> Floats:
        """Out of memory, the batch is done in halves, and later batches start smaller."""
        inputs = _to_common_shape(ids, lengths, self.tokenizer.max_length) if self._padded else (ids, lengths)
        try:
            return self._encoder.run(None, {"tokens": inputs[0], "lengths": inputs[1]})[0][: len(ids)]
        except Exception as error:  # The runtime's exceptions share no base class.
            if not _ran_out_of_memory(error):
                raise
            if len(ids) == 1:
                raise GraderError(
                    "There is not enough free memory to grade even one answer. Close other programs that "
                    "use the device, or choose another with --device."
                ) from error
        self.batch_tokens = min(self.batch_tokens, ids.size // 2)
        halves = zip(np.array_split(ids, 2), np.array_split(lengths, 2), strict=True)
        return np.concatenate([self._encode_batch(*half) for half in halves])

    def to_device(self, nodes: QuestionNodes) -> Mapping[str, Any]:
        device = ("cpu", 0) if self._gpu is None else ("cuda", self._gpu)
        return {
            name: ort.OrtValue.ortvalue_from_numpy(part, *device)
            for name, part in zip(GRAPH_INPUTS, nodes, strict=True)
        }

    def relate(self, answers: Floats, question: Mapping[str, Any]) -> tuple[Floats, Floats]:
        references = question["references"].shape()[1]
        logits, similarity = self._in_blocks(self._relation, "answers", answers, references, question)
        return logits, similarity

    def _in_blocks(
        self, session: Any, name: str, rows: Floats, pairs: int, on_device: Mapping[str, Any]
    ) -> list[Floats]:
        """Run a graph on whole blocks of its input `name`. A row needs memory for `pairs` vectors."""
        step = _ROW_BLOCK * max(1, self._related_pairs // (_ROW_BLOCK * pairs))
        parts = []
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            if spare := -len(block) % _ROW_BLOCK:
                block = np.concatenate([block, block[:1].repeat(spare, axis=0)])
            parts.append(session.run(None, {name: block, **on_device}))
        return [np.concatenate(part)[: len(rows)] for part in zip(*parts, strict=True)]


def check_device(device: str) -> None:
    if device not in DEVICES:
        raise GraderError(f"There is no device '{device}'. Choose one of: {', '.join(DEVICES)}.")


def start(bundle: Bundle, device: str, *, threads: int | None = None, gpu: int = 0) -> tuple[Graphs, Device]:
    """Start the graphs on the device asked for. `auto` takes CUDA only after a trial run has worked."""
    check_device(device)
    why = "it was asked for"
    if device != "cpu":
        why = _cuda_obstacle(gpu)
        if not why:
            try:
                with redirect_stdout(io.StringIO()):  # It prints what it cannot find.
                    ort.preload_dlls()
                graphs = Graphs.of(bundle, "cuda", gpu=gpu)
                _trial_run(graphs)
                return graphs, Device("cuda", f"GPU {gpu} passed a trial run")
            except Exception as error:
                why = (
                    f"CUDA did not start ({str(error).strip().splitlines()[0][:200]}). It needs a driver for "
                    'CUDA 13, and the libraries that pip install ".[cuda]" adds in a clone of grader'
                )
        if device == "cuda":
            raise GraderError(f"Cannot use --device cuda: {why}. Use --device cpu to grade without a GPU.")
    return Graphs.of(bundle, "cpu", threads=threads), Device("cpu", why)


def _trial_run(graphs: Graphs) -> None:
    def encode(texts: list[str]) -> Floats:
        return graphs.encode(graphs.tokenizer.tokenise(texts))

    (nodes,) = question_nodes([Question("trial", "Does it run?", (0, 1))], encode)
    if not np.isfinite(graphs.relate(encode(["It does."]), graphs.to_device(nodes))[0]).all():
        raise RuntimeError("its results were not numbers")


def _cuda_obstacle(gpu: int) -> str:
    if _CUDA not in ort.get_available_providers():
        return "this build of ONNX Runtime has no CUDA provider (onnxruntime-gpu has)"
    if gpu >= gpu_count():
        return "no NVIDIA driver with a visible GPU was found"
    return ""
