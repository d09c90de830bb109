import random
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
from invented_class import QUESTIONS, invented_rows, scored, true_score, write_class
from quiz import HEADER, cells, save, type_grades

import grader
from grader.questions.bank import Question, Reference
from grader.review.items import Item, is_odd
from grader.text import answer_key

SMALL = [
    ["ann", "plant", "The cupboard is dark"],
    ["bob", "plant", "the cupboard  is dark"],
    ["cat", "plant", "The cupboard is dark"],
    ["dan", "plant", "the soil was too dry"],
    ["eve", "plant", ""],
    ["fay", "plant", "It did not get enough water."],
    ["ann", "heart", "it has to pump more"],
    ["bob", "heart", "you get scared and excited"],
]


def finish(review, question=None):
    """Grade as the invented teacher until nothing is asked, and return what was."""
    asked = []
    while (item := review.next(question)) is not None:
        review.grade(item, true_score(item.question_id, " ".join(item.response.split())))
        asked.append(item)
    return asked


def item_for(review, words):
    return review.find(words)[0][0].item


def outcome(folder, *students, question="plant", columns=("score", "status")):
    rows = scored(folder)
    return [tuple(rows[student, question][name] for name in columns) for student in students]


def test_each_text_is_read_once_and_its_repeats_get_the_grade_and_comment(tmp_path):
    with grader.Review(write_class(tmp_path, SMALL), agreement=0.9) as review:
        assert not (tmp_path / "grades.sqlite").exists()
        review.grade(item_for(review, "dark"), 1, feedback="Say what light is for.")
        assert len(finish(review)) == 3
    comment = "Say what light is for."
    assert outcome(tmp_path, "ann", "bob", "cat", columns=("score", "status", "feedback")) == [
        ("1", "human", comment),
        ("1", "auto", comment),
        ("1", "auto", comment),
    ]
    assert outcome(tmp_path, "dan", "eve", "fay") == [("0", "human"), ("0", "blank"), ("0", "auto")]


def test_a_large_class_is_settled_by_a_blind_audit_and_a_later_sitting_shows_only_late_answers(tmp_path):
    rows = invented_rows(500)
    export = write_class(tmp_path, rows)
    with grader.Review(export, agreement=0.8, seed=0) as review:
        asked = finish(review)
    distinct = {(key, answer_key(text)) for _, key, text in rows}
    assert len({item.key for item in asked}) == len(asked) < len(distinct) / 2
    audited = [item for item in asked if item.audit]
    assert audited and {(item.suggestion, item.confidence) for item in [asked[0], *audited]} == {(None, None)}
    result = scored(tmp_path)
    assert {row["status"] for row in result.values()} == {"human", "auto"}
    right = [float(result[student, key]["score"]) == true_score(key, text) for student, key, text in rows]
    assert sum(right) >= 0.8 * len(rows)

    for agreement, unread in ((None, False), (0.99, True), (0.8, False)):
        with grader.Review(export, agreement=agreement) as review:
            assert bool(review.progress().unread) == unread

    late = [["zoe", "plant", "Sadly the soil was too dry"], ["zoe", "heart", rows[1][2]]]
    write_class(tmp_path, rows + late)
    assert grader.score_file(export).statuses["review"] == 1
    with grader.Review(export, agreement=0.8, seed=0) as review:
        assert [item.response for item in finish(review)] == [late[0][2]]
    assert {key: row["score"] for key, row in scored(tmp_path).items() if key in result} == {
        key: row["score"] for key, row in result.items()
    }


def test_the_rest_can_be_accepted_at_the_agreement_shown_and_not_before(tmp_path):
    export = write_class(tmp_path, invented_rows(200))
    with grader.Review(export, agreement=0.99, seed=0) as review:
        with pytest.raises(grader.GraderError, match="No audit"):
            review.accept()
        while (review.progress().shown or 0) < 0.7:
            item = review.next(audit=True)
            review.grade(item, true_score(item.question_id, item.response))
        before = review.progress()
        assert 0.7 <= review.accept() == before.shown < 0.99
        left = review.progress().review_rows
        assert left < before.review_rows / 4
    assert Counter(row["status"] for row in scored(tmp_path).values())["review"] == left


def test_undo_restores_what_stood_before(tmp_path):
    with grader.Review(write_class(tmp_path, SMALL)) as review:
        item = item_for(review, "dark")
        review.grade(item, 1, "First.")
        review.grade(item, 2, "Second.", adopt=True)
        assert item.response in (tmp_path / "questions.yaml").read_text()
        review.undo()
        assert (tmp_path / "questions.yaml").read_text() == QUESTIONS
        review.write()
        assert outcome(tmp_path, "ann", "cat", columns=("score", "feedback")) == [("1", "First.")] * 2
        assert review.undo().response == item.response
        with pytest.raises(grader.GraderError, match="no grade to undo"):
            review.undo()
    assert outcome(tmp_path, "ann", "cat", columns=("status", "feedback")) == [("review", "")] * 2


