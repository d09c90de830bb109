import os
import random
import re
import subprocess
import sys
from ctypes.util import find_library
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import onnx
import pyarrow as pa
import pytest
from conftest import EXAMPLES, invented_grades, run_grader

import grader
from grader.inference import devices, runtime, sessions
from grader.inference.bundle import ENCODERS, open_bundle
from grader.inference.prediction import Predictor
from grader.responses.labelled import LabelledAnswers
from grader.scoring.decisions import CUDA_TOLERANCE
from grader.scoring.device_check import check_cuda_graphs

NO_GPU = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
needs_gpu = pytest.mark.skipif(not devices.gpu_count(), reason="needs a GPU")


def test_without_a_gpu_auto_takes_the_cpu_quietly(tiny_model):
    done = run_grader("score", EXAMPLES / "responses.csv", "--model", tiny_model, "-o", "-", env=NO_GPU)
    assert done.returncode == 0
    assert len(done.stdout.splitlines()) == 31
    assert "on cpu" in done.stderr
    assert "cuda" not in done.stderr.lower()


def test_without_a_gpu_asking_for_cuda_says_what_is_missing(tiny_model):
    done = run_grader(
        "score", EXAMPLES / "responses.csv", "--model", tiny_model, "-o", "-", "--device", "cuda", env=NO_GPU
    )
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert "NVIDIA driver" in done.stderr or "no CUDA provider" in done.stderr


def test_info_names_the_device_its_reason_and_the_card():
    done = run_grader("info", env=NO_GPU)
    assert "Device: cpu, because " in done.stdout
    assert "SemEval-2013" in done.stdout


@pytest.mark.skipif(devices.gpu_count() > 0, reason="needs a machine without a GPU")
def test_a_cuda_session_never_falls_back_to_the_cpu_unnoticed(tiny_model, monkeypatch, capfd):
    monkeypatch.setattr(devices, "_cuda_obstacle", lambda gpu: "")  # As with a driver that is too old.
    assert grader.Scorer(tiny_model).device.name == "cpu"
    assert capfd.readouterr().out == ""
    with pytest.raises(grader.GraderError, match=r"CUDA did not start.*\[cuda\]"):
        grader.Scorer(tiny_model, device="cuda")


@pytest.mark.skipif(
    sys.platform != "linux"
    or not sessions.has_cuda_provider()
    or bool(find_spec("nvidia") or find_library("cublas")),
    reason="needs the GPU wheel without NVIDIA's libraries",
)
def test_a_missing_library_is_named(monkeypatch, capfd):
    monkeypatch.setattr(devices, "gpu_count", lambda: 1)
    with pytest.raises(grader.GraderError, match=r"libcublas\.so\.\d+.*\[cuda\]"):
        grader.Scorer(device="cuda")
    assert capfd.readouterr() == ("", "")


def test_on_a_machine_with_a_gpu_a_small_file_gets_the_cuda_graphs_on_the_cpu(
    tiny_model, tmp_path, monkeypatch
):
    """So its rows are within the tolerance of what they would get in a large file."""
    started, start = [], devices.start
    monkeypatch.setattr(devices, "_cuda_obstacle", lambda gpu: "")
    monkeypatch.setattr(devices, "load_cuda_libraries", list)
    monkeypatch.setattr(devices, "start", lambda *a, **k: started.append(start(*a, **k)) or started[-1])
    assert (
        grader.score_file(EXAMPLES / "responses.csv", tmp_path / "out.csv", model=tiny_model).device == "cpu"
    )
    ((graphs, device),) = started
    assert "encoder.cuda.onnx" in graphs.sessions
    assert start(open_bundle(), device.request)[1] == device
    assert devices.for_job("cuda", EXAMPLES / "responses.csv") == "cuda"
    assert devices.for_job("auto", open_bundle().path / "weights.safetensors") == "auto"


def test_a_graph_is_loaded_only_when_it_is_needed():
    assert list(grader.Scorer(device="cpu").predictor.network.sessions) == ["heads.onnx"]


def test_the_check_runs_the_cuda_graphs_on_the_cpu_and_says_so(tiny_model):
    done = run_grader("info", "--check", "--model", tiny_model, env=NO_GPU)
    assert (done.returncode, done.stdout.count(": ok")) == (0, 2)
    assert "No GPU is in use" in done.stdout
    assert re.search(r"encoder.cuda.onnx: \d+ on CPU .*MultiHeadAttention", done.stdout)
    assert re.search(r"CUDA graphs on the CPU: [1-9]", done.stdout)


def test_the_check_finds_graphs_whose_rows_depend_on_their_padding(tiny_model):
    bundle = open_bundle(tiny_model)
    broken = replace(bundle, files={**bundle.files, ENCODERS["cuda"]: without_lengths(bundle)})
    assert not check_cuda_graphs(broken, None, seconds=0).comparisons[0].passed


def without_lengths(bundle):
    """The CUDA encoder, taking every text to be as long as its batch's longest."""
    model = onnx.load_from_string(bytes(bundle.files[ENCODERS["cuda"]]))
    for node in model.graph.node:
        node.input[:] = ["longest" if name == "lengths" else name for name in node.input]
    model.graph.node.insert(0, onnx.helper.make_node("ReduceMax", ["lengths"], ["most"]))
    model.graph.node.insert(1, onnx.helper.make_node("Max", ["lengths", "most"], ["longest"]))
    return model.SerializeToString()


