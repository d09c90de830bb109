import pyarrow as pa
import pytest

from grader.responses.platforms.markup import cannot_be_seen, without_html

UNSEEN = [
    '<p>As drawn: <img src="a.png"></p>',
    '<p><a class="instructure_file_link" href="/users/1/files/2">My answer</a></p>',
    "Attachments: osmosis.pdf (12.3\u00a0KB)",
    "It is in the file.\nAttachments: a.py (200 bytes), b.txt (1 KB)",
    "https://drive.example.com/open?id=1, https://drive.example.com/open?id=2",
    "Screenshot 2026-10-01 at 9.00.12.PNG",
    "essay.docx,graph.jpg",
    "Please see attached file.",
    "#NAME?",
    "#DIV/0!",
]
SEEN = [
    "",
    "main.py",
    "#include",
    "Attachments: the ligaments hold the bones (mostly)",
    "A .png is lossless, unlike a .jpg",
    "It says so at https://example.org/osmosis",
]


@pytest.mark.parametrize("answer", UNSEEN + SEEN)
def test_an_answer_that_is_not_in_its_text_is_noticed(answer):
    assert cannot_be_seen(without_html(pa.array([answer]), "^<p>")).to_pylist() == [answer in UNSEEN]


def test_a_platforms_html_keeps_what_was_struck_out_or_lowered():
    cells = pa.array(["<p>It is <s>CO</s> CO<sub>2</sub>, 101<sub>2</sub></p>"])
    assert without_html(cells, "^<p>").to_pylist() == ["It is ~~CO~~ CO2, 101_2"]
