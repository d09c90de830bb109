"""A bundle's graphs on a device, and choosing that device."""

import os
from ctypes import CDLL, byref, c_int
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from grader.arrays import Floats, Ints
from grader.errors import GraderError
from grader.inference.architectures import architecture_of
from grader.inference.blocks import cut, relate_by_question, relate_in_blocks, whole_groups
from grader.inference.bundle import (
    CROSS_ENCODERS,
    CROSS_TOKENIZER,
    ENCODERS,
    PROBE,
    RELATION,
    WEIGHTS,
    Bundle,
)
from grader.inference.manifest import Content, CrossEncoderConfig, Files, NetworkConfig
from grader.inference.network import BatchDone, HeadOfEachText
from grader.inference.nodes import GRAPH_INPUTS, QuestionNodes
from grader.inference.pairs import CREDITS, PairGraph
from grader.inference.prediction import Predictor
from grader.inference.sessions import OnDevice, Runner, Session, has_cuda_provider, load_cuda_libraries
from grader.inference.tokens import TextTokenizer, Tokens, batches
from grader.questions.bank import Question, Reference

DEVICES = ("auto", "cpu", "cuda")

_BATCH_TOKENS = {"cpu": 512, "cuda": 65_536}
_CUDA_PADDING = 0.25
# Counting every text as this long keeps a batch under the 6,143 rows that the TensorRT attention kernel has
# shared memory for.
_CUDA_SHORTEST = 16
_CUDA_STREAMS = 2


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


