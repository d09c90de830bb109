import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from quiz import HEADER, HEART, QUESTION_FILE, QUESTIONS, SEEDLING, save

from grader.errors import GraderError
from grader.jobs.question_draft import draft_questions
from grader.questions.bank import Question, Reference, bank_fingerprint
from grader.questions.question_file import dump_questions, read_questions
from grader.responses.reading import read_responses

ONE = "questions:\n  - id: a\n    question: Why?\n    scores: [0, 1]\n"


def read(folder, text, encoding="utf-8"):
    (folder / "q.yaml").write_bytes(text.encode(encoding))
    return read_questions(folder / "q.yaml")


def test_ids_and_texts_are_read_as_typed(tmp_path):
    text = ONE.replace("id: a", "id: 1.10") + "    references:\n      - {id: 007, score: 1, text: No}\n"
    assert read(tmp_path, text)["1.10"].references == (Reference("007", 1, "No"),)


def test_null_is_an_answer_and_no_context(tmp_path):
    question = read(tmp_path, ONE + "    context: null\n    references: [{score: 1, text: null}]\n")["a"]
    assert (question.context, question.references[0].text) == ("", "null")


def test_a_copied_question_may_define_its_anchor_again(tmp_path):
    text = "- {id: a, question: &t A, scores: [0, 1]}\n- {id: b, question: &t B, context: *t, scores: [0, 1]}"
    assert read(tmp_path, text)["b"].context == "B"


def test_a_tolerance_changes_the_banks_fingerprint_and_not_what_the_question_is(tmp_path):
    plain, tolerant = read(tmp_path, ONE), read(tmp_path, ONE + "    tolerance: 0,1\n")
    assert (tolerant["a"].tolerance, tolerant["a"].fingerprint) == (0.1, plain["a"].fingerprint)
    assert bank_fingerprint(tolerant) != bank_fingerprint(plain) == "1c8cce954001f25e"  # As 0.1.0 stored it.


def test_a_reference_keeps_its_id_when_it_moves(tmp_path):
    lines = ["      - {score: 1, text: up}\n", "      - {score: 0, text: down}\n"]
    first, second = (
        read(tmp_path, ONE + "    references:\n" + "".join(o))["a"] for o in (lines, lines[::-1])
    )
    assert first.references == second.references[::-1]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    text = QUESTION_FILE.read_text().replace("Maya", "Zoë")
    typed = text.replace("\n", "\r\n").replace("scores:", "Scores:")
    assert read(tmp_path, typed, encoding) == read(tmp_path, text)


def test_aliases_share_a_context_and_a_scale(tmp_path):
    text = "base: &b {context: C, scores: [1, 0]}\nquestions:\n  - {<<: *b, id: a, question: Q}\n"
    assert read(tmp_path, text) == {"a": Question("a", "Q", (0, 1), "C")}


texts = st.text() | st.sampled_from(["null", "~", "No", "1.10", "<<", "a: b", "# c", " x "])
numbers = st.floats(-1e6, 1e6)


