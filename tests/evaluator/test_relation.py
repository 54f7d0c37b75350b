import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

from stream_psi import Baseline
from stream_psi.baseline.count import count
from stream_psi.config.rules import DRIFTED, Rules
from stream_psi.evaluator.compare import compare, rebased
from stream_psi.evaluator.pair_results import broken_relations
from stream_psi.evaluator.relation import Relation, measure_relation
from tests.support.counting import columns_of, fitted
from tests.support.related import ARREARS, customers, shuffled

TRAINING = customers(0, 10_000)
BASELINE = Baseline.fit(TRAINING)


def broken(result):
    return {pair.names for pair in result.pairs if pair.band in DRIFTED}


def test_a_wrong_join_moves_no_feature_and_names_the_pair():
    healthy = customers(1, 1000)
    assert {pair.band for pair in BASELINE.compare(healthy).pairs} == {"stable"}
    result = BASELINE.compare(shuffled(healthy, ARREARS))
    assert {feature.band for feature in result.features} == {"stable"}
    assert broken(result) == {("arrears_1", "debt")}
    assert (result.pairs[0].band, result.pairs[0].suspect) == ("severe", None)
    assert repr(result).endswith("Broken relation: arrears_1 with debt")


def test_a_feature_that_breaks_several_pairs_is_named_once():
    result = BASELINE.compare(shuffled(customers(1, 1000), ["limit"]))
    assert result.to_frame("pair")["suspect"].tolist()[:2] == ["limit", "limit"]
    assert broken_relations(result.pairs) == ["limit with debt and plan"]


def test_psi_is_that_against_the_table_with_the_same_odds_ratios_and_the_new_margins():
    def frame(counts):
        cells = [(a, b) for a in "abc" for b in "xyz"]
        return pd.DataFrame(np.repeat(cells, np.ravel(counts), axis=0), columns=["f", "g"])

    was = np.array([[5000, 1000, 500], [800, 3000, 700], [300, 600, 2000]])
    now = np.array([[930, 270, 190], [8, 90, 12], [3, 5, 57]])

    def scaled(logs):
        return was / was.sum() * np.exp(logs[:3, None] + logs[3:])

    # The Poisson likelihood, by a general optimiser instead of by proportional fitting.
    actual = now / now.sum()
    best = minimize(lambda logs: (scaled(logs) - actual * np.log(scaled(logs))).sum(), np.zeros(6), tol=1e-12)
    expected = scaled(best.x)
    [pair] = Baseline.fit(frame(was)).compare(frame(now)).pairs
    assert (pair.rows, pair.columns, pair.events) == (tuple("abc"), tuple("xyz"), now.sum())
    np.testing.assert_allclose(pair.ratios, actual)
    np.testing.assert_allclose(pair.expected_ratios, expected, atol=1e-5)
    assert pair.psi == pytest.approx(((actual - expected) * np.log(actual / expected)).sum(), abs=1e-4)


MOVES = {
    "a little up": lambda x: x + x.std() / 4,
    "up": lambda x: x + x.std(),
    "down": lambda x: x - x.std() / 2,
    "far down": lambda x: x - 2 * x.std(),
    "halved": lambda x: x / 2,
    "in cents": lambda x: x * 100,
    "partly null": lambda x: x.mask(x.index % 3 == 0),
    "null at the top": lambda x: x.mask(x > x.quantile(0.6)),
}


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
def test_a_move_of_one_feature_that_keeps_its_ranks_breaks_no_pair(move):
    data = customers(2, 5000)
    for name in ["debt", "limit", *ARREARS]:
        result = BASELINE.compare(data.assign(**{name: move(data[name])}))
        assert {pair.band for pair in result.pairs} <= {"stable", "insufficient_data"}, name


def test_another_population_breaks_no_pair():
    data = customers(3, 10_000)
    for kept in (data["plan"] != "basic", data["arrears_2"] > 0):
        assert broken(BASELINE.compare(data[kept | (data.index % 5 == 0)])) == set()


