"""Answers made by rule, of kinds that turn up in every subject and that the starter's data has few of."""

import random

from grader.evaluation.tricks import misspelt, negated_once

_MOST_WRAPPED_WORDS = 4
_MOST_NEGATED_WORDS = 25

_OPENINGS = (
    *("", "", "", "it is", "It's", "its", "I think it is", "i think", "The answer is", "that would be"),
    *("It is called", "they call it", "This is known as", "probably", "I believe it's", "my answer is"),
    *("It must be", "we learnt that it is", "The one you need is", "I would say", "Answer:", "you get"),
)
_ENDINGS = (
    *("", "", "", "", ".", ".", ", I think", " i guess", " is the answer", " is what it is called"),
    *(" if I remember right", ", as we saw in class.", " is the one", "!", " I believe"),
)


def wrapped(text: str, rng: random.Random) -> str:
    """A bare term or number in a phrase that adds nothing to it."""
    return f"{rng.choice(_OPENINGS)} {text.rstrip('.')}{rng.choice(_ENDINGS)}".strip()


def made_answers(
    graded: list[tuple[str, int]], prompt: str, off_topic: str, rng: random.Random
) -> list[tuple[str, int]]:
    """More texts and labels for a question, given some whose labels are 0, 1 or 2."""
    made = [(prompt if rng.random() < 0.4 else off_topic, 0)]
    correct = rng.choice([text for text, label in graded if label == 2])
    negated = negated_once(correct, rng)
    if negated != correct and len(correct.split()) <= _MOST_NEGATED_WORDS and rng.random() < 0.6:
        made.append((negated, 0))
    # Right and wrong ones alike are wrapped, so that the phrase itself says nothing of the grade.
    for kind in (0, 2):
        short = [t for t, label in graded if label == kind and len(t.split()) <= _MOST_WRAPPED_WORDS]
        made += [(wrapped(text, rng), kind) for text in short[:2]]
    text, label = rng.choice(graded)
    if len(text.split()) <= _MOST_NEGATED_WORDS:
        made.append((misspelt(text, 1, rng), label))
    return made