@pytest.mark.parametrize("seed", range(2))
def test_any_run_of_grades_changes_and_undos_leaves_what_a_plain_model_says(tmp_path, seed):
    rng, rows = random.Random(seed), invented_rows(4, seed) + invented_rows(4, seed)
    rows = [[f"s{at}", key, text] for at, (_, key, text) in enumerate(rows)]
    export, history = write_class(tmp_path, rows), [{}]
    for _ in range(2):
        history = history[-1:]
        with grader.Review(export) as review:
            for _ in range(25):
                if len(history) > 1 and rng.random() < 0.35:
                    review.undo()
                    history.pop()
                    continue
                _, key, text = rng.choice(rows)
                (item,) = {one.item for one in review.find(text, key)[0] if one.item.response == text}
                score, comment = rng.choice(review.questions[key].scores), rng.choice([None, "", "A.", "B."])
                review.grade(item, score, comment)
                kept = history[-1].get((key, text), (None, ""))[1]
                history.append(history[-1] | {(key, text): (score, kept if comment is None else comment)})
        for (_, key), row in scored(tmp_path).items():
            comment = row["feedback"].replace("Well done.", "")  # A reference's.
            found = None if row["status"] == "review" else (float(row["score"]), comment)
            assert found == history[-1].get((key, row["response"]))


@pytest.mark.parametrize(
    ("prompt", "adopted"),
    [("Which word is stressed?", ["now"]), ("Write the HTML tag for bold.", ["<i>now</i>", "now"])],
)
def test_adopting_an_answer_and_undoing_it_lose_no_reference(tmp_path, prompt, adopted):
    questions = (
        f"- id: q\n  question: {prompt}\n  scores: [0, 1]\n  references:\n  - {{score: 1, text: now}}\n"
    )
    with grader.Review(write_class(tmp_path, [["ann", "q", "<i>now</i>"]], questions)) as review:
        before = dict(review.questions)
        review.grade(review.find("now")[0][0].item, 0, adopt=True)
        assert sorted(reference.text for reference in review.questions["q"].references) == adopted
        review.undo()
    assert grader.read_questions(tmp_path / "questions.yaml") == before


def test_a_skipped_answer_stays_in_review(tmp_path):
    with grader.Review(write_class(tmp_path, SMALL)) as review:
        review.skip(item_for(review, "dry"))
        assert "dry" not in " ".join(item.response for item in finish(review))
        assert review.progress().unread == 1
        review.unskip()
        assert review.next().response == "the soil was too dry"
    assert outcome(tmp_path, "dan", columns=["status"]) == [("review",)]


@pytest.mark.parametrize("student", ["ann", "cat"])
def test_one_students_grade_can_differ_from_the_repeats(tmp_path, student):
    with grader.Review(write_class(tmp_path, SMALL)) as review:
        assert review.find(student, "plant")[0][0].row is None
        finish(review)
        (found,), _ = review.find(student, "plant")
        review.grade(found.item, 2, "On appeal.", row=found.row)
        assert review.next() is None
        review.write()
        expected = [("2", "On appeal.") if name == student else ("1", "") for name in ("ann", "bob", "cat")]
        assert outcome(tmp_path, "ann", "bob", "cat", columns=("score", "feedback")) == expected
        review.grade(item_for(review, "dark"), 0)
        review.undo()
        review.write()
        assert outcome(tmp_path, "ann", "bob", "cat", columns=("score", "feedback")) == expected
        review.grade(item_for(review, "dark"), 0)
    assert outcome(tmp_path, "ann", "bob", "cat", columns=["score"]) == [("0",)] * 3


def test_disagreements_and_pictures_are_read_and_unknown_questions_once_they_are_added(tmp_path):
    rows = [
        ["ann", "plant", "the cupboard is dark", "1"],
        ["bob", "plant", "the cupboard is dark", "2"],
        ["cat", "plant", "the cupboard is dark", ""],
        ["dan", "plant", "#NAME?", ""],
        ["eve", "plant", "#NAME?", ""],
        ["ann", "other", "no idea", ""],
    ]
    with grader.Review(write_class(tmp_path, rows, header=[*HEADER, "human_score"])) as review:
        flags = []
        while item := review.next():
            flags.append(item.flag)
            review.grade(item, 2 if item.students == ("eve",) else 0)
    assert len(flags) == 3 and all(flags)
    assert outcome(tmp_path, "ann", "bob", "cat", "dan", "eve") == [(score, "human") for score in "12002"]
    assert outcome(tmp_path, "ann", question="other") == [("", "review")]
    with grader.Review(tmp_path / "export.csv") as review:
        review.book.add_drafts()
        assert review.next().response == "no idea"
    assert (tmp_path / "questions.yaml").read_text().startswith(QUESTIONS)


