"""Each script runs from start to end on a few invented answers. No figure is a measurement."""

import csv
import os
import runpy
import sys
from dataclasses import replace
from pathlib import Path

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
    for name in [*(f"{name}-default-0" for name in SETS), "model-short", "model-medium", "model-long"]:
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
    rows = run("breakdown.py", data, work, "--rows", 50, "--pipeline-rows", 100)
    assert rows["Reading, tokenising, deciding, writing"][1].endswith("%")


def test_day_one(run, data, work, tiny_encoder):
    rows = run("day_one.py", data, work, "--draws", 1, "--grades", 8, "--encoder", tiny_encoder)
    assert len(rows["8"]) == len(rows["Grades a question"])


def test_formats(run, data, work):
    assert run("formats.py", data, work, "--answers", 30)["30"][0].endswith("(1.00x)")


def test_scaling(run, data, work):
    rows = run("scaling.py", data, work, "--rows", 5, "--question-rows", 20, "--many-questions", 9)
    assert {"50 short answers", "20 medium answers to 9 questions"} <= rows.keys()


def test_trust(run, data, work):
    rows = run("trust.py", data, work)
    assert rows["istudio"][0] == "100.0%"
    assert len(rows["shuffled words"]) == len(rows["Credit as `auto` (any credit)"])


def test_speed_with_a_stand_in_for_the_peers(run, data, work, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(STAND_IN), prepend=os.pathsep)
    prepared = work / "openvino" / "openvino" / "openvino_model_int8.xml"
    prepared.parent.mkdir(parents=True)
    prepared.touch()
    rows = run("speed.py", data, sys.executable, work, "--rounds", 1, "--scale", 0.01, "--sizes", "long")
    assert len(rows["50 long, answers/s"]) == 6


def test_the_peer_writes_a_score_for_every_row(work, monkeypatch):
    monkeypatch.syspath_prepend(STAND_IN)
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    del sys.modules["sentence_transformers"]  # The stand-in is forgotten again after this test.
    (work / "in.csv").write_text("response\nno light\ntoo cold\n")
    runpy.run_path(str(SCRIPTS / "peer.py"))["score"](
        work, "onnx", "cpu", work / "in.csv", 8, work / "out.csv"
    )
    rows = list(csv.DictReader((work / "out.csv").read_text().splitlines()))
    assert [(row["response"], row["score"] in "012") for row in rows] == [
        ("no light", True),
        ("too cold", True),
    ]


def test_a_timed_run_takes_no_grade_from_work(data, work, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    from workloads import course_model, distinct_answers, time_score, write_csv

    source = write_csv(distinct_answers(data, "short", 4), work / "short.csv")
    model = course_model(data, "short", work)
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
