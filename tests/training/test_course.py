"""Training more than once into one folder, and on more than one quiz."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pytest
from conftest import EXAMPLES, aside, contrary_grades, invented_grades
from hypothesis import given, settings
from hypothesis import strategies as st
from quiz import type_grades

import grader
from grader.inference.bundle import open_bundle, with_own_id
from grader.networks.checkpoint import load_checkpoint
from grader.questions.bank import Question, Reference
from grader.questions.question_file import dump_questions
from grader.training.course import merge_banks

FIRST = grader.read_questions(EXAMPLES / "questions.yaml")
_ICE = (Reference("a", 1, "Ice is less dense than water."), Reference("b", 0, "Ice is colder than water."))
SECOND = {"1a": Question("1a", "Why does ice float?", (0, 1), references=_ICE)}
"""Next week's quiz, which has used an id again."""
STORED = EXAMPLES.parent / "stored/0.1.0/model"


def ice_grades(count, first=0):
    """From a teacher who disagrees with the references."""
    reasons = ["Ice floats as it is less dense", "Ice floats as it is much colder"]
    numbers = range(first, first + count)
    return pa.table(
        {
            "student_id": [f"s{n}" for n in numbers],
            "question_id": ["1a"] * count,
            "response": [f"{reasons[n % 2]}, {aside(n)}." for n in numbers],
            "human_score": [float(n % 2) for n in numbers],
        }
    )


def scored(graded, model, questions, agreement=0.8):
    scorer = grader.Scorer(model, questions, agreement=agreement)
    return grader.score_table(graded.drop_columns("human_score"), scorer)


def right_and_auto(graded, model, questions):
    rows = zip(scored(graded, model, questions).to_pylist(), graded["human_score"].to_pylist(), strict=True)
    return sum(row["status"] == "auto" and row["score"] == score for row, score in rows) / len(graded)


@pytest.fixture(scope="module")
def heads_model(tmp_path_factory):
    bare = {key: replace(question, references=()) for key, question in FIRST.items()}
    folder = tmp_path_factory.mktemp("heads") / "model"
    return grader.train(invented_grades(90), bare, folder, method="heads").bundle.path


@pytest.fixture
def course(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "course")


@pytest.mark.parametrize("first", ["heads", "tuned", "0.1.0", "exported"])
def test_a_second_quiz_leaves_the_grades_of_the_first_exactly_as_they_were(
    first, heads_model, tiny_model, tmp_path
):
    source = {"heads": heads_model, "0.1.0": STORED}.get(first, tiny_model)
    course = shutil.copytree(source, tmp_path / "course")
    if first == "exported":
        shutil.rmtree(course / "checkpoint")
    questions, answers = open_bundle(source).questions, invented_grades(90, seed=5)
    before = scored(answers, course, questions)
    assert before["status"].to_pylist().count("auto") > 30

    result = grader.train(ice_grades(60), SECOND, course)
    assert (len(result.kept_questions), result.method, result.better_method) == (3, "heads", "brief")
    assert scored(answers, course, questions) == before
    assert right_and_auto(ice_grades(40, first=100), course, SECOND) > 0.8


def test_an_accumulated_model_exports_accumulates_again_and_never_guesses_at_a_shared_id(course, tmp_path):
    answers = invented_grades(60, seed=5)
    before = scored(answers, course, FIRST)
    grader.train(ice_grades(60), SECOND, course)
    third = {"1a": replace(SECOND["1a"], question="Why does a cork float?")}
    noise = ice_grades(40, first=200).set_column(3, "human_score", [[0.0, 0.0, 1.0, 1.0] * 10])
    grader.train(noise, third, course)
    exported = grader.export_bundle(course / "checkpoint", tmp_path / "exported")
    assert (exported.manifest.format_version, len(exported.heads)) == (2, 5)
    assert scored(answers, exported.path, FIRST) == before
    assert right_and_auto(ice_grades(40, first=100), exported.path, SECOND) > 0.8
    assert right_and_auto(ice_grades(40, first=100), exported.path, third) == 0
    own = scored(answers, exported.path, None).to_pylist()
    assert {row["question_id"] for row in own if row["reason"] == "unknown_question"} == {"1a"}


def test_tuning_on_a_second_quiz_learns_the_first_again_from_the_checkpoint(tiny_encoder, tmp_path):
    course, bare = tmp_path / "course", {key: replace(q, references=()) for key, q in FIRST.items()}
    grader.train(invented_grades(150), bare, course, validation=invented_grades(150, seed=1), method="heads")
    result = grader.train(ice_grades(600), SECOND, course, encoder=str(tiny_encoder), epochs=4)
    assert (result.method, result.bundle.manifest.origin.questions) == ("full", 4)
    assert right_and_auto(invented_grades(60, seed=5), course, bare) > 0.5
    assert right_and_auto(ice_grades(40, first=900), course, SECOND) > 0.5


