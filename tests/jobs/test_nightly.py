import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from quiz import (
    ANSWERS,
    GRADER,
    HEADER,
    QUESTION_FILE,
    QUESTIONS,
    cells,
    columns,
    grader,
    human_grades,
    many_answers,
    read_scored,
    save,
    type_grades,
)

from grader.errors import GraderError
from grader.files import file_hash
from grader.grades.history import read_standing
from grader.jobs.file import score_file, score_table
from grader.jobs.folder import score_folder
from grader.jobs.summary import Summary, Tally
from grader.records import read_record
from grader.responses.reading import read_responses
from grader.responses.schema import GRADE_SCHEMA
from grader.scoring.scorer import Scorer

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture
def night(tmp_path, tiny_model):
    """Saves tonight's export and scores it."""

    def score(rows, header=HEADER, output="out.csv", **options):
        source = save(tmp_path / "in.csv", [header, *rows])
        return score_file(source, tmp_path / output, model=tiny_model, **options)

    return score


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet", ".jsonl"])
def test_every_format_holds_what_the_arrow_api_gives(tmp_path, tiny_model, night, suffix):
    rows = [*ANSWERS, ["013", "9", "=unknown"], ["013", "2", " "]]
    night(rows, output=f"out{suffix}")
    table = score_table(pa.table(list(zip(*rows, strict=True)), names=HEADER), Scorer(tiny_model))
    assert table.column_names == [*HEADER, *GRADE_SCHEMA.names, "human_score"]
    assert columns(table, *HEADER) == [tuple(row) for row in rows]
    for row, expected in zip(
        read_scored(tmp_path / f"out{suffix}").to_pylist(), table.to_pylist(), strict=True
    ):
        assert row == pytest.approx(expected)


def test_typed_columns_reach_the_output_on_every_run(tmp_path, tiny_model):
    extra = {"student_id": [7], "tags": [[1]], "raw": [b"\xff"], "view": pa.array(["x"], pa.string_view())}
    table = pa.table({"question_id": ["2"], "response": ["oxygen"], "human_score": [1], **extra})
    pq.write_table(table, tmp_path / "in.parquet")
    for _ in range(2):
        score_file(tmp_path / "in.parquet", model=tiny_model)
    assert columns(pq.read_table(tmp_path / "in.scored.parquet"), *extra) == [(7, [1], b"\xff", "x")]


def test_the_models_scores_never_become_human_ones(tmp_path, tiny_model, night):
    night([[*row, "9", "done"] for row in ANSWERS], [*HEADER, "score", "Status"])
    assert read_responses(tmp_path / "out.csv", QUESTIONS)["human_score"].null_count == len(ANSWERS)
    score_file(tmp_path / "out.csv", tmp_path / "again.csv", model=tiny_model)
    assert cells(tmp_path / "again.csv") == cells(tmp_path / "out.csv")
    assert [cells(tmp_path / "out.csv")[0][name] for name in ("input_score", "input_Status")] == ["9", "done"]


@pytest.mark.parametrize("output", ["out.csv", "out.xlsx"])
def test_grades_follow_their_answers_through_nights_of_changes(tmp_path, night, output):
    chance, everyone, typed = random.Random(7), many_answers(24), {}
    for _ in range(6):
        rows = chance.sample(everyone, 15)
        summary = night(rows, output=output)
        present = {key: grade for key, grade in typed.items() if key in {(r[0], r[1]) for r in rows}}
        assert human_grades(tmp_path / output) == present
        assert summary.unmatched_grades == len(typed) - len(present)
        grades = {at: chance.choice([0, 1]) for at in chance.sample(range(15), 4)}
        type_grades(tmp_path / output, grades)
        typed |= {(rows[at][0], rows[at][1]): grade for at, grade in grades.items()}
    night(everyone, output=output)
    assert human_grades(tmp_path / output) == typed
    assert {path.name for path in tmp_path.iterdir() if ".edited-" not in path.name} == {
        "in.csv",
        output,
        f"{output}.run.json",
        "grades.sqlite",
    }


