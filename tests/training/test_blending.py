import numpy as np
import pytest
from conftest import EXAMPLES, invented_grades

import grader
from grader.inference.calibration import fitted_loss
from grader.inference.head_graph import head_logits
from grader.inference.heads import QuestionHead
from grader.responses.labelled import Grades
from grader.responses.sources import read_labelled
from grader.training.blending import ConvexHeads, Term, best_blend
from grader.training.starting_point import starting_point

QUESTIONS = grader.read_questions(EXAMPLES / "questions.yaml")


@pytest.mark.parametrize("seed", range(2))
def test_the_blended_heads_give_the_logits_that_they_were_chosen_by(seed, tiny_encoder):
    graded, _ = read_labelled([invented_grades(150, seed)], QUESTIONS)
    random, model = np.random.default_rng(seed), starting_point(str(tiny_encoder)).model.eval()
    grades = Grades(graded[:90], graded[90:])
    validation, convex = grades.validation, ConvexHeads(model, QUESTIONS, grades, seed)
    terms = [convex.over_ngrams(), convex.over_vectors(model)[0]]
    with model.mixed_precision():
        vectors = model.encode(convex.validation_tokens)

    def logits_of(heads):
        logits = np.zeros_like(terms[0].logits)
        for key, rows in validation.by_question().items():
            head = heads[QUESTIONS[key].fingerprint]
            logits[rows, : len(head.bias)] = head_logits(
                head, vectors[rows], convex.validation_tokens.take(rows)
            )
        return logits

    noise = {
        q.fingerprint: QuestionHead.linear(
            random.normal(0, 0.1, (len(q.scores), vectors.shape[1])), random.normal(size=len(q.scores))
        )
        for q in QUESTIONS.values()
    }
    own = Term(noise, logits_of(noise))
    blend = best_blend(own, terms, validation.labels)
    np.testing.assert_allclose(logits_of(blend.heads), blend.logits, atol=1e-3)
    alone = [best_blend(own, [term], validation.labels).logits for term in terms]
    assert fitted_loss(blend.logits, validation.labels) <= min(
        fitted_loss(z, validation.labels) for z in alone
    )
    assert (blend.logits.argmax(1) == validation.labels).mean() > 0.8