def test_tuning_that_would_cost_the_first_quiz_its_auto_rows_gives_way_to_heads(
    heads_model, tiny_encoder, tmp_path
):
    """A tenth of its 90 grades, which is what full tuning holds out, is too little evidence."""
    course, answers = shutil.copytree(heads_model, tmp_path / "course"), invented_grades(60, seed=5)
    questions = open_bundle(course).questions
    before = scored(answers, course, questions, agreement=0.9)
    result = grader.train(ice_grades(30), SECOND, course, encoder=str(tiny_encoder), epochs=1)
    assert (result.method, result.relearning_undone) == ("heads", True)
    assert scored(answers, course, questions, agreement=0.9) == before


def test_tuning_is_refused_where_it_would_lose_questions_whose_grades_are_gone(tiny_encoder, tmp_path):
    course = shutil.copytree(STORED, tmp_path / "course")
    with pytest.raises(grader.GraderError, match=r"3 other questions.*would be lost"):
        grader.train(ice_grades(60), SECOND, course, encoder=str(tiny_encoder))
    assert open_bundle(course).identity == open_bundle(STORED).identity


def test_answers_that_the_network_was_tuned_on_are_no_evidence_for_heads_on_it(course):
    again = invented_grades(300).filter(pa.compute.field("question_id") == "2")
    with pytest.raises(grader.GraderError, match="trained again with all its questions"):
        grader.train(again, FIRST, course)
    some_again = again.slice(0, 10).set_column(1, "question_id", [["1a"] * 10])
    mixed = pa.concat_tables([ice_grades(30), some_again.set_column(3, "human_score", [[0.0] * 10])])
    assert grader.train(mixed, SECOND, course).held_out == 30


def test_an_edited_question_with_the_same_answers_replaces_its_earlier_form(heads_model, tmp_path):
    course = shutil.copytree(heads_model, tmp_path / "course")
    edited = FIRST | {"2": replace(FIRST["2"], question=FIRST["2"].question + " Explain.")}
    result = grader.train(invented_grades(90), edited, course, method="heads")
    assert (result.edited_questions, result.kept_questions) == (["2"], [])
    assert result.bundle.questions == edited


def test_repeated_question_files_merge_although_both_have_one_id(tmp_path):
    for name, grades, questions in (("a", contrary_grades(60), FIRST), ("b", ice_grades(40), SECOND)):
        (tmp_path / name).mkdir()
        pyarrow.csv.write_csv(grades, tmp_path / name / "graded.csv")
        (tmp_path / name / "questions.yaml").write_text(dump_questions(questions))
    graded = [tmp_path / name / "graded.csv" for name in "ab"]
    result = grader.train(
        graded, [tmp_path / name / "questions.yaml" for name in "ba"], tmp_path / "m", method="heads"
    )
    assert (result.bundle.manifest.origin.answers, len(result.bundle.heads)) == (100, 4)
    assert right_and_auto(ice_grades(40, first=100), tmp_path / "m", SECOND) > 0.5
    in_order = grader.train(graded, [FIRST, SECOND], tmp_path / "n", method="heads")
    assert in_order.bundle.heads.keys() == result.bundle.heads.keys()
    with pytest.raises(grader.GraderError, match=r"different questions with the id '1a'.*graded\.csv"):
        grader.train(graded[0], [FIRST, SECOND], tmp_path / "o")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.sampled_from("xyz")), min_size=1, max_size=4))
def test_merging_keeps_every_question_and_never_joins_two_of_one_file(files):
    banks = [{key: Question(key, text, (0, 1)) for key, text in file.items()} for file in files]
    merged, new_ids = merge_banks(banks)
    for bank, ids in zip(banks, new_ids, strict=True):
        assert [merged[ids[key]].question for key in bank] == [q.question for q in bank.values()]
        assert len(set(ids.values())) == len(bank)
    assert [with_own_id(merged[new_ids[-1][key]]) for key in banks[-1]] == list(banks[-1].values())
    assert merge_banks([merged, merged])[0] == merged


def test_retraining_keeps_what_the_owner_wrote_in_the_card(course):
    card = course / "README.md"
    card.write_text(f"For BIO 101.\n\n{card.read_text()}\nAsk before you use it.\n")
    text = grader.train(ice_grades(20), SECOND, course).bundle.card
    assert text.startswith("For BIO 101.") and text.endswith("Ask before you use it.\n")
    assert text.count("- Training:") == 1 and "from 20 graded answers" in text

    card.write_bytes(rewritten := text.replace("Runs in", "Läuft in").encode("cp1252"))
    for count in (24, 28):
        assert f"from {count} graded answers" in grader.train(ice_grades(count), SECOND, course).bundle.card
        assert card.read_bytes() == rewritten