def test_a_grade_is_not_applied_to_a_changed_answer(tmp_path, night):
    night(ANSWERS)
    type_grades(tmp_path / "out.csv", {0: "2"})
    for _ in range(2):
        summary = night([["007", "1a", "A new answer."], *ANSWERS[1:]])
        assert human_grades(tmp_path / "out.csv") == {}
        assert summary.unmatched_grades == 1
        kept = read_standing(tmp_path / summary.unmatched_file, QUESTIONS)
        assert columns(kept, "response", "human_score") == [(ANSWERS[0][2], 2)]


def test_grades_survive_what_excel_does_to_a_csv_file(tmp_path, night):
    night([*ANSWERS, ["013", "2", "0.50"], ["014", "2", "=one\ntwo é"]])

    def as_excel_saves(row):
        response = row["response"].replace("\n", "\r\n").replace("0.50", "0,5")
        return row | {"student_id": row["student_id"].lstrip("0"), "response": response}

    type_grades(
        tmp_path / "out.csv", {1: "0,5", 4: "0", 5: "1"}, as_excel_saves, delimiter=";", encoding="cp1252"
    )
    night([*ANSWERS, ["013", "2", "0.50"], ["014", "2", "=one\ntwo é"]])
    assert human_grades(tmp_path / "out.csv") == {("007", "2"): 0.5, ("013", "2"): 0, ("014", "2"): 1}


def test_equal_answers_without_ids_keep_their_own_grades(tmp_path, night):
    rows, header = [["red", "1a", "light"], ["blue", "1a", "light"]], ["desk", *HEADER[1:]]
    night(rows, header)
    type_grades(tmp_path / "out.csv", {0: "2", 1: "0"})
    night([["green", "1a", "light"], *rows[::-1]], header)
    assert columns(read_scored(tmp_path / "out.csv"), "desk", "human_score") == [
        ("green", None),
        ("blue", 0),
        ("red", 2),
    ]


def test_between_input_and_output_the_later_grade_stands(tmp_path, night):
    def graded(grade):
        summary = night([[*ANSWERS[0], grade]], [*HEADER, "human_score"])
        return human_grades(tmp_path / "out.csv")["007", "1a"], summary.unmatched_grades

    assert graded("1") == (1, 0)
    type_grades(tmp_path / "out.csv", {0: "2"})
    assert graded("1") == graded("1") == (2, 0)
    assert graded("0") == graded("0") == (0, 1)


@pytest.mark.parametrize(("grade", "cause"), [("7", "not on the scale"), ("good", "not a number")])
def test_a_bad_grade_names_its_row_and_changes_nothing(tmp_path, night, grade, cause):
    night(ANSWERS)
    type_grades(tmp_path / "out.csv", {2: grade})
    before = (tmp_path / "out.csv").read_bytes()
    with pytest.raises(GraderError, match=rf"out\.csv, row 4: .*{cause}"):
        night(ANSWERS[::-1])
    assert (tmp_path / "out.csv").read_bytes() == before


@pytest.mark.parametrize("edit", [{"note": "see me"}, {"score": "1.5"}])
def test_edits_outside_human_score_are_kept_in_a_copy(tmp_path, night, edit):
    night(ANSWERS)
    type_grades(tmp_path / "out.csv", {}, lambda row: row | edit)
    before = (tmp_path / "out.csv").read_bytes()
    assert (tmp_path / night(ANSWERS).edited_copy).read_bytes() == before
    assert night(ANSWERS).edited_copy is None


def test_an_answer_that_the_model_cannot_see_is_never_auto(tmp_path, tiny_model):
    good = QUESTIONS["1a"].references[0].text
    table = pa.table({"question_id": ["1a"] * 3, "response": [good, f"{good} [image]", "#NAME?"]})
    scored = score_table(table, Scorer(tiny_model, agreement=0.5))
    assert columns(scored, "status", "reason") == [("auto", None), *[("review", "unreadable")] * 2]


