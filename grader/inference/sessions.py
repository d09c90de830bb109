"""ONNX Runtime's sessions, and the device and threads that run them. No other module imports it."""

import io
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from importlib.resources import files
from threading import Lock
from typing import Any

import numpy as np

from grader.arrays import Ints
from grader.errors import GraderError
from grader.inference.manifest import Content, Files

# The runtime reads this when it is imported. Without it, it reports usage and stores a device id.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime as ort

ort.disable_telemetry_events()
# The runtime logs a failure as well as raising it, and the exception is all that is needed.
_FATAL_ONLY = 4
ort.set_default_logger_severity(_FATAL_ONLY)

VERSION: str = ort.__version__
HEADS_GRAPH = files("grader.inference") / "heads.onnx"
"""The graph of `networks.heads`. It has no weights, so it serves every bundle."""

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# The bits of the runtime's `AttentionBackend`. cuDNN's (8) is left out: it is the default from Hopper on, and
# builds a plan for each shape and thread. The two TensorRT kernels serve the lengths mask of older bundles.
_FLASH, _MEMORY_EFFICIENT, _TRT_FUSED, _UNFUSED, _TRT_FLASH = 1, 2, 4, 16, 32
_ATTENTION_KERNELS = _FLASH | _MEMORY_EFFICIENT | _TRT_FUSED | _UNFUSED | _TRT_FLASH

OnDevice = Mapping[str, Any]
"""Inputs of a graph that stay on the device between runs, by name."""


def has_cuda_provider() -> bool:
    return _CUDA in ort.get_available_providers()


def load_cuda_libraries() -> list[str]:
    """Load NVIDIA's libraries, from their wheels or the system. Returns the names of those that failed."""
    with redirect_stdout(io.StringIO()) as report:  # It raises nothing, and prints each failure.
        ort.preload_dlls()
    # A line with a path is of a wheel's copy, after which it still tries the system's.
    return re.findall(r"^Failed to load ([\w.]+): ", report.getvalue(), re.MULTILINE)


class Session:
    """One graph, ready to run from any thread."""

    def __init__(self, session: Any, weights: Files) -> None:
        self._session = session
        self._weights = weights  # A session on the CPU reads them in place.
        self.input_shapes: dict[str, list[Any]] = {one.name: one.shape for one in session.get_inputs()}

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        return self._session.run(None, inputs)

    def placement(self) -> dict[str, Counter[str]]:
        """The operators that each execution provider was given, if the runner `records_placement`."""
        operators: dict[str, Counter[str]] = {}
        for part in self._session.get_provider_graph_assignment_info():
            operators.setdefault(part.ep_name, Counter()).update(node.op_type for node in part.get_nodes())
        return operators


class Runner:
    """A GPU, or else the CPU, with a pool of `threads`. Without any, batches run on the caller's thread."""

    def __init__(self, gpu: int | None = None, threads: int = 0, *, records_placement: bool = False) -> None:
        self.gpu, self._records_placement = gpu, records_placement
        self.kind = "cpu" if gpu is None else "cuda"
        self._pool = ThreadPoolExecutor(threads) if threads else None
        self._heads: Session | None = None
        self._lock = Lock()

    @property
    def heads(self) -> Session:
        with self._lock:
            self._heads = self._heads or self.load(HEADS_GRAPH.read_bytes())
            return self._heads

    def load(self, graph: Content, weights: Files | None = None, *, unsigned: bool = False) -> Session:
        """`weights` are the files of the graph's external data. `unsigned` takes the exact int8 kernel."""
        options, weights = ort.SessionOptions(), weights or {}
        settings = {"x64quantprecision": unsigned, "record_ep_graph_assignment_info": self._records_placement}
        if weights:
            contents = list(weights.values())
            sizes = list(map(len, contents))
            options.add_external_initializers_from_files_in_memory(list(weights), contents, sizes)
            settings["use_external_initializer_file_buffers_directly"] = self.gpu is None
        for name, on in settings.items():
            options.add_session_config_entry(f"session.{name}", str(int(on)))
        # One thread a batch and several batches at once is faster than threads within a batch.
        options.intra_op_num_threads = 1
        options.log_severity_level = _FATAL_ONLY
        # Batch shapes seldom repeat, and a stored memory plan for each would grow without end.
        options.enable_mem_pattern = False
        provider: tuple[str, dict[str, int]]
        if self.gpu is None:
            # SkipLayerNormalization is several times slower on CPU than the two nodes that it replaces.
            provider, disabled = (_CPU, {}), ["SkipLayerNormFusion"]
        else:
            provider = _CUDA, {"device_id": self.gpu, "use_tf32": 0, "sdpa_kernel": _ATTENTION_KERNELS}
            disabled = []
        session = ort.InferenceSession(
            bytes(graph), options, providers=[provider], disabled_optimizers=disabled, enable_fallback=False
        )
        if provider[0] not in session.get_providers():
            raise RuntimeError("the CUDA provider did not load")
        return Session(session, weights)

    def to_device(self, arrays: Mapping[str, np.ndarray]) -> OnDevice:
        try:
            return {
                name: ort.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(array), self.kind, self.gpu or 0)
                for name, array in arrays.items()
            }
        except Exception as error:
            if _ran_out_of_memory(error):
                raise _no_memory("hold the questions") from error
            raise

    def in_batches(
        self,
        run: Callable[[Ints], None],
        batches: Iterable[Ints],
        too_large: Callable[[Ints], None] = lambda rows: None,
    ) -> None:
        """Call `run` with the rows of each batch. One that runs out of memory is done in halves."""

        def attempt(batch: Ints) -> None:
            waiting = [batch]
            while waiting:
                rows = waiting.pop()
                try:
                    run(rows)
                except Exception as error:  # The runtime's exceptions share no base class.
                    if not _ran_out_of_memory(error):
                        raise
                    if len(rows) == 1:
                        raise _no_memory("grade even one answer") from error
                    too_large(rows)
                    waiting += np.array_split(rows, 2)

        list((self._pool.map if self._pool else map)(attempt, batches))


def _ran_out_of_memory(error: Exception) -> bool:
    """By the messages of the runtime's arena, of CUDA, of cuBLAS and cuDNN, and of C++."""
    signs = ("failed to allocate", "is smaller than requested", "out of memory", "alloc_failed", "bad_alloc")
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs)


def _no_memory(purpose: str) -> GraderError:
    return GraderError(
        f"There is not enough free memory to {purpose}. Close other programs that use the device, or choose "
        "another with --device."
    )
