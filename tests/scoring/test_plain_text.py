import html
import random

import pyarrow as pa
import pytest
from conftest import invented_grades
from quiz import HEADER, QUESTIONS, cells, save

import grader
from grader.questions.bank import Question, Reference
from grader.questions.plain import keeps_tags, key_under, plain_answers
from grader.questions.question_file import dump_questions
from grader.text.markup import plain_text

CLEANED = {
    "<p>It doesn&#39;t stop without a&nbsp;force.</p>": "It doesn't stop without a force.",
    "It doesn\u2019t \u201cstop\u201d \u2013 ever\u2026": 'It doesn\'t "stop" - ever...',
    '<div dir="ltr"><span style="color: red;">No <b>li</b>ght</span><o:p></o:p></div>': "No light",
    "<!--StartFragment--><P CLASS=MsoNormal>No light</P>": "No light",
    "<ul><li>light<li>water</ul>": "light\nwater",
    "light<br/>water": "light\nwater",
    "It needs <strong>light</strong> &amp; water": "It needs light & water",
    "<p>a<b, so use a List<String></p>": "a<b, so use a List<String>",
    "<p>The tag is &lt;b&gt;</p>": "The tag is <b>",
    "\u2022 light\n\u2022 water": "light\nwater",
    "- 5 litres\n- 2 grams": "5 litres\n2 grams",
    "- It needs light": "It needs light",
    "Yes it is \U0001f642": "Yes it is",
    "It is ~~dead~~ alive": "It is alive",
    "<p><s>It is dead</s></p>": "",
    "* It needs **light**": "It needs light",
    "It needs light \U0001f600\U0001f44d\U0001f3fd.": "It needs light.",
    "\u2705 It needs light \U0001f937\u200d\u2640\ufe0f": "It needs light",
    "<p>x<sup>2</sup> + e<sup>x+1</sup>, 1<sup>st</sup></p>": "x^2 + e^(x+1), 1st",
    "10\u207b\u00b3 mol of H\u2082O": "10^-3 mol of H2O",
    "H<sub>2</sub>O and 101<sub>2</sub>": "H2O and 101_2",
    "<p>It is <s>not <del>so</del></s> alive</p>": "It is alive",
    '<p>Like this: <img src="a.png"></p>': "Like this: [image]",
    "<p>&nbsp;<br></p>": "",
}
AS_TYPED = [
    "a<b",
    "a<b and c>d",
    "if (i<a || p>b) x = y&z;",
    "List<String>",
    "Map<A, B> or List<B> or Box<Table>",
    "#include <stdio.h>",
    "Use the <b> and </b> tags",
    "the <em> element",
    "AT&T; R&D, &notes;",
    "2**3**4 and f(**a, **b)",
    "- 3",
    "- sin x",
    "- kx",
    "Cl\u2022 and 2 \u2022 3",
    "\u2705",
    "\u274c",
    "A \u2705 B \u274c",
    "mitochondria \u274c",
    "It is a \U0001f436",
    "price \u2191, demand \u2b07",
]


def asking(text, *references):
    return Question("q", text, (0, 1), references=tuple(Reference(r, 1, r) for r in references))


@pytest.mark.parametrize(("typed", "plain"), [*CLEANED.items(), *zip(AS_TYPED, AS_TYPED, strict=True)])
def test_markup_goes_and_what_carries_meaning_stays(typed, plain):
    assert plain_text(typed) == plain
    assert plain_answers({}, pa.array(["q"]), pa.array([typed])).to_pylist() == [plain]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        (asking("Make hello bold.", "<b>hello</b>"), True),
        (asking("What starts a new line?", "<br>"), True),
        (asking("How is an ampersand escaped?", "&amp;"), True),
        (asking("Write a paragraph that says Hello.", "<p>Hello</p>"), True),
        (asking("Write the HTML for a link."), True),
        (asking("What does HTML stand for?", "Hypertext markup language"), False),
        (asking("<p>What is <b>water</b>?</p>", "<p>H<sub>2</sub>O</p>"), False),
        (asking("What is 10 / 2?", "<p>5</p>"), False),
        (asking("Which element is it?", "It is <b>iron</b>, since a magnet picks it up."), False),
    ],
)
def test_tags_are_the_answer_only_to_a_question_about_them(question, expected):
    assert keeps_tags(question) == expected
    assert (key_under(question, "<i>hello</i>") != key_under(question, "hello")) == expected