def _saturates(probe: Content) -> bool:
    """Whether u8 x s8 products overflow here, as on x86 without VNNI.

    The runtime can then use unsigned weights, which is exact. That takes twice as long even on a CPU that
    does not need it, so it is tried and not assumed.
    """
    session = Runner().load(probe)
    return bool(session.run({"x": np.full(session.input_shapes["x"], 255, np.uint8)})[0].any())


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
        records_placement: bool = False,
    ) -> None:
        self.tokenizer, self.for_device = tokenizer, for_device
        self._architecture = architecture_of(config)
        threads = threads or (usable_cores() if gpu is None else _CUDA_STREAMS)
        self.runner = runner = Runner(gpu, threads, records_placement=records_placement)
        self.unsigned = for_device == "cpu" and _saturates(files[PROBE])
        self._encoder = runner.load(
            files[ENCODERS[for_device]], {WEIGHTS: files[WEIGHTS]}, unsigned=self.unsigned
        )
        self._relation = runner.load(files[RELATION])
        self._one_question_a_call = "places" not in self._relation.input_shapes  # As 0.1.0 exported it.
        pooler = self._architecture.pooler_file
        self._pooler = runner.load(files[pooler]) if pooler else None
        self._vector_size = config.encoder.vector_size
        self.batch_tokens = _BATCH_TOKENS[runner.kind]
        self._pair_sessions: dict[str, Session] = {}
        self.cross_encoder = (
            self._load_cross_encoder(files, config.cross_encoder) if config.cross_encoder else None
        )

    def _load_cross_encoder(self, files: Files, config: CrossEncoderConfig) -> PairGraph:
        graph, weights = files[CROSS_ENCODERS[self.for_device]], {WEIGHTS: files[WEIGHTS]}
        session = self._pair_sessions["cross-encoder"] = self.runner.load(
            graph, weights, unsigned=self.unsigned
        )
        tokenizer = TextTokenizer(str(files[CROSS_TOKENIZER], "utf-8"), config.transformer.max_length)
        return PairGraph(config, tokenizer, partial(self._run_transformer, session, tokenizer, CREDITS))

    @property
    def sessions(self) -> dict[str, Session]:
        pooler = {"pooler": self._pooler} if self._pooler else {}
        return {
            "encoder": self._encoder,
            **pooler,
            **self._pair_sessions,
            "relation": self._relation,
            "heads": self.runner.heads,
        }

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
        pooler, pooled = self._pooler, np.empty_like(vectors[:, 0])
        assert pooler
        (name,) = pooler.input_shapes

        def run(rows: Ints) -> None:
            pooled[rows] = pooler.run({name: vectors[whole_groups(rows)]})[0][: len(rows)]

        self.runner.in_batches(run, cut(np.arange(len(vectors)), vectors.shape[1], self.runner.kind))
        return pooled

    def run_encoder(self, tokens: Tokens, done: BatchDone | None = None) -> Floats:
        return self._run_transformer(self._encoder, self.tokenizer, self._vector_size, tokens, done)

    def _run_transformer(
        self, session: Session, tokenizer: TextTokenizer, width: int, tokens: Tokens, done: BatchDone | None
    ) -> Floats:
        vectors = np.empty((len(tokens), width), np.float32)
        lengths, padding = tokenizer.input_lengths(tokens), 0.0
        if self.for_device == "cuda":
            lengths, padding = np.maximum(lengths, _CUDA_SHORTEST), _CUDA_PADDING

        def run(rows: Ints) -> None:
            ids, own_lengths = tokenizer.add_special_tokens(tokens, rows)
            vectors[rows] = session.run({"tokens": ids, "lengths": own_lengths})[0]
            if done:
                done(rows)

        def start_smaller(rows: Ints) -> None:
            self.batch_tokens = min(self.batch_tokens, len(rows) * int(lengths[rows].max()) // 2)

        self.runner.in_batches(run, batches(lengths, self.batch_tokens, padding), start_smaller)
        return vectors

    def to_device(self, nodes: QuestionNodes) -> tuple[list[OnDevice], int]:
        """Inputs for all the questions, or for each where the graph takes only one, and their levels."""
        levels, parts = nodes.credits.shape[1], [nodes]
        if self._one_question_a_call:
            parts = [_for_older_graph(nodes, place) for place in range(len(nodes.credits))]
        return [self.runner.to_device(dict(zip(GRAPH_INPUTS, part, strict=True))) for part in parts], levels

    def relate(
        self, answers: Floats, questions: tuple[list[OnDevice], int], places: Ints | None = None
    ) -> tuple[Floats, Floats]:
        run, (inputs, levels) = self._relation.run, questions
        if not self._one_question_a_call:
            return relate_in_blocks(
                lambda blocks, own: run({"answers": blocks, "places": own, **inputs[0]}), answers, places
            )
        logits, similarity = relate_by_question(
            lambda own, place: run({"answers": own, **inputs[place]}), answers, places
        )
        return logits[..., :levels], similarity


def _for_older_graph(nodes: QuestionNodes, place: int) -> QuestionNodes:
    """One question, with empty levels up to a multiple of four where it has more.

    That graph's sum over the levels rounds by each row's alignment in memory, which is then the same for all.
    """
    one, levels = QuestionNodes(*(part[place : place + 1] for part in nodes)), nodes.credits.shape[1]
    spare = (0, -levels % 4 if levels > 4 else 0)
    return one._replace(
        membership=np.pad(one.membership, ((0, 0), (0, 0), spare)),
        credits=np.pad(one.credits, ((0, 0), spare)),
    )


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
            missing = load_cuda_libraries()
            try:
                graphs = Graphs.of(bundle, "cuda", gpu=gpu)
                _trial_run(graphs)
                return graphs, Device("cuda", f"GPU {gpu} passed a trial run")
            except Exception as error:
                cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
                cause += f"; not found: {', '.join(missing)}" if missing else ""
                why = (
                    f"CUDA did not start ({cause}). It needs a driver for CUDA 13, and the libraries that "
                    'pip install ".[cuda]" adds in a clone of grader'
                )
        if device == "cuda":
            raise GraderError(f"Cannot use --device cuda: {why}. Use --device cpu to grade without a GPU.")
    return Graphs.of(bundle, "cpu", threads=threads), Device("cpu", why)


def _trial_run(graphs: Graphs) -> None:
    question = Question("trial", "Does it run?", (0, 1), references=(Reference("yes", 1, "Yes."),))
    predictor = Predictor(graphs, {question.id: question}, {})
    indices, tokens = np.zeros(1, int), graphs.tokenizer.tokenise(["It does."])
    extra = predictor.read(indices, pa.array(["It does."])).logits
    if not np.isfinite(
        predictor.predict_rows(indices, tokens, graphs.encode(tokens), extra).probabilities
    ).all():
        raise RuntimeError("its results were not numbers")


def _cuda_obstacle(gpu: int) -> str:
    if not has_cuda_provider():
        return "this build of ONNX Runtime has no CUDA provider (onnxruntime-gpu has)"
    if gpu >= gpu_count():
        return "no NVIDIA driver with a visible GPU was found"
    return ""