class SmallDevice:
    """The real session, on a device with room for only so many numbers in one of its inputs."""

    def __init__(self, session, name, room):
        self.session, self.name, self.room, self.refused = session, name, room, 0

    def run(self, outputs, inputs):
        if inputs[self.name].size > self.room:
            self.refused += 1
            raise RuntimeError("BFCArena::AllocateRawInternal Failed to allocate memory for requested buffer")
        return self.session.run(outputs, inputs)


@pytest.mark.parametrize(("name", "room"), [("tokens", 100), ("answers", 32 * 65), ("vectors", 32 * 65)])
def test_every_graphs_batches_shrink_after_running_out_of_memory(name, room, tiny_model):
    bundle, rows = open_bundle(tiny_model), invented_grades(200).to_pydict()
    answers = LabelledAnswers.of(rows["question_id"], rows["response"], [0] * 200)
    graphs = runtime.Graphs.of(bundle, "cuda")
    predictor = Predictor(graphs, bundle.questions, bundle.heads)
    expected = predictor.logits(answers)
    (session,) = (session for session in graphs.sessions.values() if name in session.input_shapes)
    session._session = device = SmallDevice(session._session, name, room)
    np.testing.assert_allclose(predictor.logits(answers), expected, atol=0.05)
    assert device.refused
    assert (graphs.batch_tokens < 200) == (name == "tokens")
    device.room = 1
    with pytest.raises(grader.GraderError, match="not enough free memory"):
        predictor.logits(answers)


def test_a_padded_batch_stays_within_the_token_budget(tiny_model):
    graphs = runtime.Graphs.of(open_bundle(tiny_model), "cuda")
    graphs.batch_tokens, encoder = 500, graphs._session(ENCODERS["cuda"])
    encoder._session = device = SmallDevice(encoder._session, "tokens", 500)
    graphs.encode(graphs.tokenizer.tokenise(invented_grades(300)["response"].to_pylist()))
    assert not device.refused


def test_on_cuda_no_auto_row_is_within_rounding_of_the_threshold(tiny_model, monkeypatch):
    """The CUDA graph runs on the CPU here. Blends of two references give confidences all along the scale."""
    bundle, rng = open_bundle(tiny_model), random.Random(0)
    pairs = (rng.sample(bundle.questions["1a"].references, 2) for _ in range(2000))
    blends = [" ".join(w for r in pair for w in r.text.split()[: rng.randint(3, 12)]) for pair in pairs]
    table = pa.table({"question_id": ["1a"] * len(blends), "response": blends})

    def least_auto_confidence():
        scored = grader.score_table(table, grader.Scorer(tiny_model, device="cpu"))
        return min(row["confidence"] for row in scored.to_pylist() if row["status"] == "auto")

    on_cpu = least_auto_confidence()
    started = runtime.Graphs.of(bundle, "cuda"), devices.Device("cuda", "", "cuda")
    monkeypatch.setattr(devices, "start", lambda *_, **__: started)
    assert least_auto_confidence() - on_cpu == pytest.approx(CUDA_TOLERANCE, abs=0.005)


@needs_gpu
@pytest.mark.parametrize("which", ["tiny", "starter"])
def test_cuda_agrees_with_itself_and_with_the_cpu(which, tiny_model):
    answers = invented_grades(300, seed=3).drop_columns("human_score")

    def confidence(table, device):
        scorer = grader.Scorer(
            tiny_model if which == "tiny" else None, EXAMPLES / "questions.yaml", device=device
        )
        return grader.score_table(table, scorer)["confidence"].to_numpy()

    together = confidence(answers, "cuda")
    np.testing.assert_allclose(confidence(answers.slice(0, 7), "cuda"), together[:7], atol=CUDA_TOLERANCE)
    assert np.abs(confidence(answers, "cpu") - together).mean() < 0.03


@needs_gpu
def test_the_gpu_passes_its_check(tiny_model):
    done = run_grader("info", "--check", "--device", "cuda", "--model", tiny_model)
    assert (done.returncode, done.stdout.count(": ok")) == (0, 3)


def test_scoring_opens_no_socket_leaves_no_telemetry_and_loads_no_training_code(tmp_path):
    script = """
import sys
events = []
sys.addaudithook(lambda event, _: event.startswith("socket.") and events.append(event))
import grader
grader.score_file(*sys.argv[1:])
events = [event for event in events if event != "socket.gethostname"]
print(events, sorted({"torch", "transformers", "dask", "sklearn", "pandas"} & sys.modules.keys()))
"""
    (home := tmp_path / "home").mkdir()
    # The runtime keeps quiet by itself where CI is set, so nothing is inherited.
    environment = {"HOME": str(home), "TMPDIR": str(home), "SYSTEMROOT": os.environ.get("SYSTEMROOT", "")}
    command = [sys.executable, "-c", script, EXAMPLES / "responses.csv", tmp_path / "out.csv"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout == "[] []\n"
    assert list(home.iterdir()) == []
