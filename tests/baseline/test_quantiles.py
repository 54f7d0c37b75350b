"""Tied values: the bins that they free, and their room for rounding."""

import numpy as np
import pandas as pd
import pytest

from stream_psi.events.columns import NumericColumn
from tests.support.blind_spots import LEVELS, mostly, woe
from tests.support.counting import compared, fitted


@pytest.fixture
def random():
    return np.random.default_rng(0)


def feature_of(values, **spec):
    return fitted({"x": values}, features={"x": spec}).features[0]


@pytest.mark.parametrize("share", [0.5, 0.91, 0.95])
@pytest.mark.parametrize("value", [0.0, -999.0, 55.0, 54.3217654321, 1e6])
def test_scaling_all_but_a_dominant_value_is_severe(random, value, share):
    before, after = (mostly(random, 20_000, share, value) for _ in range(2))
    assert compared(before, after).band == "stable"
    assert compared(before, np.where(after == value, value, after * 100)).band == "severe"


def test_scaling_all_but_several_heavy_values_is_severe(random):
    heavy = random.choice([-1.0, 0.0, 1e6], 20_000)
    rest, chosen = random.lognormal(4, 1, 20_000), random.random(20_000) < 0.09
    assert compared(np.where(chosen, rest, heavy), np.where(chosen, rest * 100, heavy)).band == "severe"


def test_the_other_values_are_split_as_qcut_splits_them(random):
    values = mostly(random, 5000, 0.9)
    _, edges = pd.qcut(values[values > 0], 9, retbins=True)
    assert [edge.at for edge in feature_of(values).bins.edges] == pytest.approx([0, 0, *edges[1:-1]])


@pytest.mark.parametrize(("others", "bins"), [(5, 1), (44, 1), (60, 2), (150, 5), (900, 9)])
def test_freed_bins_are_spent_only_as_far_as_the_rows_allow(others, bins):
    counts = feature_of([0] * 10_000 + list(range(1, others + 1))).whole.counts
    assert np.count_nonzero(counts) == 1 + bins


def test_a_value_that_is_heavy_among_the_rest_gets_its_own_bin():
    bins = feature_of([0] * 9100 + [1] * 600 + [2] * 200 + list(range(3, 103))).bins
    assert list(bins.single_values.values()) == [0, 1, 2]


def test_weights_decide_what_is_dominant(random):
    values = mostly(random, 4000, 0.05)
    weights = np.where(values == 0, 200.0, 1.0)
    feature = fitted({"x": values, "w": weights}, weight="w").features[0]
    assert feature.dominant_label == "[0]"
    assert feature.whole.counts[2:11] == pytest.approx([np.count_nonzero(values) / 9] * 9, abs=1)


@pytest.mark.parametrize("seed", range(30))
def test_rounded_levels_keep_their_bins_and_stay_in_range(seed):
    random = np.random.default_rng(seed)
    levels = random.normal(size=random.integers(2, 25)).round(10)
    values = np.repeat(levels, random.choice([2, 10, 40, 300, 2000], len(levels)))
    for served in (values.round(4), values.round(6), values.astype(np.float32).astype(float)):
        for result in (compared(values, served), compared(served, values)):
            assert (result.psi, result.out_of_range_ratio) == (0, 0)


@pytest.mark.parametrize("lower", range(len(LEVELS) - 1))
def test_a_new_level_halfway_between_two_is_seen(random, lower):
    before, after = woe(random, 10_000), woe(random, 10_000)
    after[:1000] = LEVELS[lower : lower + 2].mean()
    assert compared(before, after.round(4)).band == "severe"


@pytest.mark.parametrize("moved", range(15))
def test_a_level_with_less_than_a_bins_share_is_seen_to_move_halfway(moved):
    levels = np.log(np.arange(2, 18)).round(10)
    before = np.repeat(levels, 300)
    after = np.where(before == levels[moved], levels[moved : moved + 2].mean(), before)
    assert compared(before, after.round(4)).band == "severe"


@pytest.mark.parametrize("seed", range(40))
def test_close_levels_keep_their_bins_and_stay_in_range(seed):
    random = np.random.default_rng(seed)
    apart = random.normal(0, 0.3, random.integers(1, 30))
    close = apart + random.normal(0, random.choice([1e-6, 3e-5, 1e-4]), len(apart))
    levels = np.concatenate([apart, close]).round(random.choice([5, 10]))
    values = np.repeat(levels, random.choice([2, 40, 300, 2000], len(levels)))
    for served in (values, values.round(4), values.round(5), values.round(6)):
        for sent in (served, served.astype(np.float32).astype(float)):
            result = compared(values, sent)
            assert (result.psi, result.out_of_range_ratio) == (0, 0)


@pytest.mark.parametrize(
    ("levels", "bins"),
    [
        ([0.1234367891, 0.1235267891], 2),
        ([0.1234367891, 0.1234167891, 0.7], 2),
        ([1e-6, 2e-5, 0.3], 3),
        ([0.50001, 0.50002, 0.50003], 3),
    ],
)
def test_levels_that_round_alike_share_a_bin_unless_the_column_is_finer_than_that(levels, bins):
    assert np.count_nonzero(feature_of(np.repeat(levels, 100)).whole.counts) == bins


@pytest.mark.parametrize("decimals", [2, 3])
def test_well_separated_levels_may_have_fewer_decimals(decimals):
    values = np.repeat(np.log(np.arange(2, 18)), 100)
    result = compared(values, values.round(decimals))
    assert (result.psi, result.out_of_range_ratio) == (0, 0)


@pytest.mark.parametrize("count", [21, 35, 50])
def test_many_levels_are_seen_to_move_halfway(random, count):
    levels = np.log(np.arange(2, count + 2))
    before, halfway = random.choice(levels, 20_000), (levels[1:] + levels[:-1]) / 2
    assert compared(before, random.choice(levels, 1000).round(4)).band == "stable"
    assert compared(before, random.choice(halfway, 1000).round(4)).band == "severe"


def test_an_imputed_mean_among_untied_values_may_be_rounded(random):
    values = np.where(random.random(200_000) < 0.3, 0.0123456789, random.normal(size=200_000))
    assert compared(values, values.round(4)).psi < 0.001


def test_a_whole_number_takes_no_room_from_its_neighbours(random):
    bins = feature_of(np.where(random.random(5000) < 0.9, 0, random.uniform(1000, 5000, 5000))).bins
    assert bins.place(NumericColumn(np.array([-1e-9, 0, 1e-9]))).tolist() == [0, 1, 2]


def test_a_refit_on_the_same_levels_keeps_its_stored_counts(random):
    first, second = (fitted({"x": woe(random, 20_000)}) for _ in range(2))
    assert first.blocks == second.blocks


@pytest.mark.parametrize(
    ("values", "spec", "label"),
    [
        ([0] * 60 + list(range(1, 41)), {}, "[0]"),
        ([None] * 60 + list(range(40)), {}, "missing"),
        ([-1] * 60 + list(range(40)), {"special": [-1]}, "special -1"),
        (["a"] * 60 + ["b"] * 40, {}, "a"),
        ([0] * 50 + list(range(1, 51)), {}, None),
        (list(range(100)), {"edges": [90]}, None),
        (list("abcdefghij") * 10, {"bins": 2}, None),
    ],
)
def test_the_dominant_bin_is_one_value_with_over_half_of_the_rows(values, spec, label):
    feature = feature_of(values, **spec)
    assert (feature.dominant_label or None) == label