@st.composite
def questions(draw):
    scale = tuple(sorted(draw(st.sets(numbers, min_size=2, max_size=4))))
    reference = st.builds(Reference, texts, st.sampled_from(scale), texts, texts)
    references = tuple(draw(st.lists(reference, max_size=2, unique_by=lambda r: r.id)))
    points, tolerance = (draw(st.none() | st.floats(0, 100)) for _ in range(2))
    return Question(
        draw(texts.filter(str.strip)), draw(texts), scale, draw(texts), points, references, tolerance
    )


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(questions(), max_size=3))
def test_any_bank_round_trips(tmp_path_factory, listed):
    bank = {question.id: question for question in listed}
    assert read(tmp_path_factory.getbasetemp(), dump_questions(bank)) == bank


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: there are no questions"),
        (ONE + ONE[11:], "line 5: the id 'a' is used twice"),
        (ONE + "    refrences: []\n", "line 5: .*Did you mean 'references'"),
        (ONE + "    question: Again\n", "line 5: 'question' comes twice"),
        (ONE.replace("[0, 1]", "[1]"), "line 4: 'scores' needs"),
        (ONE.replace("[0, 1]", "[0, 0,5, 1]"), "line 4: 'scores' needs"),
        (ONE.replace("[0, 1]", "[0, .nan]"), "line 4: .*not a number"),
        (ONE + "    references:\n      - {score: 3, text: x}\n", "line 6: the score 3 is not on the scale"),
        (ONE.replace("Why?", "Explain: why"), "line 3: not valid YAML"),
        (ONE.replace("Why?", "Why\x07"), "line 3: an invisible control character"),
        (ONE + "---\n" + ONE, "line 6: a second document"),
        (ONE.replace("Why?", "# of legs?"), "line 3: a question has no 'question:'"),
        (ONE.replace("Why?", "[a, b]"), "line 3: 'question' must be a text"),
        (ONE.replace("[0, 1]", "2"), "line 4: 'scores' must be a list"),
        (ONE + "    tolerance: -1\n", "line 5: 'tolerance' is negative"),
        (ONE + "    points: ten\n", "line 5: 'points' has something that is not a number"),
        (ONE + "    references:\n      -\n      - An answer\n", "line 7: a reference needs lines such as"),
        (ONE + "    references:\n      - score: 1\n        id: {a: b}\n", "line 7: 'id' must be a text"),
        ("questions:\n  - Why?\n", "line 2: a question needs lines such as"),
        ("questions:\n  id: a\n", "line 2: 'questions' must be a list"),
        ("questions: &a [*a]\n", "an alias inside what it refers to"),
        pytest.param("questions: " + "[" * 30 + "]" * 30, "nested past the limit", id="deep"),
        pytest.param("questions: " + "[" * 200_000, "line 1: .*nest", id="very deep"),
        pytest.param(LAUGHS, "aliases", id="aliases"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(GraderError, match=message):
        read(tmp_path, text)


def test_a_draft_is_valid_and_matches_its_export(tmp_path):
    header = ["Timestamp", "What is your name?", "Which college are you in?", SEEDLING, 'Say "why": ' + HEART]
    row = ["2026-03-02", "Ada Vale", "King Edward Hall", "It has no light to grow.", "Muscles need oxygen."]
    export = save(tmp_path / "form.csv", [header, row])
    path, passed_over = draft_questions(export)
    drafted = read_questions(path)
    assert [question.question for question in drafted.values()] == header[3:]
    assert passed_over == header[1:3]
    assert read_responses(export, drafted)["question_id"].to_pylist() == list(drafted)


def test_uncommenting_a_draft_gives_a_reference(tmp_path):
    path, _ = draft_questions(QUESTION_FILE.with_name("responses.csv"), tmp_path / "q.yaml")
    drafted = read(tmp_path, path.read_text().replace("      # ", "      "))
    assert list(drafted) == list(QUESTIONS)
    assert all(len(question.references) == 1 for question in drafted.values())


def test_a_draft_has_every_grade_of_its_file_on_the_scale(tmp_path):
    graded = save(
        tmp_path / "g.csv", [[*HEADER, "human_score"], ["a", "q", "x", "0,5"], ["b", "q", "y", "3"]]
    )
    assert read_questions(draft_questions(graded)[0])["q"].scores == (0, 0.5, 3)


def test_a_draft_replaces_only_an_unedited_draft(tmp_path):
    export = save(tmp_path / "r.csv", [HEADER, ["a", "q1", "x"]])
    path, _ = draft_questions(export)
    save(export, [HEADER, ["a", "q2", "x"]])
    assert list(read_questions(draft_questions(export)[0])) == ["q2"]
    path.write_text(edited := path.read_text().replace("[0, 1, 2]", "[0, 1]"))
    with pytest.raises(GraderError, match="may hold your work"):
        draft_questions(export)
    assert path.read_text() == edited
