from random import Random

from grader.models.made_answers import made_answers

GRADED = [
    ("mitosis", 2),
    ("The cell is split in two equal halves", 2),
    ("osmosis", 0),
    ("it divides somehow", 1),
]


def test_a_made_answer_earns_credit_only_from_the_answer_that_it_was_made_of():
    made = {
        pair for seed in range(60) for pair in made_answers(GRADED, "Name it.", "Ohm's law", Random(seed))
    }
    assert {("Name it.", 0), ("Ohm's law", 0), ("The cell is not split in two equal halves", 0)} <= made
    for term, label in (("mitosis", 2), ("osmosis", 0)):
        wrapped = [own for text, own in made if term in text and " " in text]
        assert len(wrapped) > 20 and set(wrapped) == {label}
