import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from conftest import EXAMPLES, run_grader
from quiz import GRADER, save

SCORE = ("score", "responses.csv", "--device", "cpu")
posix_only = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full and a POSIX shell")


@pytest.fixture
def folder(tmp_path):
    for name in ("responses.csv", "questions.yaml"):
        shutil.copy(EXAMPLES / name, tmp_path)
    return tmp_path


def redirected(folder, arguments, redirection):
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", *GRADER, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def assert_one_message(done, words):
    assert done.returncode == 2
    (message,) = done.stderr.splitlines()
    assert message.startswith("Error: ")
    assert words in message


def test_version():
    assert run_grader("--version").stdout == f"grader {version('grader')}\n"


@posix_only
@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
@pytest.mark.parametrize("arguments", [(*SCORE, "-o", "-"), ("--version",), ("--help",)])
def test_a_full_or_closed_standard_output_is_one_message(folder, arguments, redirection):
    assert_one_message(redirected(folder, arguments, redirection), "Cannot write to standard output")


def test_a_reader_that_has_gone_is_one_message(folder):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        command = [*GRADER, *SCORE, "-o", "-"]
        done = subprocess.run(command, cwd=folder, stdout=pipe, stderr=subprocess.PIPE, text=True)
    assert_one_message(done, "Cannot write to standard output")


@posix_only
@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
def test_a_full_or_closed_standard_error_is_status_2_and_spoils_no_output(folder, redirection):
    done = redirected(folder, (*SCORE, "-o", "-"), redirection)
    assert (done.returncode, done.stdout.count('"s01"'), "Error" in done.stdout) == (2, 3, False)
    assert redirected(folder, ("score", "missing.csv"), redirection).returncode == 2


@posix_only
def test_a_closed_stream_that_is_not_needed_is_no_fault(folder):
    assert redirected(folder, SCORE, ">&- <&-").returncode == 0
    assert (folder / "responses.scored.csv").is_file()


def test_a_console_in_cp1252_shows_escapes_for_what_it_lacks(folder):
    rows = [["1a", "It has no light.", 2, "\u00e9\u03a9"], ["1a", "It is cold.", 0, "b"]]
    save(folder / "graded.csv", [["question_id", "response", "human_score", "class"], *rows])
    legacy = {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}, "encoding": "cp1252", "cwd": folder}
    done = run_grader("evaluate", "graded.csv", "--group", "class", "--device", "cpu", **legacy)
    assert (done.returncode, "\u00e9\\u03a9" in done.stdout) == (0, True)


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege there")
@pytest.mark.parametrize(
    "arguments",
    [
        ("score", "loop.csv"),
        (*SCORE, "-o", "loop.csv"),
        (*SCORE, "--summary", "loop.csv/summary.json"),
        ("init", "responses.csv", "-o", "loop.csv"),
        ("sample", "responses.csv", "-n", "2", "-o", "loop.csv"),
    ],
)
def test_a_symlink_loop_is_one_message(folder, arguments):
    (folder / "loop.csv").symlink_to("loop.csv")
    assert_one_message(run_grader(*arguments, cwd=folder), "loop.csv")
