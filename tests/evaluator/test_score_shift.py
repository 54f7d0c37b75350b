import numpy as np
import pandas as pd
import pytest

from stream_psi import Baseline, InputError


def scored(seed, strong=0.0, weak=0.0, size=20_000):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"strong": rng.normal(strong, 1, size), "weak": rng.normal(weak, 1, size)})
    return frame.assign(kind=rng.choice(["a", "b"], size), score=10 * frame["strong"] + frame["weak"])


TRAINING = scored(0)


@pytest.mark.parametrize("score", ["score", {"feature": "score"}])
def test_the_shift_is_that_of_reweighting_the_baselines_rows(score):
    edges, now = [-1, 0, 1], scored(1, strong=0.5)
    baseline = Baseline.fit(TRAINING, {"score": score, "features": {"strong": {"edges": edges}}})
    means = TRAINING["score"].groupby(np.digitize(TRAINING["strong"], edges)).mean().to_numpy()
    recount = means[np.digitize(now["strong"], edges)].mean() - TRAINING["score"].mean()
    assert baseline.compare(now)["strong"].score_shift == pytest.approx(recount)


def test_drifted_features_are_ranked_by_their_effect_on_the_score():
    now = scored(1, strong=-0.4, weak=1)
    result = Baseline.fit(TRAINING, {"score": "score"}, columns=["kind", "weak", "strong"]).compare(now)
    assert [(f.feature, f.band) for f in result.features] == [
        ("strong", "moderate"),
        ("weak", "severe"),
        ("kind", "stable"),
    ]
    assert [f.score_shift for f in result.features] == pytest.approx([-4, 1, 0], abs=0.35)
    assert Baseline.fit(TRAINING).compare(now).features[0].feature == "weak"


def test_points_win_and_weights_count():
    features = {"strong": {"edges": [0], "points": [0, 1]}, "kind": {}}
    training = TRAINING.assign(w=np.where(TRAINING["strong"] > 0, 3, 1))
    training["score"] *= training["kind"] == "a"
    baseline = Baseline.fit(training, {"score": "score", "weight": "w", "features": features})
    result = baseline.compare(scored(1, strong=9).assign(kind="b"))
    assert result["strong"].score_shift == pytest.approx(0.25, abs=0.01)
    assert result["kind"].score_shift == pytest.approx(-np.average(training["score"], weights=training["w"]))


def test_an_empty_interval_takes_its_neighbours_score_and_a_move_to_an_unscored_bin_is_unknown():
    features = {"strong": {"edges": [0, 50]}, "weak": {}, "kind": {}}
    baseline, now = Baseline.fit(TRAINING, {"score": "score", "features": features}), scored(1, strong=99)
    now.loc[::100, "weak"] = np.nan
    result = baseline.compare(now.assign(kind="new"))
    top = TRAINING["score"][TRAINING["strong"] >= 0].mean() - TRAINING["score"].mean()
    assert [f.score_shift for f in result.features] == [None, pytest.approx(top), pytest.approx(0, abs=0.05)]


@pytest.mark.parametrize(("score", "message"), [("scor", "no column 'scor'"), ("kind", "holds no numbers")])
def test_a_score_must_be_a_column_of_numbers(score, message):
    with pytest.raises(InputError, match=message):
        Baseline.fit(TRAINING, {"score": score})