def test_a_wrong_join_is_seen_behind_a_shift():
    data = shuffled(customers(4, 1000), ARREARS)
    assert broken(BASELINE.compare(data.assign(debt=data["debt"] * 1.5))) == {("arrears_1", "debt")}


def test_features_that_fix_one_another_are_stable_until_they_part():
    def contacts(seed, share):
        rng = np.random.default_rng(seed)
        before = rng.random(2000) < share
        days, times = rng.integers(1, 400, 2000), rng.integers(1, 6, 2000)
        return pd.DataFrame({"days": np.where(before, days, -1), "times": times * before})

    baseline = Baseline.fit(contacts(0, 0.2))
    for share in (0.05, 0.2, 0.9):
        data = contacts(1, share)
        for days in (data["days"], data["days"] + 50):
            assert baseline.compare(data.assign(days=days)).pairs[0].band == "stable"
    assert baseline.compare(shuffled(contacts(1, 0.2), ["days"])).pairs[0].band == "severe"


def test_missing_values_are_a_group_and_may_grow_at_random():
    def data(seed):
        frame = customers(seed, 4000)[["debt", "limit"]]
        return frame.assign(limit=frame["limit"].mask(frame["debt"] < 0.5))

    baseline, now = Baseline.fit(data(0)), data(1)
    [pair] = baseline.compare(now.assign(limit=now["limit"].mask(now.index % 2 == 0))).pairs
    assert (pair.columns[-1], pair.events, pair.band) == ("missing", 4000, "stable")


@pytest.mark.parametrize("change", [{"limit": np.nan}, {"limit": 1e9}, {"limit": "text"}])
def test_a_feature_with_one_value_left_makes_its_pairs_unknown(change):
    pairs = [p for p in BASELINE.compare(customers(5, 1000).assign(**change)).pairs if "limit" in p.names]
    assert [(pair.psi, pair.p_value, pair.band) for pair in pairs] == [(None, None, "insufficient_data")] * 2


def test_too_few_events_are_unknown():
    assert {pair.psi for pair in BASELINE.compare(customers(5, 99)).pairs} == {None}


@pytest.mark.parametrize(("rows", "events"), [(150, 150), (150, 20_000), (5000, 120)])
def test_the_noise_of_either_sample_breaks_no_pair(rows, events):
    for seed in range(15):
        result = Baseline.fit(customers(seed, rows)).compare(customers(100 + seed, events))
        assert result.pairs
        assert broken(result) == set()


def test_many_windows_at_once_equal_each_alone_and_keep_their_margins():
    baseline, rng = fitted(TRAINING.to_dict("list")), np.random.default_rng(0)
    tables = rng.integers(0, 60, (7, len(baseline.pairs), 5, 5)) * (rng.random((7, 1, 5, 1)) < 0.7)
    together = measure_relation(Relation.of(baseline, baseline.pairs), tables, Rules())
    for axis in (-1, -2):
        np.testing.assert_allclose(together.expected.sum(axis), together.actual.sum(axis), atol=0.02)
    for at, pair in enumerate(baseline.pairs):
        alone = measure_relation(Relation.of(baseline, [pair]), tables[3:4, at], Rules())
        assert (alone.psi[0], alone.g[0]) == pytest.approx((together.psi[3, at], together.g[3, at]))


def test_other_counts_can_be_what_is_expected_and_none_are_unknown():
    baseline = fitted(TRAINING.to_dict("list"))
    first, second = (
        count(baseline, columns_of(shuffled(customers(seed, 3000), ARREARS).to_dict("list")))[0]
        for seed in (1, 2)
    )
    again = rebased(baseline, first)
    assert again.layout == baseline.layout
    assert {pair.band for pair in compare(again, second, Rules()).pairs} == {"stable"}
    first[baseline.pair_cells] = 0
    assert {pair.psi for pair in compare(rebased(baseline, first), second, Rules()).pairs} == {None}
