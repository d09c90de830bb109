"""The loop on invented vectors, whose labels a linear head can learn but the first logits do not know."""

import json
from dataclasses import replace

import numpy as np
import pytest

from grader.errors import GraderError
from grader.inference.outlines import outlines
from grader.inference.tokens import Tokens
from grader.questions.bank import Question
from grader.review.answers import Answers
from grader.review.sitting import Sitting, Why
from grader.scoring.asked import Asked
from grader.scoring.meaning import meaning_signs


class Class:
    """Each question's answers express one of six ideas. The teacher departs from a share `noise` of them."""

    def __init__(self, size=150, questions=2, noise=0.0, seed=0):
        rng = np.random.default_rng(seed)
        self.answers, self.scores = [], {}
        for key in "abcdefgh"[:questions]:
            ideas = rng.integers(6, size=size)
            labels = (ideas + (rng.permutation(size) < noise * size)) % 3
            texts = [
                "".join("abcdefghij"[int(digit)] for digit in f"{row:04}") + "word" for row in range(size)
            ]
            vectors = 1.5 * rng.normal(size=(6, 17))[ideas] + 0.2 * rng.normal(size=(size, 17))
            question, no = Question(key, f"Question {key}", (0.0, 1.0, 2.0)), np.zeros(size, bool)
            self.answers.append(
                Answers(
                    question=question,
                    texts=texts,
                    counts=np.ones(size, int),
                    tokens=Tokens.joined(ideas, np.ones(size, int)),
                    outlines=outlines(texts),
                    vectors=vectors.astype(np.float32),
                    logits=np.zeros((size, 3)),
                    doubted=no,
                    suspected=no,
                    meaning=meaning_signs(texts, Asked.one(question, len(texts))),
                    covered=no,
                    trained=False,
                    examples=None,
                )
            )
            self.scores |= {(key, text): float(label) for text, label in zip(texts, labels, strict=True)}

    def read(self, sitting, question=None, skip=(), until=lambda item: False, **how):
        items = []
        while (item := sitting.next(question, skip, **how)) and not until(item):
            sitting.grade(*name(item), self.scores[name(item)])
            items.append(item)
        return items

    def grades(self, items):
        return {name(item): self.scores[name(item)] for item in items}

    def agreement(self, sitting):
        settled = sitting.settled()
        right = [one.score == self.scores[name(one)] for one in settled]
        return min(np.mean(right), np.average(right, weights=[one.count for one in settled])) if right else 1


def name(item):
    return item.question_id, item.text


def is_audit(item):
    return item.why == Why.AUDIT


def stored(sitting):
    return json.loads(json.dumps(sitting.journal))


def first(answers, count):
    fields = ("texts", "counts", "outlines", "vectors", "logits", "doubted", "suspected", "covered")
    tokens = answers.tokens.take(np.arange(count))
    meaning = meaning_signs(answers.texts[:count], Asked.one(answers.question, count))
    return replace(
        answers,
        tokens=tokens,
        meaning=meaning,
        **{field: getattr(answers, field)[:count] for field in fields},
    )


@pytest.fixture(scope="module")
def easy():
    return Class()


def test_it_learns_from_grades_alone_and_settles_most_of_an_easy_class(easy):
    sitting = Sitting(easy.answers, 0.9, seed=0)
    assert sitting.next() == sitting.next()
    read = easy.read(sitting)
    names = [*map(name, read), *map(name, sitting.settled())]
    assert sorted(names) == sorted(easy.scores)
    assert len(read) < 0.4 * len(names)
    assert easy.agreement(sitting) == 1
    assert all(one.agreement >= 0.9 and 0.8 < one.confidence < 1 for one in sitting.settled())
    assert [item.hidden for item in read[:4]] == [True, True, True, False]
    # With no error at all, 10% of them cannot be ruled out in fewer draws.
    assert sum(item.hidden and is_audit(item) for item in read) >= 20
    assert sitting.progress().total.unread == 0


def test_a_confident_model_that_is_wrong_too_often_seldom_gets_a_promise():
    broken = audited = 0
    for seed in range(40):
        taught = Class(70, 1, noise=0.22, seed=seed)
        ideas = taught.answers[0].tokens.ids
        sitting = Sitting([replace(taught.answers[0], logits=12 * np.eye(3)[ideas % 3])], 0.8, seed=seed)
        audited += any(map(is_audit, taught.read(sitting)))
        broken += taught.agreement(sitting) < 0.8
    assert audited > 30
    assert broken <= 4


