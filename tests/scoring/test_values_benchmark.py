import csv
import subprocess
import sys
from pathlib import Path

from grader.questions.bank import Question, Reference
from grader.questions.question_file import dump_questions

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "values.py"


def test_the_benchmark_counts_what_markup_and_values_change(tiny_model, tmp_path):
    # The encoder ignores letter case, so whatever its weights, it gets just one of these two wrong.
    symbols = (Reference("cobalt", 1, "Co"), Reference("monoxide", 0, "CO"))
    questions = [
        Question("symbol", "What is the symbol of cobalt?", (0, 1), references=symbols),
        Question("why", "Why?", (0, 1), references=(Reference("w", 1, "The plant gets no light to grow."),)),
    ]
    rows = [["symbol", "CO", 0], ["symbol", "Co", 1], ["why", "It's too dark.", 1]]
    for name in ("practice", "istudio", "beetle", "scientsbank", "saf"):
        (folder := tmp_path / name).mkdir()
        (folder / "questions.yaml").write_text(dump_questions({q.id: q for q in questions}), encoding="utf-8")
        with (folder / "train.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["question_id", "response", "human_score"], *rows])
    tiny = tmp_path / "istudio-default-0"
    tiny.symlink_to(tiny_model)
    command = [sys.executable, SCRIPT, tmp_path, tmp_path, "--split", "train"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "| An editor's HTML | 0 | 0 |" in printed
    assert "| beetle | 3 | 1 | 1 | 0 | 0 |" in printed
    assert "| beetle, the starter | 100.0% |" in printed