def test_an_answer_about_html_is_graded_by_its_tags():
    answers = ["<b>hello</b>", "<p>&lt;b&gt;hello&lt;/b&gt;</p>", "<i>hello</i>", "hello"]
    scorer = grader.Scorer(None, {"q": asking("Make hello bold.", "<b>hello</b>")})
    rows = grader.score_table(pa.table({"question_id": ["q"] * 4, "response": answers}), scorer)
    assert rows["status"].to_pylist() == ["auto", "auto", "review", "review"]


@pytest.mark.parametrize(
    "dress",
    [
        lambda text: f'<p dir="ltr"><span>{html.escape(text).replace(" ", "&nbsp;", 1)}</span><br></p>',
        lambda text: "\u2022 " + text.replace("'", "\u2019") + " \U0001f642",
    ],
)
def test_markup_changes_no_grade_and_stays_in_the_output(dress, tiny_model):
    plain = pa.concat_tables([invented_grades(20), invented_grades(40, seed=3)]).drop_columns("human_score")
    dressed = [dress(text) for text in plain["response"].to_pylist()]
    scorer = grader.Scorer(tiny_model, QUESTIONS)
    scored = grader.score_table(plain.set_column(2, "response", pa.array(dressed)), scorer)
    assert scored["response"].to_pylist() == dressed
    assert scored.drop_columns("response") == grader.score_table(plain, scorer).drop_columns("response")


def test_a_grade_carries_over_to_a_repeat_with_markup_unless_the_tags_are_the_answer(tmp_path):
    questions = {"q": asking("Make hello bold.", "<b>hello</b>"), "1a": QUESTIONS["1a"]}
    rows = [["1a", "It's too dim", 1], ["1a", "<p>It\u2019s too <b>dim</b></p>", ""]]
    rows += [["q", "<strong>hello</strong>", 1], ["q", "<em>hello</em>", ""]]
    save(tmp_path / "in.csv", [[*HEADER, "human_score"], *([f"s{n}", *row] for n, row in enumerate(rows))])
    (tmp_path / "questions.yaml").write_text(dump_questions(questions), encoding="utf-8")
    grader.score_file(tmp_path / "in.csv")
    assert [row["status"] for row in cells(tmp_path / "in.scored.csv")] == [
        "human",
        "auto",
        "human",
        "review",
    ]


def test_an_empty_editor_is_blank_and_a_picture_is_read_by_a_person(tiny_model):
    answers = ["<p><br></p>", f'<p>{QUESTIONS["1a"].references[0].text}<img src="a.png"></p>']
    table = pa.table({"question_id": ["1a", "1a"], "response": answers})
    rows = grader.score_table(table, grader.Scorer(tiny_model))
    assert (rows["status"].to_pylist(), rows["reason"][1].as_py()) == (["blank", "review"], "unreadable")


def test_any_mix_of_markup_is_read_alike_in_a_column_and_alone():
    rng = random.Random(0)
    pieces = [
        *CLEANED,
        *AS_TYPED,
        "<",
        ">",
        "&#0;",
        "&#xD800;",
        "<p",
        "</b>",
        "<sup>",
        "<s>",
        "\n",
        "<!--",
        '"',
    ]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(6))) for _ in range(500)]
    assert plain_answers({}, pa.array(["q"] * 500), pa.array(texts)).to_pylist() == list(
        map(plain_text, texts)
    )
