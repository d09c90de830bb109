"""Each script runs from start to end on a few invented answers. No figure is a measurement."""

import importlib
import os
import runpy
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from conftest import invented_grades
from quiz import QUESTIONS, type_grades

import grader
from grader.questions.question_file import dump_questions
from grader.responses.reading import write_table

SCRIPTS = Path(__file__).parents[2] / "benchmarks"
STAND_IN = Path(__file__).with_name("stand_in")
SETS = ("istudio", "beetle", "scientsbank", "asap-sas", "saf", "os")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks are made for Linux")


def with_four_references_a_score(question):
    """As istudio has, since the published graph has a node for each."""
    references = []
    for score in question.scores:
        own = [reference for reference in question.references if reference.score == score]
        references += [replace(own[n % len(own)], id=f"{question.id}-{score}-{n}") for n in range(4)]
    return replace(question, references=tuple(references))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Every set is the two questions of the example quiz that are scored 0 to 2."""
    folder = tmp_path_factory.mktemp("data")
    bank = {key: with_four_references_a_score(QUESTIONS[key]) for key in ("1a", "1b")}
    (folder / "set").mkdir()
    (folder / "set" / "questions.yaml").write_text(dump_questions(bank), encoding="utf-8")
    for seed, split in enumerate(("train", "validation", "test", "unseen-questions"), 10):
        rows = [row for row in invented_grades(45, seed).to_pylist() if row["question_id"] in bank]
        rows = [row | {"matched_reference": f"{row['question_id']}-2.0-0"} for row in rows]
        write_table(pa.Table.from_pylist(rows), folder / "set" / f"{split}.csv")
    for name in SETS:
        (folder / name).symlink_to("set")
    return folder


@pytest.fixture
def work(tmp_path, tiny_model):
    """The scripts use a model that is already in WORK, so few tests wait for one to train."""
    for name in (f"{name}-default-0" for name in SETS):
        (tmp_path / name).symlink_to(tiny_model)
    return tmp_path


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs a script in this process, which has torch loaded, and gives its tables' rows by their labels."""
    monkeypatch.syspath_prepend(SCRIPTS)
    cores = os.sched_getaffinity(0)

    def run_script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        with pytest.raises(SystemExit, match=r"^0$"):
            runpy.run_path(str(SCRIPTS / name), run_name="__main__")
        lines = (line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines())
        return {cells[0]: cells[1:] for cells in lines}

    yield run_script
    os.sched_setaffinity(0, cores)


def test_no_script_lacks_a_test():
    tests = "".join(path.read_text(encoding="utf-8") for path in SCRIPTS.parent.glob("tests/**/test_*.py"))
    scripts = [path for path in SCRIPTS.glob("*.py") if "__main__" in path.read_text(encoding="utf-8")]
    assert [path.name for path in scripts if path.name not in tests] == []


def test_accuracy_trains_what_is_not_in_work_and_reports_what_evaluate_finds(run, data, work):
    (work / "os-default-0").unlink()
    rows = run("accuracy.py", data, work, "os", "asap-sas", "--seeds", 1)
    found = grader.evaluate(data / "os" / "test.csv", grader.Scorer(work / "os-default-0"))
    assert rows["os"][0] == f"{100 * found.overall.accuracy:.1f}"


def test_ablations(run, data, work, tiny_encoder):
    rows = run("ablations.py", data, work, "--seeds", 0, "--epochs", 1, "--encoder", tiny_encoder)
    assert all(
        0 < float(rows[name][0]) <= 100 for name in ("AsRRN as published", "SFRN", "n-gram regression")
    )


def test_breakdown(run, data, work):
    rows = run("breakdown.py", data, work, "--rows", 50, "--sizes", "short")
    parts = {name: float(cells[0].split()[0]) for name, cells in rows.items() if cells and "%" in cells[0]}
    assert parts.pop("In all") == pytest.approx(sum(parts.values()), abs=1)
    assert parts["Reading"] > 0 and sum(name.startswith("Encoder") for name in parts) > 3


