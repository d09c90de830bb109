import json
import os
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pyarrow as pa
import pytest
import yaml
from conftest import EXAMPLES, invented_grades, run_grader
from selectolax.lexbor import LexborHTMLParser

import grader
from grader.reports.answer_groups import Answer, group_answers
from grader.responses.reading import write_table

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = [
    '<script>fetch("/fetched")</script>',
    'In HTML: </p></li></ul></details><img src="/fetched" onerror="alert(1)">',
    '"><link rel="stylesheet" href="/fetched"><!--',
    'In HTML: </style></pre><iframe src="/fetched"></iframe> {{ 7 * 7 }} &lt; x < y',
]


def row(text, score=1, status="auto", **cells):
    names = ("student_id", "confidence", "reference_id", "similarity", "reason", "feedback", "human_score")
    return (
        dict.fromkeys(names)
        | {"question_id": "1a", "response": text, "score": score, "status": status}
        | cells
    )


@pytest.fixture
def report(tiny_model, tmp_path):
    """Makes the page about some scored rows of the example quiz."""
    shutil.copy(EXAMPLES / "questions.yaml", tmp_path)

    def make(rows):
        write_table(pa.Table.from_pylist(rows), tmp_path / "quiz.scored.parquet")
        grader.write_report(
            tmp_path / "quiz.scored.parquet", tmp_path / "page.html", model=tiny_model, device="cpu"
        )
        return LexborHTMLParser((tmp_path / "page.html").read_text(encoding="utf-8"))

    return make


def texts(node, selector):
    return [found.text().strip() for found in node.css(selector)]


def marked_up_rows():
    """Markup in every cell that reaches the page, in every part of it."""
    rows = []
    for text in MARKUP:
        matched = row(text, student_id=text, reference_id=text, feedback=text)
        unknown = row(text, None, "review", question_id=text, reason=text)
        rows += [matched, row(text, student_id="a"), row(text, student_id="b"), unknown]
    return rows


def test_the_command_shows_every_answer_of_a_scored_file_in_one_group(tiny_model, tmp_path):
    summary = grader.score_file(EXAMPLES / "responses.csv", tmp_path / "quiz.csv", model=tiny_model)
    # Neither the questions nor the model are named: the scored file's record has them.
    done = run_grader("report", tmp_path / "quiz.csv", "-o", tmp_path / "page.html")
    assert f"30 answers to 3 questions, {summary.statuses.get('review', 0)} to review" in done.stderr
    page = LexborHTMLParser((tmp_path / "page.html").read_text(encoding="utf-8"))
    written = filter(None, grader.read_responses(EXAMPLES / "responses.csv")["response"].to_pylist())
    assert sorted(texts(page, ".group li p")) == sorted(written)


def test_matched_answers_stand_under_their_reference_and_its_feedback(report):
    water = {"score": 0, "reference_id": "1a-water", "feedback": "Same water."}
    rows = [row("No sun.", reference_id="1a-light-only"), row("Thirsty.", **water)]
    rows += [row("Dry.", **water, student_id=student) for student in ("s2", "s1")]
    largest, _ = report(rows).css(".group")
    assert texts(largest, ".said > *") == ["It did not get enough water.", "Same water."]
    assert texts(largest, ".size") == ["3 answers"]
    assert texts(largest, "li p, li i") == ["Dry.", "2 students", "s1, s2", "Thirsty."]


def test_a_grade_typed_since_scoring_counts_and_leaves_the_queue(report):
    unsure = partial(row, score=0, status="review", reason="low_confidence", confidence=0.5)
    rows = [unsure("Corrected.", human_score=2), unsure("Open."), row("Sure.", 2), row("", 0, "blank")]
    page = report([*rows, row("", None, "not_asked")])
    assert texts(page, ".tiles b") == ["4", "1", "1", "1", "1"]
    assert [bar.attributes["title"] for bar in page.css(".spread .bar")] == [
        "2 settled, 0 suggested",
        "0 settled, 0 suggested",
        "1 settled, 1 suggested",
    ]
    assert texts(page, ".queue p") == ["Open."]


def test_the_queue_has_every_answer_to_review_with_the_most_doubtful_first(report):
    doubts = np.random.default_rng(0).permutation(600)
    rows = [
        row(f"Answer {n}", 1, "review", reason="low_confidence", confidence=0.3 + n / 1000) for n in doubts
    ]
    rows += [row("zzkq", 2, "review", reason="unreadable", confidence=0.99)]
    page = report([each | {"reference_id": "1a-light-only"} for each in rows])
    assert texts(page, ".queue p") == ["zzkq", *(f"Answer {n}" for n in range(600))]


def sort_by_first_letter(written, most=100):
    def encode(batch):
        return np.array([np.eye(26)[ord(text[0]) - 97] + len(text) / 1000 for text in batch], np.float32)

    answers = [Answer(text, 0, 1, None, None, "auto", None, None, [""]) for text in written]
    return group_answers("q", None, answers, encode, most)


def test_unmatched_answers_that_are_alike_form_groups_around_a_typical_one():
    written = ["b", "bb", "bbb", "a", "aa", "aaa", "aaaa", "aaaaa", "z"]
    found = sort_by_first_letter(written)
    assert [(group[0].text, len(group)) for group in found.new_groups] == [("aaa", 5), ("bb", 3)]
    assert [answer.text for answer in found.others] == ["z"]
    assert sort_by_first_letter(written[::-1]) == found


