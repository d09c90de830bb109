import subprocess
import sys
from pathlib import Path

from conftest import EXAMPLES

SCRIPT = Path(__file__).parents[2] / "benchmarks/standalone.py"


def test_the_standalone_benchmark_reports_the_agreement(tiny_model, tmp_path):
    command = [sys.executable, SCRIPT, tiny_model, EXAMPLES / "responses.csv", tmp_path]
    assert "| 30 | 100.0% |" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
