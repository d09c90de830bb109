"""Choosing the device, and starting a bundle's graphs on it."""

import os
from ctypes import CDLL, byref, c_int
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from grader.errors import GraderError
from grader.inference.bundle import Bundle
from grader.inference.prediction import Predictor
from grader.inference.runtime import Graphs, usable_cores
from grader.inference.sessions import has_cuda_provider, load_cuda_libraries
from grader.questions.bank import Question, Reference
from grader.responses.labelled import LabelledAnswers

DEVICES = ("auto", "cpu", "cuda")
TRIAL_QUESTION = Question(
    "trial",
    "Why does a seedling wilt in a dark cupboard?",
    (0, 1, 2),
    references=(
        Reference("light", 2, "Without light it cannot photosynthesise, so it makes no glucose to grow."),
        Reference("sun", 1, "Plants need the sun, and there is none in there."),
        Reference("water", 0, "Nobody gave it any water, and the soil is too cold."),
    ),
)

_AUTO_FOR_SMALL_JOB = "auto, for a small job"
_SMALL_JOB_BYTES = 16_000
"""For each core: about a second's work for the starter's CUDA graphs on a CPU."""


@dataclass(frozen=True)
class Device:
    name: str
    why: str
    graphs: str
    """The device that the running graphs were made for, which sets their precision."""

    @property
    def request(self) -> str:
        """What starts another bundle in the same way."""
        return self.name if self.name == self.graphs else _AUTO_FOR_SMALL_JOB


def check_device(device: str) -> None:
    if device not in DEVICES:
        raise GraderError(f"There is no device '{device}'. Choose one of: {', '.join(DEVICES)}.")


def for_job(device: str, source: Path) -> str:
    """What to ask `start` for, where all the work is this one file."""
    is_small = source.is_file() and source.stat().st_size <= _SMALL_JOB_BYTES * usable_cores()
    return _AUTO_FOR_SMALL_JOB if device == "auto" and is_small else device


def start(bundle: Bundle, device: str, *, threads: int | None = None, gpu: int = 0) -> tuple[Graphs, Device]:
    """Start the graphs on the device asked for. `auto` takes CUDA only after a trial run has worked.

    A small job is done sooner on the CPU. It still gets the CUDA graphs there: the int8 ones can differ from
    them by more than the tolerance, and a row's grade must not depend on the size of its file.
    """
    if device != _AUTO_FOR_SMALL_JOB:
        check_device(device)
    why = "it was asked for" if device == "cpu" else _cuda_obstacle(gpu)
    missing = [] if why else load_cuda_libraries()
    if device == _AUTO_FOR_SMALL_JOB and not (why or missing or bundle.manifest.network.cross_encoder):
        return Graphs.of(bundle, "cuda", threads), Device("cpu", "so small a file is done sooner", "cuda")
    if not why:
        try:
            graphs = Graphs.of(bundle, "cuda", gpu=gpu)
            _trial_run(graphs)
            return graphs, Device("cuda", f"GPU {gpu} passed a trial run", "cuda")
        except Exception as error:
            cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
            cause += f"; missing: {', '.join(missing)}" if missing else ""
            why = (
                f"CUDA did not start ({cause}). It needs a driver for CUDA 13, and the libraries that "
                'pip install ".[cuda]" adds in a clone of grader'
            )
    if device == "cuda":
        raise GraderError(f"Cannot use --device cuda: {why}. Use --device cpu to grade without a GPU.")
    return Graphs.of(bundle, "cpu", threads), Device("cpu", why, "cpu")


def gpu_count() -> int:
    """How many GPUs the NVIDIA driver offers to this process."""
    try:
        driver = CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return 0
    count = c_int()
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(byref(count)) else count.value


def _cuda_obstacle(gpu: int) -> str:
    if not has_cuda_provider():
        return "this build of ONNX Runtime has no CUDA provider (onnxruntime-gpu has)"
    if gpu >= gpu_count():
        return "no NVIDIA driver with a visible GPU was found"
    return ""


def _trial_run(graphs: Graphs) -> None:
    predictor = Predictor(graphs, {TRIAL_QUESTION.id: TRIAL_QUESTION}, {})
    if not np.isfinite(predictor.logits(LabelledAnswers.of([TRIAL_QUESTION.id], ["No light."], [0]))).all():
        raise RuntimeError("its results were not numbers")
