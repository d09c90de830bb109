"""An evaluation as a web page with plots. No other module needs matplotlib, and the page holds no answer."""

import io
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from grader.arrays import rows_by_value
from grader.errors import needs_extra
from grader.evaluation import wording
from grader.evaluation.blind_grading import Compared
from grader.evaluation.metrics import reliability
from grader.evaluation.results import Evaluation
from grader.reports.pages import write_page
from grader.scoring.scorer import Scorer
from grader.text import number_text

with needs_extra("report"):
    from matplotlib import colormaps
    from matplotlib.figure import Figure
    from sklearn.manifold import TSNE

MAPPED_QUESTIONS = 6
MAPPED_ANSWERS = 300

_FEWEST_MAPPED = 10
_INK, _GUIDE, _ACCENT = "#22598f", "#8a94a0", "#b4530a"


def write_evaluation_page(page: Path, found: Evaluation, compared: Compared, scorer: Scorer) -> None:
    write_page(
        page,
        "evaluation.html",
        found=found,
        text=wording,
        reliability=_reliability_plot(compared),
        coverage=_coverage_plot(compared, found),
        maps=list(_tsne_plots(compared, scorer)),
    )


def _new_axes(**settings: Any) -> Any:
    axes = Figure(figsize=(4.6, 3.6), layout="constrained").subplots(subplot_kw=settings)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _data_url(axes: Any) -> str:
    data = io.BytesIO()
    axes.figure.savefig(data, format="png", dpi=150, metadata={"Software": None})
    return "data:image/png;base64," + b64encode(data.getvalue()).decode()


def _reliability_plot(answers: Compared) -> str:
    bins = reliability(answers.confidence, answers.human == answers.model)
    axes = _new_axes(xlabel="The model's confidence", ylabel="Agreement with people")
    axes.axline((1, 1), slope=1, color=_GUIDE, linestyle="--", linewidth=1)
    axes.scatter(bins.confidence, bins.accuracy, 12 + 300 * bins.counts / bins.counts.sum(), _INK)
    axes.set(xlim=(0, 1.05), ylim=(-0.05, 1.05))
    return _data_url(axes)


def _coverage_plot(answers: Compared, found: Evaluation) -> str:
    # Answers of equal confidence pass a threshold together, so they make one step.
    _, steps, counts = np.unique(-answers.confidence, return_inverse=True, return_counts=True)
    taken, right = counts.cumsum(), np.bincount(steps, answers.human == answers.model).cumsum()
    axes = _new_axes(xlabel="Share left unread, surest first", ylabel="Agreement among those", xlim=(0, 1.02))
    axes.plot(taken / taken[-1], right / taken, color=_INK)
    axes.axhline(found.agreement, color=_GUIDE, linestyle="--", linewidth=1, label="asked for")
    if found.overall.auto:
        axes.plot(found.overall.auto_share, found.overall.auto_agreement, "o", color=_ACCENT, label="auto")
    axes.legend(frameon=False)
    return _data_url(axes)


def _tsne_plots(compared: Compared, scorer: Scorer) -> Iterator[tuple[str, int, str]]:
    """A t-SNE picture for each of the largest questions. A joint one would only tell questions apart."""
    largest = sorted(rows_by_value(compared.question_indices), key=lambda entry: -len(entry[1]))[
        :MAPPED_QUESTIONS
    ]
    for index, rows in sorted(largest, key=lambda entry: entry[0]):
        question = scorer.predictor.questions[index]
        _, distinct = np.unique(compared.texts[rows], return_index=True)
        answers = compared[np.random.default_rng(0).permutation(rows[distinct])[:MAPPED_ANSWERS]]
        vectors = scorer.scorer_of(question.id).predictor.encode_texts(answers.texts.tolist())
        if len(np.unique(vectors, axis=0)) < _FEWEST_MAPPED:
            continue
        tsne = TSNE(perplexity=min(30, len(vectors) / 4), max_iter=500, random_state=0)
        points = tsne.fit_transform(vectors)
        axes = _new_axes(xticks=[], yticks=[], frame_on=False)
        for level in np.unique(answers.human):
            colour = colormaps["viridis"](0.9 * (level - question.scores[0]) / np.ptp(question.scores))
            axes.scatter(*points[answers.human == level].T, 22, color=colour, label=number_text(level))
        missed = points[answers.human != answers.model]
        axes.scatter(*missed.T, 70, facecolors="none", edgecolors=_ACCENT, linewidths=0.8, label="missed")
        axes.figure.legend(
            loc="outside lower center", ncols=7, frameon=False, columnspacing=0.5, handletextpad=0
        )
        yield question.id, len(points), _data_url(axes)