def test_no_other_file_is_overwritten(tmp_path, night):
    other = save(tmp_path / "other.csv", [HEADER, *ANSWERS])
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    for output in ("in.csv", "link.csv", "other.csv"):
        with pytest.raises(GraderError, match="another"):
            night(ANSWERS, output=output)
        assert (tmp_path / output).read_bytes() == other.read_bytes()


def test_an_output_saved_during_a_run_is_left_alone(tmp_path, night):
    night(ANSWERS)
    with pytest.raises(GraderError, match="saved during this run"):
        night(ANSWERS, progress=lambda *_: type_grades(tmp_path / "out.csv", {0: "2"}))
    night(ANSWERS)
    assert human_grades(tmp_path / "out.csv") == {("007", "1a"): 2}


@pytest.mark.parametrize(
    ("rows", "message"), [([], "no answers"), ([["s", "q9", "x"]], r"any known.*It has q9")]
)
def test_a_file_with_nothing_to_grade_is_an_error(tmp_path, night, rows, message):
    with pytest.raises(GraderError, match=message):
        night(rows)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.fixture
def second_night(tmp_path, tiny_model, night):
    """An output with a typed grade, and the arguments of a long run onto it."""
    night(ANSWERS)
    type_grades(tmp_path / "out.csv", {0: "2"})
    source = save(tmp_path / "in.csv", [HEADER, *ANSWERS, *many_answers(9000)])
    return ["score", str(source), "-o", str(tmp_path / "out.csv"), "--model", str(tiny_model)]


@posix
def test_a_second_run_and_a_kill_leave_the_output_whole(tmp_path, night, second_night):
    before = (tmp_path / "out.csv").read_bytes()
    with subprocess.Popen([*GRADER, *second_night]) as first:
        try:
            while not (tmp_path / ".out.csv.partial" / "out.csv").exists():
                assert first.poll() is None
                time.sleep(0.002)
            first.send_signal(signal.SIGSTOP)
            second = grader(*second_night)
        finally:
            first.kill()
    assert (second.returncode, "Another run is writing" in second.stderr) == (2, True)
    assert (tmp_path / "out.csv").read_bytes() == before
    assert night(ANSWERS).kept_grades == 1
    assert not list(tmp_path.glob(".*"))


DIE_AT_RENAME = """
import os, sys
left = int(sys.argv.pop(1))
def watch(event, arguments):
    global left
    if event == "os.rename" and ".partial" in str(arguments[0]) and (left := left - 1) < 0:
        os._exit(9)
sys.addaudithook(watch)
from grader.cli import main
main()
"""


@pytest.mark.parametrize("renames", range(2))
def test_death_between_any_two_renames_loses_no_grade(tmp_path, tiny_model, night, renames):
    night(ANSWERS)
    type_grades(tmp_path / "out.csv", {0: "2", 1: "1"})
    night(ANSWERS[1:])
    source = save(tmp_path / "in.csv", [HEADER, ANSWERS[0]])
    arguments = [str(renames), "score", source, "-o", tmp_path / "out.csv", "--model", tiny_model]
    assert subprocess.run([sys.executable, "-c", DIE_AT_RENAME, *arguments], check=False).returncode == 9
    assert night(ANSWERS).unmatched_grades == 0
    assert human_grades(tmp_path / "out.csv") == {("007", "1a"): 2, ("007", "2"): 1}