def test_answers_beyond_the_sample_are_still_listed():
    found = sort_by_first_letter(["a" * n for n in range(1, 31)], most=12)
    assert sum(map(len, [*found.new_groups, found.others])) == 12
    assert len(found.unclustered) == 18


@pytest.mark.parametrize("text", ["No", "1.10", 'It\'s "dark": no light,\n# no {food} \\', "光がない"])
def test_a_typical_answer_can_be_pasted_into_the_question_file(report, tmp_path, text):
    (entry,) = texts(report([row(text), row(text)]), ".adopt pre")
    question = yaml.safe_dump([{"id": "1a", "question": "Why?", "scores": [0, 1]}])
    (tmp_path / "new.yaml").write_text(
        f"questions:\n{question}  references:\n    {entry}\n", encoding="utf-8"
    )
    (reference,) = grader.read_questions(tmp_path / "new.yaml")["1a"].references
    assert (reference.text, reference.score) == (" ".join(text.split()), 1)


def test_what_students_wrote_stays_text_and_the_page_names_no_address(report):
    page = report([*marked_up_rows(), row("back\u202ewards\x00")])
    assert set(texts(page, "li p")) == {*MARKUP, "back\ufffdwards\ufffd"}
    assert not page.css("script, img, iframe, [src], [onerror]")
    assert {link.attributes["href"].split("-")[0] for link in page.css("[href]")} == {"data:,", "#question"}
    assert "url(" not in page.css_first("style").text()


def test_an_editors_tags_are_not_shown(report):
    page = report([row("<p>It needs <b>light</b> &amp; water</p>"), row("a<b and List<String>")])
    assert set(texts(page, "li p")) == {"It needs light & water", "a<b and List<String>"}


@pytest.mark.parametrize(
    ("scored", "page", "message"),
    [
        ("quiz.csv", "quiz.csv", "would overwrite"),
        ("quiz.csv", "questions.yaml", "End the name in .html"),
        ("quiz.csv", "syllabus.html", "not an earlier report"),
        ("quiz.csv", "page.html", "not a scored file"),
        ("missing.csv", "page.html", "missing.csv"),
    ],
)
def test_a_refused_report_changes_no_file(tmp_path, scored, page, message):
    shutil.copy(EXAMPLES / "responses.csv", tmp_path / "quiz.csv")
    shutil.copy(EXAMPLES / "questions.yaml", tmp_path)
    (tmp_path / "syllabus.html").write_text("<h1>Biology</h1>")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(grader.GraderError, match=message):
        grader.write_report(tmp_path / scored, tmp_path / page)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_earlier_report_is_replaced(report):
    report([row("First.")])
    assert texts(report([row("Second.")]), "li p") == ["Second."]


DRIVER = """<link rel="icon" href="data:,">
<iframe src="page.html"></iframe><iframe src="unguarded.html"></iframe><iframe src="control.html"></iframe>
<script>
onload = () => document.body.textContent = JSON.stringify([0, 1].map(at => {
  const page = frames[at].document;
  const shown = () => [...page.querySelectorAll(".group li p")].filter(p => p.checkVisibility());
  const before = shown().length;
  page.querySelectorAll("summary").forEach(summary => summary.click());
  return [before, shown().map(p => p.textContent).sort()];
}));
</script>"""


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
def test_in_a_browser_the_groups_open_and_nothing_is_fetched(report, tmp_path):
    page = report(marked_up_rows())
    # Escaping must hold without the page's policy too. The control shows that a request would be noticed.
    page.css_first("meta[http-equiv]").decompose()
    (tmp_path / "unguarded.html").write_text(page.html, encoding="utf-8")
    (tmp_path / "control.html").write_text('<img src="/noticed">')
    (tmp_path / "driver.html").write_text(DRIVER)
    requested = set()

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requested.add(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [
            CHROMIUM,
            "--headless",
            "--dump-dom",
            f"--user-data-dir={tmp_path / 'profile'}",
            "--no-first-run",
        ]
        command += [
            f"--disable-{part}"
            for part in ("gpu", "quic", "background-networking", "component-update", "sync")
        ]
        command += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
        address = f"http://127.0.0.1:{server.server_port}/driver.html"
        try:
            done = subprocess.run([*command, address], capture_output=True, check=True, timeout=120)
        finally:
            server.shutdown()
    assert json.loads(LexborHTMLParser(done.stdout).body.text()) == [[0, sorted(MARKUP * 3)]] * 2
    assert requested == {"/driver.html", "/page.html", "/unguarded.html", "/control.html", "/noticed"}


def test_only_the_plots_of_evaluate_need_more_than_the_base_install(tiny_model, tmp_path):
    write_table(invented_grades(30), tmp_path / "graded.csv")
    grader.score_file(tmp_path / "graded.csv", tmp_path / "scored.csv", model=tiny_model)
    absent = "import sys; sys.modules.update(dict.fromkeys(['matplotlib', 'scipy', 'sklearn', 'torch']))"
    program = [sys.executable, "-c", f"{absent}; from grader.cli import main; main()"]
    commands = ["report scored.csv -o a.html", "evaluate graded.csv", "evaluate graded.csv --report b.html"]
    done = [
        subprocess.run([*program, *command.split(), "--model", tiny_model], cwd=tmp_path, capture_output=True)
        for command in commands
    ]
    assert [run.returncode for run in done] == [0, 0, 2]
    assert b'pip install ".[report]"' in done[-1].stderr