def test_grades_typed_in_the_scored_file_are_not_asked_for_again(tmp_path):
    export = write_class(tmp_path, SMALL)
    grader.score_file(export)
    type_grades(tmp_path / "export.scored.csv", {1: "2", 3: "1"})
    with grader.Review(export) as review:
        assert {item.question_id for item in finish(review)} == {"heart"}
    assert outcome(tmp_path, "ann", "dan") == [("2", "auto"), ("1", "human")]


def test_grades_typed_in_the_scored_file_during_a_sitting_count_at_once(tmp_path):
    export = write_class(tmp_path, SMALL)
    grader.score_file(export)
    with grader.Review(export) as review:
        review.grade(review.find("cupboard")[0][0].item, 1)
        type_grades(tmp_path / "export.scored.csv", {3: "not a score"})
        assert review.next("plant").response == "the soil was too dry"
        type_grades(tmp_path / "export.scored.csv", {0: "2", 3: "1"})
        asked = [item.response for item in finish(review) if item.question_id == "plant"]
    assert asked == ["The cupboard is dark"]  # It has two grades now.
    assert outcome(tmp_path, "ann", "dan") == [("1", "human"), ("1", "human")]
    assert "review" not in {row["status"] for row in scored(tmp_path).values()}


def test_an_export_that_is_replaced_during_a_sitting_is_followed(tmp_path):
    with grader.Review(write_class(tmp_path, SMALL)) as review:
        first = finish(review)[0]
        write_class(tmp_path, [["gus", "plant", "someone forgot to water it"], *SMALL], questions=None)
        with pytest.raises(grader.GraderError, match="has changed"):
            review.grade(first, 0)
        assert [item.response for item in finish(review)] == ["someone forgot to water it"]
    assert "review" not in {row["status"] for row in scored(tmp_path).values()}


@pytest.mark.parametrize(
    ("prompt", "odd"), [("Which word is stressed?", False), ("Write the HTML tag for bold.", True)]
)
def test_like_answers_with_other_tags_are_odd_where_the_tags_are_the_answer(prompt, odd):
    one, other = (Item("q", text, 1, (), 0, 0) for text in ("<b>now</b>", "<i>now</i>"))
    assert is_odd(Question("q", prompt, (0, 1)), one, other) == odd


def test_two_assistants_share_one_store_and_one_audit(tmp_path):
    rows = invented_rows(400)
    export = write_class(tmp_path, rows)
    with (
        grader.Review(export, agreement=0.8, seed=0, name="first") as first,
        grader.Review(export, agreement=0.8, seed=0, name="second") as second,
    ):
        same = first.next("plant"), second.next("plant")
        first.grade(same[0], 0)
        second.grade(same[1], 2)
        assert first.next("plant").flag == "people gave it different grades"
        for _ in rows:
            for review, key in ((first, "plant"), (second, "heart")):
                if item := review.next(key):
                    review.grade(item, true_score(key, item.response))
            if not first.progress().unread:
                break
        assert first.progress() == replace(second.progress(), wrong=first.progress().wrong)
        assert first.progress().settled > first.progress().read
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(grader.Review.close, (first, second)))
    assert {row["status"] for row in scored(tmp_path).values()} == {"human", "auto"}
    with closing(sqlite3.connect(tmp_path / "grades.sqlite")) as store:
        assert store.execute("SELECT DISTINCT who FROM decisions").fetchall() == [("first",), ("second",)]


def test_a_new_scale_needs_a_mapping_and_carries_the_grades_over(tmp_path):
    with grader.Review(write_class(tmp_path, SMALL)) as review:
        finish(review)
        question = replace(review.questions["plant"], scores=(0, 1, 2, 3, 4), question="Why is it pale?")
        with pytest.raises(grader.GraderError, match="what each old score becomes"):
            review.edit_question(question)
        assert (tmp_path / "questions.yaml").read_text() == QUESTIONS
        review.edit_question(question, {0: 0, 1: 3, 2: 4})
        assert review.next() is None
    assert outcome(tmp_path, "ann", "bob") == [("3", "human"), ("3", "auto")]
    assert "[0, 1, 2, 3, 4]  # agreed with the other class" in (tmp_path / "questions.yaml").read_text()


def test_grades_wait_when_the_file_is_edited_by_hand(tmp_path):
    with grader.Review(write_class(tmp_path, SMALL)) as review:
        finish(review)
        (tmp_path / "questions.yaml").write_text(QUESTIONS.replace("[0, 0.5, 1]", "[0, 1, 2]"))
        assert review.book.waiting()["heart"][1] == 2
        review.book.carry_over("heart", {0: 0, 0.5: 1, 1: 2})
        assert review.next() is None
    assert outcome(tmp_path, "ann", question="heart") == [("1", "human")]


