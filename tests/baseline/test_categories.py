"""Many categories: `unseen` apart from rare, and the share of it to expect."""

import hashlib
from collections import Counter

import numpy as np
import pytest

from stream_psi.baseline import categories
from stream_psi.baseline.count import count
from stream_psi.baseline.file import load, save
from stream_psi.baseline.seen import SeenFilter
from stream_psi.config.rules import Rules
from stream_psi.evaluator.compare import rebased
from stream_psi.evaluator.psi_series import series
from tests.support.blind_spots import long_tail, merchants
from tests.support.counting import columns_of, compared, comparison, fitted


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_the_filter_holds_all_of_its_names_and_few_others():
    names = [f"shop{number}" for number in range(20_000)]
    seen = SeenFilter.of(names)
    assert seen.holds(names).all()
    assert seen.holds([f"shop{number}" for number in range(20_000, 120_000)]).mean() < 0.001


def test_the_bits_of_a_filter_never_change():
    assert hashlib.sha256(SeenFilter.of(["oslo", "東京", "17"]).bits).hexdigest()[:16] == "8a0bbf494d104470"


def test_the_file_keeps_the_filter_and_no_rare_value(tmp_path, random):
    values = merchants(random, 20_000)
    baseline = fitted({"x": values})
    save(baseline, tmp_path / "baseline.json")
    assert load(tmp_path / "baseline.json").hash == baseline.hash
    assert (tmp_path / "baseline.json").read_text().count("shop") == 50


def test_unseen_is_expected_at_the_weighted_share_of_values_seen_once(random):
    values, weights = long_tail(random, 5000), random.uniform(1, 5, 5000)
    segments, rows = random.choice(["a", "b"], 5000), Counter(values)
    once = np.array([rows[value] == 1 for value in values])
    data = {"x": values, "w": weights, "s": segments}
    feature = fitted(data, features=["x"], weight="w", segment_by="s").features[0]
    assert feature.bins.labels[feature.unseen_bin] == "unseen"
    assert feature.unseen_ratio == pytest.approx(weights[once].sum() / weights.sum())
    assert [sample.counts[feature.unseen_bin] for sample in feature.segments[:2]] == pytest.approx(
        [weights[once & (segments == name)].sum() for name in "ab"]
    )


@pytest.mark.parametrize("draw", [merchants, long_tail])
@pytest.mark.parametrize("weighted", [False, True])
def test_fresh_samples_are_stable_and_replaced_values_severe_in_each_segment(random, draw, weighted):
    def sample(web_prefix):
        return {
            "x": draw(random, 8000, "shop") + draw(random, 8000, web_prefix),
            "s": ["app"] * 8000 + ["web"] * 8000,
        }

    weights = random.uniform(1, 3, 16_000) if weighted else np.ones(16_000)
    baseline = fitted(sample("site") | {"w": weights}, features=["x"], segment_by="s", weight="w")
    for prefix, band in (("site", "stable"), ("new", "severe")):
        (result,) = comparison(baseline, sample(prefix)).features
        assert [result.band, *(part.band for part in result.segments[:2])] == [band, "stable", band]


def test_the_baselines_own_rows_do_not_drift_though_none_is_unseen(random):
    values = long_tail(random, 5000)
    baseline = fitted({"x": values})
    (feature,), (result,) = baseline.features, comparison(baseline, {"x": values}).features
    counts = np.array([[bin.count for bin in result.bins]])
    trend = series(feature, np.arange(1), feature.whole.counts, feature.whole.size, counts, Rules())
    assert feature.unseen_ratio > 0.05
    assert [result.psi, *trend.psi] == pytest.approx([0, 0], abs=1e-12)


def test_a_reference_period_among_the_baselines_own_rows_still_expects_unseen_values(random):
    values = long_tail(random, 10_000)
    baseline = fitted({"x": values})
    again = rebased(baseline, count(baseline, columns_of({"x": values}))[0])
    assert again.blocks == baseline.blocks
    assert comparison(again, {"x": long_tail(random, 10_000)}).features[0].band == "stable"
    assert comparison(again, {"x": long_tail(random, 10_000, "new")}).features[0].band == "severe"


def test_psi_is_the_plain_formula_on_the_shares_that_are_shown(random):
    result = compared(long_tail(random, 5000), long_tail(random, 4000) + long_tail(random, 1000, "new"))
    counts = np.array([(bin.baseline_count, bin.count) for bin in result.bins]).T / 5000
    expected, actual = np.where(counts > 0, counts, 0.0001)
    assert result.psi == pytest.approx(((actual - expected) * np.log(actual / expected)).sum())


def test_a_small_baseline_with_a_long_tail_does_not_drift_by_itself(random):
    for _ in range(10):
        before, after = ([f"c{number}" for number in random.zipf(2, rows)] for rows in (1000, 10_000))
        assert compared(before, after).band == "stable"


def test_a_full_filter_keeps_the_commonest_values_and_expects_the_others_as_unseen(random, monkeypatch):
    monkeypatch.setattr(categories, "MAX_VALUES", 1000)
    baseline = fitted({"x": merchants(random, 30_000)})
    assert len(baseline.features[0].bins.seen.bits) <= 2000
    assert comparison(baseline, {"x": merchants(random, 10_000)}).features[0].band == "stable"
    assert comparison(baseline, {"x": merchants(random, 10_000, "new")}).features[0].band == "severe"


def test_few_categories_have_no_filter_and_other_is_their_unseen_bin():
    first, second = (fitted({"x": ["a"] * rows + ["b"] * 50 + ["unseen"]}) for rows in (49, 500))
    feature = first.features[0]
    assert feature.bins.labels == ("a", "b", "unseen", "other", "missing")
    assert (feature.unseen_bin, feature.unseen_ratio) == (3, 0.01)
    assert first.blocks == second.blocks


def test_a_refit_keeps_its_stored_counts_only_if_the_rare_values_are_the_same():
    first, same, other = (
        fitted({"x": ["unseen"] * 90 + list(rare)}, features={"x": {"bins": 2}})
        for rare in ("aaaabbc", "cbaaaaac", "aaaabbd")
    )
    assert first.features[0].bins.labels == ("a", '"unseen"', "other", "unseen", "missing")
    assert first.blocks == same.blocks != other.blocks


def test_unseen_values_break_no_pair_in_a_fresh_sample(random):
    def sample():
        numbers = random.zipf(1.2, 10_000)
        return {
            "x": [f"shop{number}" for number in numbers],
            "y": np.log(numbers) + random.normal(size=10_000),
        }

    (pair,) = comparison(fitted(sample()), sample()).pairs
    assert pair.band == "stable"