@pytest.mark.parametrize("output", ["out.csv", "out.xlsx", "out.parquet"])
def test_a_full_disk_leaves_the_output_whole(tmp_path, tiny_model, night, output):
    """On a real file system of 48 kB, mounted where only this test's processes see it."""
    night(ANSWERS, output=output)
    source = save(tmp_path / "in.csv", [HEADER, *([f"{at**5:x}", *ANSWERS[0][1:]] for at in range(9000))])
    (tmp_path / "disk").mkdir()
    run = partial(subprocess.run, cwd=tmp_path, capture_output=True, text=True, check=False)
    mount = "mount -t tmpfs -o size=48k none disk"
    if run(f"unshare -rm {mount}", shell=True).returncode:
        pytest.skip("this system gives no private mounts")
    script = f'{mount} && cp {output} disk && "$@"; echo $?; ls -A disk; cmp {output} disk/{output}'
    command = [*GRADER, "score", source, "-o", f"disk/{output}", "--model", tiny_model]
    result = run(["unshare", "-rm", "sh", "-c", script, "sh", *command])
    assert (result.returncode, result.stdout.split()) == (0, ["2", output])
    assert "No space left" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_run_without_a_terminal_logs_plain_lines_and_a_summary(tmp_path, tiny_model):
    source = save(tmp_path / "in\x1b[31m.csv", [HEADER, *ANSWERS, ["s", "q9", "x"]])
    result = grader("score", source, "-o", "-", "--model", tiny_model, "--summary", tmp_path / "s.json")
    summary = (tmp_path / "s.json").read_text()
    assert len(result.stdout.splitlines()) == 6
    assert not any(text in result.stderr + summary for text in ("\x1b", "\r", *(row[2] for row in ANSWERS)))
    facts = json.loads(summary)
    assert {name: sum(n.values()) for name, n in facts["by_question"].items()} == {
        "1a": 2,
        "2": 2,
        "(unknown)": 1,
    }
    assert facts["model_identity"][:12] in result.stderr
    assert facts["seconds"]["total"] > 0
    assert (
        grader("score", source, "-o", "-", "--model", tiny_model, "--summary", tmp_path / "s.json").returncode
        == 0
    )


def test_only_a_large_and_sure_shift_is_drift():
    shifts = {"1a": [1.0] * 30, "1b": [0.3] * 900, "2": [9.0, 9.0, None]}
    ids = pa.array([name for name, values in shifts.items() for _ in values])
    novelty = [value for values in shifts.values() for value in values]
    tally = Tally(QUESTIONS)
    tally.add(
        ids,
        pa.table(
            {
                "score": [0.0] * len(ids),
                "status": ["auto"] * len(ids),
                "reason": pa.nulls(len(ids), pa.string()),
                "novelty": novelty,
            }
        ),
    )
    assert tally.fill(Summary(*[""] * 8, 0.9)).drifted == {"1a": 1.0}


def test_each_output_can_be_traced_to_what_made_it(tmp_path, night):
    summary = night(ANSWERS, output="out.parquet", questions=QUESTION_FILE)
    night(ANSWERS, output="out.xlsx")
    record = read_record(tmp_path / "out.parquet")
    assert record["output_sha256"] == file_hash(tmp_path / "out.parquet")
    assert record["made_by"]["model_identity"] == summary.model_identity
    embedded = json.loads(pq.read_schema(tmp_path / "out.parquet").metadata[b"grader"])
    assert embedded["model_identity"] == summary.model_identity
    assert embedded["input_sha256"] == file_hash(tmp_path / "in.csv")
    assert (
        summary.questions_fingerprint
        in zipfile.ZipFile(tmp_path / "out.xlsx").read("docProps/core.xml").decode()
    )


@pytest.mark.parametrize("output", [None, "class", "class/out"])
def test_a_folder_is_scored_once_and_its_outputs_are_never_inputs(tmp_path, tiny_model, output):
    for name in ("a.csv", "week 2/b.xlsx", "~$b.xlsx"):
        save(tmp_path / "class" / name, [HEADER, *ANSWERS])
    score_file(tmp_path / "class/a.csv", tmp_path / "class/graded.csv", model=tiny_model)
    score = partial(score_folder, tmp_path / "class", output and tmp_path / output, model=tiny_model)
    assert score().rows == 8
    type_grades(tmp_path / (output or "class.scored") / "week 2/b.scored.xlsx", {0: 2})
    again = score()
    assert ([file.up_to_date for file in again.files], again.rows, again.kept_grades) == ([True, False], 8, 1)
    assert not any(file.up_to_date for file in score(agreement=0.8).files)