def test_commands(run, data, work):
    rows = run("commands.py", data, work, "--answers", 12, "--grades", 20, "--model", work / "os-default-0")
    assert len(rows["`gradebook`"]) == len(rows["`review`, closing"]) == len(rows["`train`"]) == 2


def test_day_one(run, data, work, tiny_encoder):
    rows = run("day_one.py", data, work, "--draws", 1, "--grades", 8, "--encoder", tiny_encoder)
    assert len(rows["8"]) == len(rows["Grades a question"])


def test_formats(run, data, work):
    assert run("formats.py", data, work, "--answers", 30)["30"][0].endswith("(1.00x)")


def test_scaling(run, data, work):
    rows = run("scaling.py", data, work, "--rows", 5, "--many-questions", 9, "--rounds", 1)
    assert {"50 short answers", "5 short answers to 9 questions"} <= rows.keys()
    scorer = grader.Scorer(work / "9-questions")
    assert len(scorer.predictor.heads) == 9 and not scorer.starter_questions


def test_trust(run, data, work):
    rows = run("trust.py", data, work)
    assert rows["istudio"][0] == "100.0%"
    assert len(rows["shuffled words"]) == len(rows["Credit as `auto` (any credit)"])


def test_speed_with_a_stand_in_for_the_peers(run, data, work, tiny_model, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(STAND_IN), prepend=os.pathsep)
    for export in ("openvino", "model2vec"):
        (work / "peers" / export).mkdir(parents=True)
        shutil.copy(tiny_model / "tokenizer.json", work / "peers" / export)
    options = "--rounds", 1, "--scale", 0.01, "--sizes", "medium", "--peer", "openvino"
    rows = run("speed.py", data, sys.executable, work, *options)
    found = grader.evaluate(data / "istudio" / "test.csv", grader.Scorer(tiny_model))
    assert rows["grader, default preset"][0] == f"{found.overall.accuracy:.1%}"
    assert float(rows["model2vec"][0][:-1]) > 50
    assert rows["grader, default preset, against the fastest transformer peer"][0].endswith("x")


@pytest.fixture
def peer(monkeypatch):
    """benchmarks/peer.py."""
    monkeypatch.syspath_prepend(SCRIPTS)
    return importlib.import_module("peer")


@pytest.mark.parametrize("best", [1, 16, 512])
def test_the_search_for_a_peers_batch_size_goes_as_far_as_it_gains(peer, best):
    assert peer.climb(lambda size: abs(size - best), 16, largest=4000) == best


def test_a_bare_peer_gives_each_text_its_own_vector_whatever_the_batch(peer, tiny_model):
    embeddings = np.random.default_rng(0).normal(size=(40_000, 4)).astype(np.float32)
    encode = peer.bare(tiny_model, lambda inputs: embeddings[inputs["input_ids"]])
    texts = ["no light", "it was far too cold in there", "dry", "the plant had no water"]
    assert encode(texts, 3) == pytest.approx(np.vstack([encode([text], 1) for text in texts]), abs=1e-6)


def test_a_timed_run_takes_no_grade_from_work(data, work, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    from workloads import distinct_answers, time_score, write_csv

    source = write_csv(distinct_answers(data, "short", 4), work / "short.csv")
    model = work / "beetle-default-0"
    grader.score_file(source, model=model)
    type_grades(work / "short.scored.csv", {0: "2"})
    assert grader.score_file(source, model=model).statuses["human"] == 1
    time_score(source, work, "--model", model, "--summary", work / "summary.json")
    assert '"human"' not in (work / "summary.json").read_text()


def test_store(run, data, work):
    assert len(run("store.py", data, work, "--grades", 20)["20"]) == 3


def test_teacher(run, data):
    rows = run("teacher.py", data, "--seeds", 2)
    answers, *read, _ = rows["istudio, 150 students"]
    assert int(answers) > 20
    assert all(50 < int(cell.split("%")[0]) <= 100 for cell in read)
    assert rows["0.90"][0] == "7"
