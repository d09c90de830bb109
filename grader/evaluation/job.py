"""`evaluate`: grade blind, compare with people, and write the page."""

from pathlib import Path

import numpy as np

from grader.arrays import rows_by_value
from grader.evaluation.blind_grading import Compared, grade_blind
from grader.evaluation.metrics import (
    nanmean,
    percentile_interval,
    reported,
)
from grader.evaluation.results import Evaluation, Result, compute_result, find_shortfalls
from grader.evaluation.robustness import check_robustness
from grader.responses.columns import DEFAULTS, ReadOptions
from grader.responses.sources import Source, name_of
from grader.scoring.pipeline import Progress
from grader.scoring.scorer import Scorer


def evaluate(
    graded: Source,
    scorer: Scorer,
    *,
    group: str | None = None,
    report: Path | str | None = None,
    robustness: bool = False,
    columns: ReadOptions = DEFAULTS,
    progress: Progress | None = None,
) -> Evaluation:
    """Grade a file or table without its `human_score`, and compare.

    `group` names a column that sorts students into groups, and `report` an HTML file to write.
    `robustness` also grades answers that are made from these to fool the model.
    """
    if report is not None:
        # Imported and checked first, so that a missing package or a bad name does not waste the grading.
        from grader.evaluation.page import write_evaluation_page
        from grader.reports.pages import check_page_name

        check_page_name(Path(report), [Path(graded)] if isinstance(graded, Path | str) else [])
    compared, facts = grade_blind(graded, scorer, group, columns, progress)
    bank, random = scorer.predictor.questions, np.random.default_rng(0)

    def result(answers: Compared) -> Result:
        return compute_result(answers, bank, random)[0]

    overall, questions, resampled_qwk = result(compared), {}, []
    for index, rows in rows_by_value(compared.question_indices):
        questions[bank[index].id], resampled = compute_result(compared[rows], bank, random)
        resampled_qwk.append(resampled)
    qwk = np.array([found.qwk for found in questions.values()], float)
    seen = int(compared.seen.sum())
    evaluation = Evaluation(
        input=name_of(graded),
        model=scorer.bundle.name,
        model_identity=scorer.bundle.identity,
        starter_questions=[key for key in questions if key in scorer.starter_questions],
        starter_identity=scorer.starter_identity,
        device=scorer.device.name,
        agreement=scorer.agreement,
        rows=facts.rows,
        left_out=facts.left_out,
        from_scored_file=facts.scored,
        seen_in_training=seen,
        raters=facts.raters,
        overall=overall,
        mixed_scales=len({tuple(found.levels) for found in questions.values()}) > 1,
        mean_qwk=reported(nanmean(qwk).item()),
        mean_qwk_interval=percentile_interval(nanmean(np.array(resampled_qwk))),
        unseen=result(compared[~compared.seen]) if 0 < seen < overall.count else None,
        questions=questions,
        flags={name: short for name, found in questions.items() if (short := find_shortfalls(found))},
        group_column=group,
        groups={
            name: result(compared[compared.groups == name])
            for name in (sorted(set(compared.groups)) if group is not None else [])
        },
        robustness=check_robustness(compared, scorer) if robustness else None,
    )
    if report is not None:
        write_evaluation_page(Path(report), evaluation, compared, scorer)
    return evaluation
