"""An evaluation in words and in tables of text, for the terminal and the page alike."""

from collections.abc import Iterator, Mapping

from grader.evaluation.metrics import Interval
from grader.evaluation.results import LARGEST_SMD, LOWEST_QWK, Evaluation, Result
from grader.evaluation.robustness import TOLERATED, Robustness
from grader.responses.left_out import UNGRADED
from grader.text import number_text, quote_name, some

Table = list[list[str]]
"""Rows of cells, under a row of headers."""

_NAMES = {
    "accuracy": "Accuracy",
    "adjacent": "Adjacent",
    "macro_f1": "Macro-F1",
    "qwk": "QWK",
    "pearson_r": "Pearson r",
    "smd": "SMD",
}
_FORMATS = {"accuracy": ".1%", "adjacent": ".1%", "auto_agreement": ".1%", "smd": "+.3f"}
_FEW_ANSWERS = 30


def label(name: str) -> str:
    """A name from a file, on one line and with no control characters."""
    return quote_name(name)[1:-1] or "(empty)"


def _format_measure(measure: str, value: float | None) -> str:
    return "-" if value is None else format(value, _FORMATS.get(measure, ".3f"))


def _format_interval(measure: str, interval: Interval | None) -> str:
    return " to ".join(_format_measure(measure, end) for end in interval) if interval else "-"


def basis(found: Evaluation) -> Iterator[str]:
    """What the figures rest on."""
    yield f"Compared {found.overall.count:,} of {found.rows:,} rows of {found.input} with people's grades."
    yield f"Model: {found.model} ({found.model_identity[:12]}) on {found.device}"
    if found.starter_questions:
        new = some(found.starter_questions)
        yield f"The starter ({found.starter_identity[:12]}) graded what is new to the model: {new}."
    for cause, rows in found.left_out.items():
        yield f"Left out {rows:,} {cause}."
    if rated := found.overall.between_raters:
        names = ", ".join(map(label, found.raters))
        yield f"Raters: {names}. Two or more graded {rated.count:,} of the answers."


def cautions(found: Evaluation) -> Iterator[str]:
    """Why the figures may not hold for the next class."""
    total, seen = found.overall.count, found.seen_in_training
    if seen == total:
        yield (
            "The model learnt from every one of these answers, so the figures say nothing about new ones. "
            "Evaluate on graded answers that were kept out of 'grader train'."
        )
    elif unseen := found.unseen:
        yield (
            f"The model learnt from {seen:,} of these {total:,} answers, which flatters the figures. On the "
            f"other {unseen.count:,}, accuracy is {unseen.accuracy:.1%} and "
            f"QWK {_format_measure('qwk', unseen.qwk)}."
        )
    if found.from_scored_file and UNGRADED in found.left_out:
        yield (
            "Only some rows of this scored file have a grade. If they are the ones that needed review, they "
            "are harder than the rest: grade a random sample for a fair figure."
        )
    if total < _FEW_ANSWERS:
        yield f"With fewer than {_FEW_ANSWERS} answers, even the intervals are only a rough guide."


def conclusions(found: Evaluation) -> Iterator[str]:
    """What the figures mean for a teacher."""
    overall, asked = found.overall, f"At {found.agreement * 100:g}% agreement"
    if interval := overall.intervals["auto_agreement"]:
        yield (
            f"{asked}, {overall.auto_share:.0%} of the answers would be graded automatically, and you would "
            f"still read {overall.count - overall.auto:,} of {overall.count:,}."
        )
        yield (
            f"The automatic scores equalled the person's {overall.auto_agreement:.1%} of the time "
            f"(95% interval: {_format_interval('auto_agreement', interval)})."
        )
        if interval[1] < found.agreement:
            yield "That is clearly less than you asked for. Train on more grades before you rely on them."
    else:
        yield (
            f"{asked}, no answer would be graded automatically, so you would still read all "
            f"{overall.count:,}. Train on more grades, or ask for a lower agreement."
        )
    if found.flags:
        yield (
            f"Questions flagged for a QWK under {LOWEST_QWK:.2f} or a mean difference (SMD) beyond "
            f"{LARGEST_SMD:.2f}: {len(found.flags):,} of {len(found.questions):,}."
        )
    if len(found.groups) > 1:
        yield from _group_gaps(found.groups)
    if found.robustness:
        yield from _weaknesses(found.robustness)


