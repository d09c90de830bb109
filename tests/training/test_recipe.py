import pyarrow as pa
import pyarrow.csv
from conftest import EXAMPLES, invented_grades

import grader
from grader.inference.bundle import open_bundle
from grader.models import recipe
from grader.models.corpus import SETS, part_of, read_corpus
from grader.networks.checkpoint import load_checkpoint
from grader.questions.bank import Question, Reference
from grader.questions.question_file import dump_questions


def test_the_recipe_makes_a_starter_that_grades_from_references(tiny_encoder, tmp_path):
    examples = list(grader.read_questions(EXAMPLES / "questions.yaml").values())
    names = [f"Q{number}" for number in range(40)]
    held_out = next(name for name in names if part_of(name, "") == "held_out_questions")
    trained = [name for name in names if part_of(name, "") != "held_out_questions"][:2]
    ids = {question.id: name for question, name in zip(examples, [*trained, held_out], strict=True)}

    def three_way(question, score):
        return 2 if score == question.scores[-1] else int(score > question.scores[0])

    questions = {
        ids[q.id]: Question(
            ids[q.id],
            q.question,
            (0, 1, 2),
            references=tuple(Reference(r.id, 2, r.text) for r in q.references if three_way(q, r.score) == 2),
        )
        for q in examples
    }
    for seed, name in enumerate([*SETS, "made-up"]):
        (folder := tmp_path / name).mkdir()
        (folder / "questions.yaml").write_text(dump_questions(questions))
        rows = [
            row | {"question_id": ids[q.id], "human_score": three_way(q, row["human_score"])}
            for row, q in zip(invented_grades(90, seed).to_pylist(), examples * 30, strict=True)
        ]
        rows = [
            row | {"minimal_edit": int(row["human_score"] == 0 and n % 2 == 0)} for n, row in enumerate(rows)
        ]
        pyarrow.csv.write_csv(pa.Table.from_pylist(rows), folder / "train.csv")

    corpus = read_corpus(tmp_path, tmp_path / "made-up")
    edits = corpus.training[corpus.small_edits]
    assert {
        (key.partition("/")[0], label) for key, label in zip(edits.question_ids, edits.labels, strict=True)
    } == {("made-up", 0)}

    recipe.main(tmp_path, tmp_path / "starter", str(tiny_encoder), tmp_path / "made-up", tmp_path / "saved")

    bundle = open_bundle(tmp_path / "starter")
    assert (bundle.questions, bundle.heads, bundle.manifest.origin.questions) == ({}, {}, 8)
    assert bundle.files.keys() == open_bundle().files.keys()
    assert len(bundle.new.evidence) == 1
    calibrated_on = {
        key.partition("/")[0] for key in load_checkpoint(tmp_path / "saved").held_out.question_ids
    }
    assert calibrated_on == set(SETS)
    scorer = grader.Scorer(bundle.path, EXAMPLES / "questions.yaml")
    assert grader.evaluate(invented_grades(60, seed=9), scorer).overall.accuracy > 0.7
