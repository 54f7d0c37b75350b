import numpy as np
import pandas as pd
import pytest

from stream_psi import Baseline, InputError
from stream_psi.baseline import pairing
from stream_psi.baseline.count import count
from stream_psi.baseline.file import load, save
from stream_psi.config.monitor import MonitorSettings
from stream_psi.monitor import Monitor
from tests.support.counting import columns_of, fitted
from tests.support.related import customers

DATA = customers(0, 5000)
CHAIN = [
    ("arrears_1", "arrears_2"),
    ("arrears_1", "debt"),
    ("arrears_2", "arrears_3"),
    ("debt", "limit"),
    ("limit", "plan"),
]


def test_the_tree_is_the_one_that_made_the_data_in_any_order_of_rows_and_columns():
    assert Baseline.fit(DATA).pairs == CHAIN
    backward = fitted(DATA.iloc[::-1, ::-1].to_dict("list"))
    assert backward.pairs == fitted(DATA.to_dict("list")).pairs


def test_wide_and_long_data_is_sampled_and_gives_the_same_tree(monkeypatch):
    monkeypatch.setattr(pairing, "MOST_ROWS", 4000)
    monkeypatch.setattr(pairing, "_TREE_VALUES", 21_000)
    monkeypatch.setattr(pairing, "_TREE_FEATURES_AT_ONCE", 2)
    assert [(p.names, p.size) for p in fitted(DATA.to_dict("list")).pairs] == [(p, 4000) for p in CHAIN]


def test_a_named_score_never_stands_between_related_inputs():
    inputs = DATA[["debt", "arrears_2"]]
    scored = inputs.assign(score=np.log(DATA["debt"]) + DATA["arrears_2"])
    pairs = Baseline.fit(scored, {"score": "score"}).pairs
    assert (pairs[0], len(pairs)) == (("arrears_2", "debt"), 2)
    unrelated = DATA[["limit", "noise"]].assign(score=DATA["limit"] + DATA["noise"])
    assert Baseline.fit(unrelated, {"score": "score"}).pairs == [("limit", "score"), ("noise", "score")]


@pytest.mark.parametrize(
    ("name", "inputs", "is_bypassed"),
    [("z", 5, True), ("z", 3, False), ("modelScore", 3, True), ("PD_12m", 2, True), ("updated", 3, False)],
)
def test_inputs_are_also_linked_around_a_likely_output(name, inputs, is_bypassed):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(6000, 1)) + 0.6 * random.normal(size=(6000, inputs))).add_prefix(
        "x"
    )
    joined = frame[5000:].assign(x0=random.permutation(frame["x0"][5000:]))
    before, after = (part.assign(**{name: part.sum(axis=1)}) for part in (frame[:5000], joined))
    pairs = Baseline.fit(before).compare(after).pairs
    direct = [pair for pair in pairs if name not in pair.names]
    assert (len(pairs) - len(direct), len(direct)) == (inputs, inputs - 1 if is_bypassed else 0)
    assert all((pair.band == "severe") == ("x0" in pair.names) for pair in direct)


def test_pairs_can_be_listed_or_turned_off_and_leave_the_features_blocks_alone():
    none, listed = (fitted(DATA.to_dict("list"), pairs=pairs) for pairs in ("none", [["plan", "noise"]]))
    assert (none.pairs, [pair.names for pair in listed.pairs]) == ((), [("plan", "noise")])
    assert (none.blocks, none.bins_hash) == (listed.blocks, listed.bins_hash)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ("all", "expected auto, none, or a list"),
        (["debt", "limit"], "list of pairs"),
        ([["debt", "debt"]], "two different features"),
        ([["debt", "limit"], ["limit", "debt"]], "listed twice"),
        ([["debt", "limt"]], "'limt', which is not a feature.*limit"),
        ([["debt", "same"]], "too few rows outside its commonest bin"),
        ([["debt", "age"]], "published `counts`"),
    ],
)
def test_a_pair_that_cannot_be_counted_is_refused(pairs, message):
    features = {"debt": {}, "limit": {}, "same": {}, "age": {"edges": [30], "counts": [500, 700]}}
    with pytest.raises(InputError, match=message):
        Baseline.fit(DATA.assign(same=7), {"features": features, "pairs": pairs})


def test_choosing_columns_keeps_the_pairs_among_them():
    spec = {"pairs": [["debt", "limit"], ["plan", "limit"]]}
    assert Baseline.fit(DATA, spec, columns=["debt", "limit"]).pairs == [("debt", "limit")]
    result = Baseline.fit(DATA).compare(DATA[["plan", "limit", "noise"]], columns=["plan", "limit", "noise"])
    assert [(pair.names, pair.band) for pair in result.pairs] == [(("limit", "plan"), "stable")]


def test_tables_equal_a_recount_in_each_pane_across_segments():
    edges = {"debt": [0.5, 1, 2], "limit": [-1, 0, 1]}
    features = {name: {"edges": cuts} for name, cuts in edges.items()}
    baseline = fitted(DATA.to_dict("list"), features=features, segment_by="plan")
    now = customers(1, 70_000)
    now.loc[::7, "limit"] = np.nan
    panes = np.arange(len(now)) % 3
    counts = count(baseline, columns_of({name: now[name].to_numpy() for name in now}), panes, 3)

    def recount(frame):
        cut = [pd.cut(frame[name], [-np.inf, *cuts, np.inf], right=False) for name, cuts in edges.items()]
        return np.pad(pd.crosstab(*cut, dropna=False).to_numpy()[:4, :4], (0, 1))

    np.testing.assert_array_equal(baseline.pairs[0].counts, recount(DATA))
    for pane in range(3):
        np.testing.assert_array_equal(baseline.pair_tables(counts)[pane, 0], recount(now[panes == pane]))


def test_weights_count_as_repeated_rows_but_give_a_smaller_sample(tmp_path):
    weights = np.where(DATA["plan"] == "gold", 4, 1)
    features = {"limit": {"edges": [-1, 0, 1]}, "plan": {}}
    weighted = fitted(DATA.assign(w=weights).to_dict("list"), features=features, weight="w")
    repeated = fitted(DATA.loc[DATA.index.repeat(weights)].to_dict("list"), features=features)
    assert weighted.pairs[0].counts == repeated.pairs[0].counts
    assert weighted.pairs[0].size == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    save(weighted, tmp_path / "baseline.json")
    assert load(tmp_path / "baseline.json") == weighted


def test_a_pairs_block_changes_with_either_features_bins_groups_or_path():
    def block(data=DATA, edges=(-1, -0.5, 0, 0.5, 1), **fields):
        baseline = fitted(data.to_dict("list"), features={"debt": {"edges": [1]}, "limit": {"edges": edges}})
        settings = MonitorSettings(name="m", topic="t", baseline="b.json", fields=fields)
        [found] = [block for block in Monitor(settings, baseline).layout.blocks if block.kind == "pair"]
        return found

    assert block() == block(pd.concat([DATA, DATA]))
    regrouped = block(DATA.assign(limit=DATA["limit"] + 1))
    assert (
        len({block(), block(edges=(-1, -0.5, 0, 0.5, 1.01)), regrouped, block(debt="a"), block(limit="a")})
        == 5
    )
