import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import calibration, metrics

from grader.evaluation.metrics import MEASURES, Pairs, percentile_interval, reliability, wilson_interval


def pairs_of(first, second):
    first, second = np.array(first, float), np.array(second, float)
    return Pairs.of(first, second, abs(first - second) <= 0.5)


@st.composite
def half_points(draw):
    """Pairs of scores from 0 to 5 in halves, of which most levels are absent."""
    level = st.sampled_from(draw(st.lists(st.integers(0, 10), min_size=1, max_size=5, unique=True)))
    return np.array(draw(st.lists(st.tuples(level, level), min_size=2, max_size=40))).T


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(half_points())
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
def test_the_measures_equal_scikit_learns_with_half_points_and_absent_levels(halves):
    a, b = halves
    pairs, grid = pairs_of(a / 2, b / 2), np.arange(11)
    deviation = np.sqrt((a.var(ddof=1) + b.var(ddof=1)) / 2)
    expected = {
        "accuracy": metrics.accuracy_score(a, b),
        "adjacent": np.mean(abs(a - b) <= 1),
        "macro_f1": metrics.f1_score(a, b, average="macro"),
        "qwk": metrics.cohen_kappa_score(a, b, labels=grid, weights="quadratic"),
        "pearson_r": np.corrcoef(a, b)[0, 1],
        "smd": (b.mean() - a.mean()) / deviation if deviation else np.nan,
    }
    for name in MEASURES:
        wanted = None if np.isnan(expected[name]) else pytest.approx(expected[name], abs=1e-9)
        assert getattr(pairs.agreement(), name) == wanted, name
    assert pairs.confusion(grid / 2) == metrics.confusion_matrix(a, b, labels=grid).tolist()


def test_what_needs_a_spread_of_scores_is_undefined_without_one():
    found = pairs_of([1 / 3] * 7, [1 / 3] * 7)
    assert vars(found.agreement()) == {"count": 7} | dict(
        zip(MEASURES, [1, 1, 1, None, None, None], strict=True)
    )
    assert percentile_interval(found.resampled(np.random.default_rng(0))["qwk"]) is None


def test_bootstrap_intervals_hold_the_true_value_about_19_times_in_20():
    random = np.random.default_rng(0)

    def draw(count):
        human = random.integers(0, 3, count)
        return pairs_of(human, np.where(random.random(count) < 0.7, human, random.integers(0, 3, count)))

    truth, held = draw(100_000).agreement(), []
    for _ in range(150):
        resampled = draw(200).resampled(random)
        intervals = {name: percentile_interval(resampled[name]) for name in ("accuracy", "qwk", "smd")}
        held.append([low <= getattr(truth, name) <= high for name, (low, high) in intervals.items()])
    assert np.mean(held, 0) == pytest.approx(0.95, abs=0.045)


@pytest.mark.parametrize(("hits", "trials"), [(0, 3), (5, 5), (81, 90)])
def test_the_interval_of_a_share_is_wilsons(hits, trials):
    from scipy.stats import binomtest

    expected = binomtest(hits, trials).proportion_ci(method="wilson")
    assert wilson_interval(hits, trials) == pytest.approx(tuple(expected), abs=1e-4)


def test_calibration_error_weighs_each_bin_by_its_answers():
    confidence = np.array([0.55, 0.6, 0.95, 1, 1, 0.95])
    right = np.array([1, 0, 1, 1, 1, 0], bool)
    assert reliability(confidence, right).error == pytest.approx((2 * 0.075 + 4 * 0.225) / 6)


def test_the_bins_of_confidence_equal_scikit_learns():
    random = np.random.default_rng(0)
    confidence = random.uniform(0.3, 1, 500)
    right = random.random(500) < confidence**2
    accuracy, mean_confidence = calibration.calibration_curve(right, confidence, n_bins=10)
    found = reliability(confidence, right)
    assert (found.accuracy, found.confidence) == (pytest.approx(accuracy), pytest.approx(mean_confidence))