def test_a_bad_file_does_not_stop_the_rest_of_its_folder(tmp_path, tiny_model):
    save(tmp_path / "class/a.csv", [HEADER, ["s"]])
    save(tmp_path / "class/b.csv", [HEADER, *ANSWERS])
    with pytest.raises(GraderError, match=r"1 of the 2 files(.|\n)*a\.csv, row 2"):
        score_folder(tmp_path / "class", model=tiny_model)
    assert len(cells(tmp_path / "class.scored/b.scored.csv")) == len(ANSWERS)


def test_a_grade_in_one_file_leaves_the_others_of_its_folder_up_to_date(tmp_path, tiny_model):
    for name, rows in (("a", ANSWERS[:2]), ("b", ANSWERS[2:]), ("c", [["099", *ANSWERS[2][1:]]])):
        save(tmp_path / f"class/{name}.csv", [HEADER, *rows])
    score_folder(tmp_path / "class", model=tiny_model)
    type_grades(tmp_path / "class.scored/b.scored.csv", {0: 2})
    again = score_folder(tmp_path / "class")
    assert [file.up_to_date for file in again.files] == [True, False, False]
    assert [(row["status"], row["score"]) for row in cells(tmp_path / "class.scored/c.scored.csv")] == [
        ("auto", "2")
    ]


def test_a_folder_run_follows_links_and_goes_on_past_a_bad_question_file(tmp_path, tiny_model):
    for name in ("class/a/x.csv", "class/b/x.csv", "elsewhere/x.csv"):
        save(tmp_path / name, [HEADER, *ANSWERS])
    (tmp_path / "class/a/questions.yaml").write_text("questions: [")
    for name, target in (("linked", "elsewhere"), ("again", "class/b"), ("up", "."), ("broken", "nowhere")):
        (tmp_path / "class" / name).symlink_to(tmp_path / target)
    with pytest.raises(GraderError, match=r"2 of the 4 files(.|\n)*questions.yaml(.|\n)*broken is a link"):
        score_folder(tmp_path / "class", model=tiny_model)
    assert sorted(path.parent.name for path in (tmp_path / "class.scored").rglob("*.csv")) == ["b", "linked"]


@posix
def test_a_folder_that_cannot_be_read_is_named(tmp_path, tiny_model):
    for name in ("class/open/x.csv", "class/shut/x.csv"):
        save(tmp_path / name, [HEADER, *ANSWERS])
    (tmp_path / "class/shut").chmod(0)
    # Root reads everything, unless it gives that right up.
    unprivileged = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    command = [*unprivileged, *GRADER, "score", tmp_path / "class", "--model", tiny_model]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    (tmp_path / "class/shut").chmod(0o700)
    assert (result.returncode, "shut: Permission denied" in result.stderr) == (2, True)
    assert (tmp_path / "class.scored/open/x.scored.csv").exists()


@pytest.mark.parametrize(
    "name", ["thesis.docx", "model/manifest.json", "model/new.json", "grades.sqlite", "out.csv.run.json"]
)
def test_the_summary_replaces_nothing_but_a_summary(tmp_path, tiny_model, name):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    (tmp_path / "thesis.docx").write_text("Chapter 1")
    (model / "new.json").write_text('{\n  "input": "mine"\n}')
    save(tmp_path / "in.csv", [HEADER, *ANSWERS])
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    result = grader("score", "in.csv", "-o", "out.csv", "--model", model, "--summary", name, cwd=tmp_path)
    assert result.returncode == 2
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_the_example_shows_more_settled_rows_than_rows_to_review(tmp_path):
    example = Path(__file__).parents[2] / "examples" / "responses.csv"
    statuses = score_file(example, tmp_path / "out.csv").statuses
    assert statuses["auto"] > statuses["review"] > 0