def test_a_wide_export_gets_a_drafted_file_and_keeps_its_columns(tmp_path):
    export = save(
        tmp_path / "export.csv", [["Name", "Why do plants need light?"], ["Ann", "To make their food."]]
    )
    with grader.Review(export) as review:
        (question,) = review.questions.values()
        review.edit_question(replace(question, references=(Reference("", 2, "To make their food."),)))
        assert review.next() is None
    assert [row["score"] for row in cells(tmp_path / "export.scored.csv")] == ["2"]


def test_next_weeks_export_adds_its_questions_to_a_drafted_file_but_not_to_the_teachers_own(tmp_path):
    for week, text in enumerate(["Q1: Why do plants need light?", "Q1: What does the heart pump?"]):
        export = save(tmp_path / f"week{week}.csv", [["Name", text], ["Ann", "I do not know."]])
        with grader.Review(export) as review:
            item = review.next()
            assert review.questions[item.question_id].question in text
            review.grade(item, week)
    for week in range(2):
        grader.score_file(tmp_path / f"week{week}.csv")
        assert [row["human_score"] for row in cells(tmp_path / f"week{week}.scored.csv")] == [str(week)]
    (tmp_path / "questions.yaml").write_text(QUESTIONS)
    with pytest.raises(grader.GraderError, match="no answer"):
        grader.Review(export)


@pytest.mark.parametrize("students", [("ann", "bob", "cat"), ("dan", "eve", "fay")])
def test_another_export_with_only_numbers_does_not_take_the_drafted_questions_unasked(tmp_path, students):
    def export(name, *rows):
        return save(tmp_path / name, [["Name", "Response 1"], *rows])

    def read(path, **options):
        with grader.Review(path, **options) as review:
            asked = []
            while item := review.next():
                asked.append(item.response)
                review.grade(item, 2)
        return sorted(asked)

    first = [("ann", "It rises."), ("bob", "It falls."), ("cat", "It stays the same.")]
    with grader.Review(export("week1.csv", *first)) as review:
        (question,) = review.questions.values()
        review.edit_question(replace(question, question="What does the pressure do?"))
    assert len(read(tmp_path / "week1.csv")) == 3
    other = export("week2.csv", *zip(students, ["It rises.", "It melts.", "It falls."], strict=True))
    with pytest.raises(grader.GraderError, match="folder of its own"):
        grader.Review(other)
    assert read(export("late.csv", *first, ("gus", "It doubles."))) == ["It doubles."]
    assert read(other, questions=tmp_path / "questions.yaml") == ["It melts."]


def test_another_class_whose_export_has_the_questions_texts_shares_the_grades(tmp_path):
    header = ["Name", "Q1: Why do plants need light?", "Q2"]
    with grader.Review(save(tmp_path / "a.csv", [header, ["Ann", "To make food.", "It rises."]])) as review:
        while item := review.next():
            review.grade(item, 2)
    with grader.Review(save(tmp_path / "b.csv", [header, ["Bob", "To make food.", "It falls."]])) as review:
        assert review.progress().unread == 1


def test_a_trained_model_asks_only_for_what_it_would_leave_in_review(tmp_path, tiny_model):
    from conftest import invented_grades

    table = invented_grades(60, seed=5)
    export = save(tmp_path / "export.csv", [HEADER, *(list(row.values())[:3] for row in table.to_pylist())])
    grader.score_file(export, model=tiny_model, agreement=0.7)
    unread = {row["response"] for row in scored(tmp_path).values() if row["status"] == "review"}
    truth = dict(zip(table["response"].to_pylist(), table["human_score"].to_pylist(), strict=True))
    assert len(unread) < len(truth)
    with grader.Review(export, agreement=0.7, seed=0) as review:
        while item := review.next():
            assert item.response in unread
            review.grade(item, truth[item.response])
    assert "review" not in {row["status"] for row in scored(tmp_path).values()}
    assert not (tmp_path / "questions.yaml").exists()


def test_mistakes_are_refused_before_any_grading_and_quote_no_answer(tmp_path):
    export = write_class(tmp_path, SMALL)
    for output, words in ((export, "overwrite"), ("-", "standard output"), (tmp_path / "a.docx", "docx")):
        with pytest.raises(grader.GraderError, match=words):
            grader.Review(export, output)
    with grader.Review(export) as review:
        item = review.next("plant")
        for wrong in ((item, 1.5), (item, "2"), (item, True), (item.response, 1), (None, 1), ([], 1)):
            with pytest.raises(grader.GraderError) as error:
                review.grade(*wrong)
            assert item.response not in f"{error.value} {item}"
    assert not (tmp_path / "grades.sqlite").exists()