def test_the_forecast_counts_no_reading_for_repeats_of_a_graded_text(tmp_path):
    """The labels are noise, so every new text needs reading. 12 of the 400 answers are the only copy."""
    distinct = ice_grades(40).set_column(3, "human_score", [[0.0, 0.0, 1.0, 1.0] * 10]).to_pylist()
    repeats = [distinct[12 + n % 28] | {"student_id": f"r{n}"} for n in range(360)]
    graded = grader.train(pa.Table.from_pylist(distinct + repeats), SECOND, tmp_path / "a", method="heads")
    assert graded.bundle.manifest.share_to_read["0.90"] == pytest.approx(12 / 400)
    ungraded = [row | {"human_score": None} for row in repeats]
    once = grader.train(pa.Table.from_pylist(distinct + ungraded), SECOND, tmp_path / "b", method="heads")
    assert once.bundle.manifest.share_to_read["0.90"] == pytest.approx(12 / 400)


def test_grades_in_the_store_train_next_terms_copy_and_the_export_shows_the_repeats(tmp_path):
    distinct = ice_grades(40).to_pylist()
    rows = distinct + [distinct[n % 40] | {"student_id": f"r{n}"} for n in range(160)]
    pyarrow.csv.write_csv(pa.Table.from_pylist(rows).drop_columns("human_score"), tmp_path / "class.csv")
    (tmp_path / "questions.yaml").write_text(dump_questions(SECOND))
    grader.score_file(tmp_path / "class.csv")
    type_grades(tmp_path / "class.scored.csv", {at: row["human_score"] for at, row in enumerate(distinct)})
    grader.score_file(tmp_path / "class.csv")

    this_term = grader.train(tmp_path / "grades.sqlite", [FIRST, SECOND], tmp_path / "a", method="heads")
    assert (this_term.bundle.manifest.origin.answers, len(this_term.untrained_questions)) == (40, 3)
    assert this_term.bundle.manifest.share_to_read["0.95"] == 0

    next_term = {"Q7": replace(SECOND["1a"], id="Q7")}
    trained = grader.train(tmp_path / "grades.sqlite", next_term, tmp_path / "b", method="heads")
    assert trained.bundle.manifest.share_to_read["0.95"] == 0
    answers = ice_grades(40, first=100).set_column(1, "question_id", [["Q7"] * 40])
    assert [right_and_auto(answers, tmp_path / name, next_term) > 0.8 for name in "ab"] == [True, True]


def run_python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_base_install_fits_heads_and_its_checkpoint_exports_later(tmp_path):
    script = """
import sys
class BaseInstall:
    def find_spec(self, name, *_):
        if name in ("torch", "onnx", "onnxscript", "transformers"):
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, BaseInstall())
from grader.cli import main
main()
"""
    pyarrow.csv.write_csv(contrary_grades(90), tmp_path / "graded.csv")
    arguments = (
        "train",
        tmp_path / "graded.csv",
        "--questions",
        EXAMPLES / "questions.yaml",
        "-o",
        tmp_path / "m",
    )
    done, refused = run_python(script, *arguments), run_python(script, *arguments, "--method", "brief")
    assert (done.returncode, refused.returncode) == (0, 2), done.stderr
    assert 'pip install ".[train]"' in done.stderr and 'pip install ".[train]"' in refused.stderr
    trained, exported = (
        open_bundle(tmp_path / "m"),
        grader.export_bundle(tmp_path / "m/checkpoint", tmp_path / "e"),
    )
    assert exported.known == trained.known
    assert exported.files["weights.safetensors"] == trained.files["weights.safetensors"]


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
@pytest.mark.parametrize("moment", ["learning", "between the renames"])
def test_a_killed_training_loses_no_model_and_leaves_no_answers_for_good(moment, course, tmp_path):
    script = """
import os, sys, grader
graded, questions, course, moment = sys.argv[1:]
def kill_if(now):
    if now:
        os.kill(os.getpid(), 9)
sys.addaudithook(lambda event, arguments: kill_if(event == "os.rename" and str(arguments[0]).endswith("new")))
grader.train(graded, questions, course, progress=lambda stage, share: kill_if(moment == "learning"))
"""
    pyarrow.csv.write_csv(ice_grades(20), tmp_path / "graded.csv")
    (tmp_path / "q.yaml").write_text(dump_questions(SECOND))
    identity = open_bundle(course).identity
    assert run_python(script, tmp_path / "graded.csv", tmp_path / "q.yaml", course, moment).returncode == -9
    assert open_bundle(course).identity == identity
    assert bool(list(tmp_path.glob(".*/**/*.json"))) == (moment != "learning")

    (tmp_path / ".course.k3x_9abq/new/checkpoint").mkdir(parents=True)  # As 0.1.0 left it.
    assert len(grader.train(ice_grades(20), SECOND, course).kept_questions) == 3
    assert list(tmp_path.glob(".*")) == []
    assert len(load_checkpoint(course / "checkpoint").grades.training) == 320
