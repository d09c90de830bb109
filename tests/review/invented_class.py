"""An invented class for the review's tests, with the score that its teacher gives each answer."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from quiz import HEADER, cells, save

QUESTIONS = """\
# The teacher's own note.
questions:
  - id: plant
    question: Why is the seedling in the cupboard doing badly?
    scores: [0, 1, 2]  # agreed with the other class
    references:
      - score: 2
        text: Without light it cannot photosynthesise to make food.
        feedback: Well done.
      - score: 0
        text: It did not get enough water.
  - id: heart
    question: Why does your heart beat faster when you run?
    scores: [0, 0.5, 1]
    references:
      - score: 1
        text: Muscles need more oxygen, which the blood carries.
"""
IDEAS = {
    "plant": {
        "it needs light for photosynthesis to make its sugar": 2,
        "in the dark it cannot photosynthesise and make food": 2,
        "the cupboard is dark": 1,
        "the soil was too dry": 0,
        "someone forgot to water it": 0,
    },
    "heart": {
        "the blood must bring the muscles more oxygen": 1,
        "running muscles use up oxygen from the blood": 1,
        "it has to pump more": 0.5,
        "you get scared and excited": 0,
    },
}
_OPENINGS = ["", "I think", "Because", "Maybe", "We learnt that", "It is because", "I would say", "Clearly"]
_ENDINGS = ["", "I guess", "as we saw in class", "I am sure", "I believe", "like the book says", "of course"]


def true_score(question_id, response):
    return next(score for idea, score in IDEAS[question_id].items() if idea in response.lower())


def invented_rows(students, seed=0):
    rng = random.Random(seed)
    return [
        [f"s{seed}-{at:03}", key, " ".join(map(rng.choice, [_OPENINGS, list(ideas), _ENDINGS])).strip()]
        for at in range(students)
        for key, ideas in IDEAS.items()
    ]


def write_class(folder, rows, questions=QUESTIONS, header=HEADER):
    export = save(folder / "export.csv", [header, *rows])
    if questions:
        (folder / "questions.yaml").write_text(questions)
    return export


def scored(folder):
    """Each row of the scored file, by student and question."""
    return {(row["student_id"], row["question_id"]): row for row in cells(folder / "export.scored.csv")}


@contextmanager
def held_up(prepare):
    """The model gets no further than its first batch until the block ends."""
    begun, free = Event(), Event()
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(prepare, lambda done, total: (begun.set(), free.wait()))
        try:
            assert begun.wait(60)
            yield
        finally:
            free.set()
        reading.result()