def test_the_promise_holds_for_rows_when_a_common_answer_is_the_only_wrong_one():
    for seed in range(5):
        taught = Class(seed=seed)
        answers = taught.answers[0]
        taught.answers[0] = replace(answers, counts=np.where(np.arange(150) == 77, 60, 1))
        taught.scores["a", answers.texts[77]] = (taught.scores["a", answers.texts[77]] + 1) % 3
        taught.read(sitting := Sitting(taught.answers, 0.9, seed=seed))
        assert sitting.settled()
        assert taught.agreement(sitting) >= 0.9


def test_flagged_answers_are_read_and_covered_ones_are_not(easy):
    rows, answers = np.arange(150), easy.answers[0]
    marked = replace(answers, doubted=rows < 10, suspected=rows >= 100, covered=rows // 10 == 5)
    sitting = Sitting([marked, easy.answers[1]], 0.8, seed=0)
    read, settled = set(map(name, easy.read(sitting))), {name(one): one.score for one in sitting.settled()}
    names = [("a", text) for text in answers.texts]
    assert read >= set(names[:10])
    assert not (read | set(settled)) & set(names[50:60])
    assert {settled[one] for one in names[100:] if one in settled} == {0}


def test_a_sitting_that_is_resumed_keeps_its_draw_its_evidence_and_what_it_settled():
    taught = Class()
    sitting = Sitting(taught.answers, 0.9, seed=1)
    read = taught.read(sitting, until=lambda item: is_audit(item) and sitting.progress().shown > 0.3)
    again = Sitting(taught.answers, 0.9, taught.grades(read), stored(sitting), seed=2)
    assert name(again.next()) == name(sitting.next())
    assert again.progress().shown == pytest.approx(sitting.progress().shown, abs=0.02)
    assert stored(again) == stored(sitting)
    read += taught.read(again)
    later = Sitting(taught.answers, 0.9, taught.grades(read), stored(again))
    assert later.next() is None
    assert later.settled() == again.settled() != []
    assert "word" not in json.dumps(later.journal)
    assert Sitting(taught.answers, 0.99, taught.grades(read), stored(again)).settled() == []
    with pytest.raises(GraderError, match="newer grader"):
        Sitting(taught.answers, 0.9, journal=[later.journal[0] | {"version": 2}])


def test_late_answers_need_evidence_of_their_own(easy):
    sitting = Sitting([first(answers, 140) for answers in easy.answers], 0.9, seed=0)
    read = easy.read(sitting)
    later = Sitting(easy.answers, 0.9, easy.grades(read), stored(sitting))
    late = {(answers.question.id, text) for answers in easy.answers for text in answers.texts[140:]}
    assert set(map(name, later.unread())) == late
    assert later.progress().shown == 0
    assert set(map(name, easy.read(later))) <= late
    assert set(later.settled()) >= set(sitting.settled())


def test_changing_or_undoing_a_grade_of_the_audit_takes_back_what_it_settled(easy):
    sitting = Sitting(easy.answers, 0.9, seed=0)
    drawn = list(filter(is_audit, easy.read(sitting)))
    settled = set(map(name, sitting.settled()))
    sitting.grade(*name(drawn[0]), None)
    assert sitting.settled() == []
    assert list(map(name, easy.read(sitting))) == [name(drawn[0])]
    assert set(map(name, sitting.settled())) == settled
    for item in drawn[:4]:
        sitting.grade(*name(item), (item.score + 1) % 3)
    assert sitting.settled() == []


def test_a_skipped_draw_counts_as_an_error_and_is_never_settled(easy):
    def finish(skipping):
        sitting = Sitting(easy.answers, 0.9, seed=0)
        easy.read(sitting, until=is_audit)
        skip = [name(sitting.next())] if skipping else []
        return sitting, skip, easy.read(sitting, skip=skip)

    sitting, skip, read = finish(skipping=True)
    assert list(map(name, sitting.unread())) == skip
    assert len(read) > len(finish(skipping=False)[2]) + 5


def test_grades_given_out_of_turn_are_no_evidence(easy):
    sitting = Sitting(easy.answers, 0.9, seed=0)
    easy.read(sitting, until=is_audit)
    for one in sitting.unread()[::2]:
        sitting.grade(*name(one), easy.scores[name(one)])
    assert sitting.progress().shown < 0.1


def test_stopping_settles_the_part_that_the_audit_covers_and_no_more(easy):
    sitting = Sitting(easy.answers, 0.9, seed=0)
    skip = [("b", text) for text in easy.answers[1].texts]
    while not sitting.settled():
        item = sitting.next(skip=skip)
        sitting.grade(*name(item), easy.scores[name(item)])
        sitting.stop()
    assert {one.question_id for one in sitting.settled()} == {"a"}
    assert sitting.progress().questions["b"].unread == 150


def test_two_processes_can_take_a_question_each(easy):
    ann = Sitting(easy.answers, 0.9, seed=0)
    bob, read = Sitting(easy.answers, 0.9, journal=stored(ann)), []
    for _ in range(200):
        for own, other, key in ((ann, bob, "a"), (bob, ann, "b")):
            own.follow(stored(other)[len(own.journal) :])
            if item := own.next(key):
                own.grade(*name(item), easy.scores[name(item)])
                read.append(name(item))
        if len(ann.journal) == len(bob.journal) and ann.settled():
            break
    assert ann.settled() == bob.settled()
    assert len(set(read)) == len(read) == 300 - len(ann.settled()) < 120


def test_the_rest_can_be_accepted_at_the_agreement_shown_so_far(easy):
    sitting = Sitting(easy.answers, 0.99, seed=0)
    easy.read(sitting, until=lambda item: sitting.progress().total.graded >= 40)
    easy.read(sitting, until=lambda item: sitting.progress().shown > 0.7, audit=True)
    shown = sitting.progress().shown
    assert sitting.accept() == shown < 0.99
    assert {one.agreement for one in sitting.settled()} == {shown}
    assert sitting.next() is None


def test_a_new_scale_starts_its_question_afresh_and_keeps_the_others(easy):
    sitting = Sitting(easy.answers, 0.9, seed=0)
    easy.read(sitting)
    answers = easy.answers[0]
    question = replace(answers.question, scores=(0.0, 5.0))
    sitting.update(replace(answers, question=question, logits=answers.logits[:, :2]), {})
    assert {one.question_id for one in sitting.settled()} == {"b"}
    assert sitting.progress().questions["a"].unread == 150
    assert sitting.next().why == Why.FIRST


def test_like_answers_are_unread_ones_with_the_same_idea(easy):
    sitting = Sitting(easy.answers, 0.9, seed=0)
    read, answers = easy.read(sitting, until=is_audit), easy.answers[0]
    text = next(one.text for one in sitting.unread() if one.question_id == "a")
    like = sitting.like("a", text, 5)
    assert (
        len({answers.tokens.ids[answers.find(one)] for one in [text, *(other.text for other in like)]}) == 1
    )
    assert len(like) == 5
    assert not set(map(name, like)) & {("a", text), *map(name, read)}


@pytest.mark.parametrize("noise", [0.1, 0.25])
def test_progress_forecasts_the_wrong_scores(noise):
    taught = Class(300, noise=noise)
    sitting = Sitting(taught.answers, 0.9, seed=0)
    taught.read(sitting, until=lambda item: sitting.progress().total.graded >= 60)
    taught.read(sitting, until=lambda item: sitting.progress().total.graded >= 200, audit=True)
    wrong = sum(one.score != taught.scores[name(one)] for one in sitting.unread())
    assert sitting.progress().total.wrong_rows == pytest.approx(wrong, rel=0.3)


def test_it_says_at_once_when_a_class_is_too_small():
    assert Sitting(Class(15).answers, 0.9).progress().too_small
    taught = Class(30)
    sitting = Sitting(taught.answers, 0.9, seed=0)
    taught.read(sitting, until=lambda item: sitting.progress().total.graded >= 10)
    assert sitting.progress().too_small
    assert not Sitting(Class(400).answers, 0.9).progress().too_small
    assert Sitting([], 0.9).next() is None
