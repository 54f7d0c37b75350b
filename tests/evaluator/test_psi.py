import numpy as np
import pytest
from scipy import stats

from stream_psi.config.rules import Rules, Thresholds
from stream_psi.evaluator.psi import measure
from tests.support.counting import compared

SKEWED = 1 / np.arange(1, 51) ** 1.2


def alarm_rate(expected, actual, events, baseline_rows=10_000, windows=20_000):
    random = np.random.default_rng(events + len(expected))
    baselines = random.multinomial(baseline_rows, expected / expected.sum(), windows)
    counts = random.multinomial(events, actual / actual.sum(), windows)
    return (measure(baselines, baseline_rows, counts, Thresholds(), Rules()).band >= 2).mean()


@pytest.mark.parametrize("events", [100, 150, 200, 300, 500, 2000])
@pytest.mark.parametrize("shares", [np.ones(5), np.ones(10), np.ones(20), SKEWED], ids=len)
def test_with_no_drift_at_most_six_windows_in_a_thousand_raise_an_alarm(shares, events):
    assert alarm_rate(shares, shares, events) <= 0.006


def test_a_clear_drift_is_caught_in_a_small_window():
    drifted = np.diff(stats.norm.cdf(stats.norm.ppf(np.linspace(0, 1, 11)) - 0.75))
    assert alarm_rate(np.ones(10), drifted, 100) > 0.98


def test_significance_figures_match_scipy():
    measures = compared(
        None, [0] * 60 + [1] * 90 + [3] * 50, {"edges": [1, 2, 3], "counts": [400, 350, 0, 250]}
    )
    test = stats.chi2_contingency([[400, 350, 250], [60, 90, 50]], lambda_="log-likelihood")
    scale = 1 / 1000 + 1 / 200
    assert measures.p_value == pytest.approx(test.pvalue)
    assert measures.noise_floor == pytest.approx(stats.chi2.ppf(0.999, 2) * scale)
    assert measures.adjusted_psi == pytest.approx(measures.psi - 2 * scale)


def test_a_band_begins_at_its_threshold():
    psi = compared(["a", "b"] * 500, ["a"] * 700 + ["b"] * 300).psi
    bands = [
        compared(
            ["a", "b"] * 500, ["a"] * 700 + ["b"] * 300, feature_thresholds={"x": Thresholds(*pair)}
        ).band
        for pair in [(psi * 1.001, 1), (psi, 1), (0.1, psi)]
    ]
    assert bands == ["stable", "moderate", "severe"]


def test_under_min_events_psi_is_given_without_a_band():
    result = compared(["a", "b"] * 50, ["a"] * 99)
    assert (result.band, round(result.psi, 6)) == ("insufficient_data", 4.604318)
