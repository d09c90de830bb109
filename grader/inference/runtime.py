"""A bundle's graphs on a device."""

import os
from functools import cached_property, partial
from threading import Lock

import numpy as np

from grader.arrays import Floats, Ints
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
from grader.inference.manifest import Content, Files, NetworkConfig
from grader.inference.network import BatchDone, HeadOfEachText
from grader.inference.nodes import GRAPH_INPUTS, QuestionNodes
from grader.inference.pairs import CREDITS, PairGraph
from grader.inference.sessions import (
    HEADS_GRAPH,
    OnDevice,
    Runner,
    Session,
)
from grader.inference.tokens import TextTokenizer, Tokens, batches

_BATCH_TOKENS = {"cpu": 512, "cuda": 65_536}
_CUDA_PADDING = 0.25
# Counting every text as this long keeps a batch under the 6,143 rows that the TensorRT attention kernel has
# shared memory for.
_CUDA_SHORTEST = 16
_CUDA_STREAMS = 2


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

    Each is loaded when it is first needed. Safe to use from several threads.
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
        self.runner = Runner(gpu, threads, records_placement=records_placement)
        self.batch_tokens = _BATCH_TOKENS[self.runner.kind]
        self._files, self._config = files, config
        self._loaded: dict[str, Session] = {}
        self._lock = Lock()

    @classmethod
    def of(
        cls,
        bundle: Bundle,
        for_device: str,
        threads: int | None = None,
        gpu: int | None = None,
        *,
        records_placement: bool = False,
    ) -> "Graphs":
        parts = bundle.files, bundle.manifest.network, bundle.tokenizer
        return cls(*parts, for_device, threads=threads, gpu=gpu, records_placement=records_placement)

    @property
    def sessions(self) -> dict[str, Session]:
        """Of the graphs that have been needed so far, by file name."""
        return {**self._loaded, HEADS_GRAPH.name: self.runner.heads}

    def _session(self, name: str) -> Session:
        with self._lock:
            if name not in self._loaded:
                is_transformer = name in (ENCODERS[self.for_device], CROSS_ENCODERS[self.for_device])
                weights = {WEIGHTS: self._files[WEIGHTS]} if is_transformer else {}
                unsigned = is_transformer and self.for_device == "cpu" and _saturates(self._files[PROBE])
                self._loaded[name] = self.runner.load(self._files[name], weights, unsigned=unsigned)
            return self._loaded[name]

    @property
    def _one_question_a_call(self) -> bool:
        """As 0.1.0 exported the relational graph."""
        return "places" not in self._session(RELATION).input_shapes

    @cached_property
    def cross_encoder(self) -> PairGraph | None:
        if not (config := self._config.cross_encoder):
            return None
        tokenizer = TextTokenizer(str(self._files[CROSS_TOKENIZER], "utf-8"), config.transformer.max_length)
        run = partial(self._run_transformer, CROSS_ENCODERS[self.for_device], tokenizer, CREDITS)
        return PairGraph(config, tokenizer, run)

    def encode(self, tokens: Tokens, done: BatchDone | None = None, heads: HeadOfEachText = ()) -> Floats:
        return self._architecture.encode(self, tokens, done, heads)

    def run_pooler(self, vectors: Floats) -> Floats:
        assert self._architecture.pooler_file
        pooler, pooled = self._session(self._architecture.pooler_file), np.empty_like(vectors[:, 0])
        (name,) = pooler.input_shapes

        def run(rows: Ints) -> None:
            pooled[rows] = pooler.run({name: vectors[whole_groups(rows)]})[0][: len(rows)]

        self.runner.in_batches(run, cut(np.arange(len(vectors)), vectors.shape[1], self.runner.kind))
        return pooled

    def run_encoder(self, tokens: Tokens, done: BatchDone | None = None) -> Floats:
        width = self._config.encoder.vector_size
        return self._run_transformer(ENCODERS[self.for_device], self.tokenizer, width, tokens, done)

    def _run_transformer(
        self, graph: str, tokenizer: TextTokenizer, width: int, tokens: Tokens, done: BatchDone | None
    ) -> Floats:
        session, vectors = self._session(graph), np.empty((len(tokens), width), np.float32)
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
        run, (inputs, levels) = self._session(RELATION).run, questions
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