def _weaknesses(found: Robustness) -> Iterator[str]:
    if weak := [kind for kind, trick in found.tricks.items() if trick.auto > TOLERATED]:
        yield f"Tricks that earned credit as auto over {TOLERATED:.0%} of the time: {'; '.join(weak)}."
    else:
        yield f"No trick earned credit as auto over {TOLERATED:.0%} of the time."
    shares = (f"{kind} {one.suspected:.1%} of {one.answers:,}" for kind, one in found.honest.items())
    yield f"Real answers sent to review as suspect: {', '.join(shares)}."


def _group_gaps(groups: Mapping[str, Result]) -> Iterator[str]:
    for measure, name in (("accuracy", "accuracy"), ("smd", "the mean difference")):
        values = [(value, key) for key, g in groups.items() if (value := getattr(g, measure)) is not None]
        if len(values) > 1:
            ends = min(values), max(values)
            low, high = (groups[key].intervals[measure] for _, key in ends)
            verdict = "do not overlap" if low and high and low[1] < high[0] else "overlap"
            span = " to ".join(f"{_format_measure(measure, value)} ({label(key)})" for value, key in ends)
            yield f"Between groups, {name} runs from {span}. Their intervals {verdict}."


def overall_table(found: Evaluation) -> Table:
    overall, raters = found.overall, found.overall.between_raters
    rows = [["All answers", "Model", "95% interval", "Between raters"]]
    for measure, name in _NAMES.items():
        model, people = (_format_measure(measure, getattr(side, measure, None)) for side in (overall, raters))
        name = "QWK, pooled" if measure == "qwk" else name
        rows.append([name, model, _format_interval(measure, overall.intervals[measure]), people])
        if measure == "qwk":
            mean = (
                _format_measure(measure, found.mean_qwk),
                _format_interval(measure, found.mean_qwk_interval),
            )
            rows.append(["QWK, mean of questions", *mean, ""])
    rows.append(["Calibration error", f"{overall.calibration_error:.3f}", "", ""])
    return [row if raters else row[:-1] for row in rows]


def question_table(found: Evaluation) -> Table:
    flags = (", ".join(_NAMES[flag] for flag in found.flags.get(key, [])) for key in found.questions)
    rows = _breakdown("Question", found.questions, "qwk")
    return [[*row, flag] for row, flag in zip(rows, ["Flags", *flags], strict=True)]


def group_table(found: Evaluation) -> Table:
    return _breakdown(label(found.group_column or ""), found.groups, "smd")


def trick_table(found: Robustness) -> Table:
    kinds = found.tricks | ({"wrong, as written": found.unpadded} if found.unpadded else {})
    return [
        ["Trick", "Answers", "Given credit", "and not suspected", "and auto"],
        *(
            [
                kind,
                f"{one.answers:,}",
                *(f"{share:.1%}" for share in (one.credited, one.unsuspected, one.auto)),
            ]
            for kind, one in kinds.items()
        ),
    ]


def _breakdown(title: str, results: Mapping[str, Result], main: str) -> Table:
    """A row for each result, with the interval of the `main` measure."""
    rows = []
    for key, result in results.items():
        row = {"Answers": f"{result.count:,}"}
        for measure, name in _NAMES.items():
            row[name] = _format_measure(measure, getattr(result, measure))
            if measure == main:
                row["95% interval"] = _format_interval(measure, result.intervals[measure])
        row["Auto"] = f"{result.auto_share:.0%}"
        row["Auto agreed"] = _format_measure("auto_agreement", result.auto_agreement)
        row["Raters' QWK"] = _format_measure(
            "qwk", result.between_raters.qwk if result.between_raters else None
        )
        rows.append([label(key), *row.values()])
    with_raters = any(result.between_raters for result in results.values())
    return [cells if with_raters else cells[:-1] for cells in ([title, *row], *rows)]


def confusion_table(result: Result, shares: bool = False) -> Table:
    levels = [f"{level:.0%}" if shares else number_text(level) for level in result.levels]
    rows = zip(levels, result.confusion, strict=True)
    return [["Person \\ model", *levels], *([level, *(f"{n:,}" for n in counts)] for level, counts in rows)]
