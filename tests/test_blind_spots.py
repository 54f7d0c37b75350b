"""Large changes that simple bins miss, and their healthy twins, through files, Python and the live loop."""

import json

import numpy as np
import pandas as pd
import pytest

from stream_psi import Baseline
from stream_psi.baseline.blind_spots import rebuild_advice
from stream_psi.baseline.file import load
from tests.support.blind_spots import LEVELS, long_tail, merchants, mostly, woe
from tests.support.command import command
from tests.support.counting import compared, fitted
from tests.support.format_1 import STORED
from tests.support.rig import Rig

ROWS = 10_000
RANDOM = np.random.default_rng(0)
ZEROS, TENTH, SHOPS, WOE = (
    mostly(RANDOM, ROWS, 0.91),
    mostly(RANDOM, ROWS, 0.9),
    merchants(RANDOM, ROWS),
    woe(RANDOM, ROWS),
)
HEALTHY = "stable", "No material change."
CASES = {
    "zeros": (ZEROS, mostly(RANDOM, ROWS, 0.91), *HEALTHY),
    "zeros, the rest times 100": (ZEROS, mostly(RANDOM, ROWS, 0.91) * 100, "severe", "Values moved up."),
    "a tenth": (TENTH, mostly(RANDOM, ROWS, 0.9), *HEALTHY),
    "a tenth doubled": (TENTH, mostly(RANDOM, ROWS, 0.9) * 2, "stable", "the values outside [0] moved up"),
    "merchants": (SHOPS, merchants(RANDOM, ROWS), *HEALTHY),
    "merchants replaced": (SHOPS, merchants(RANDOM, ROWS, "new"), "severe", "Unseen values rose from"),
    "four decimals": (WOE, woe(RANDOM, ROWS).round(4), *HEALTHY),
    "six decimals": (WOE, woe(RANDOM, ROWS).round(6), *HEALTHY),
    "a new level": (WOE, np.where(LEVELS[4] == WOE, LEVELS[3:5].mean(), WOE).round(4), "severe", "rose"),
}
# A baseline that release 0.1.0 built. Never regenerate it.
EARLIER = STORED / "ties-1.json"


@pytest.mark.parametrize(("before", "after", "band", "words"), CASES.values(), ids=CASES)
def test_python_files_and_the_live_loop_agree_on_each_case(tmp_path, before, after, band, words):
    result = Baseline.fit({"x": before}).compare({"x": after})["x"]
    assert result.band == band
    assert words in result.summary

    files = tmp_path / "before.csv", tmp_path / "after.csv"
    for values, path in zip((before, after), files, strict=True):
        pd.DataFrame({"x": values}).to_csv(path, index=False)
    (from_files,) = json.loads(command("compare", *files, "--format", "json").out)["features"]
    assert (from_files["psi"], from_files["summary"]) == (pytest.approx(result.psi), result.summary)
    if words != HEALTHY[1]:
        assert result.summary in " ".join(command("compare", *files).out.split())

    rig = Rig(tmp_path, fitted({"x": before}))
    rig.send([{"x": value} for value in np.array(after).tolist()], age_s=20)
    (live,) = rig.settle().comparison.features
    assert (live.psi, live.band, live.summary) == (pytest.approx(result.psi), band, result.summary)


def test_the_rest_has_the_psi_that_it_would_have_as_a_column_of_its_own():
    before, after, *_ = CASES["a tenth doubled"]
    rest, alone = compared(before, after).rest, compared(before[before > 0], after[after > 0], {"bins": 9})
    assert (rest.without, rest.events, rest.band) == ("[0]", np.count_nonzero(after), "severe")
    assert (rest.psi, rest.p_value) == pytest.approx((alone.psi, alone.p_value))
    assert 0.3 < rest.psi < 0.6
    assert compared(before, after[:500]).rest is None


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (SHOPS, "will not show, even if they all stick on one"),
        ([f"shop{number % 7000}" for number in range(ROWS)], "well past the 40% expected"),
        ([f"user{number}" for number in range(500)], "100% of its rows are expected in `unseen`"),
        ([0] * 980 + list(range(1, 21)), "the 20 other number(s) fill only 1 bin(s)"),
        ([0] * 20_000 + list(range(1, 300)), "moves its PSI little"),
        (ZEROS, None),
        (WOE, None),
        (long_tail(RANDOM, ROWS), None),
        ([7] * 100, None),
        ([0] * 990 + [1] * 10, None),
    ],
)
def test_fitting_says_what_the_bins_cannot_see(tmp_path, caplog, values, words):
    Baseline.fit({"x": values}, columns=["x"])
    logged = caplog.text
    pd.DataFrame({"x": values}).to_csv(tmp_path / "x.csv", index=False)
    built = command("baseline", "build", tmp_path / "x.csv", "--columns", "x", "-o", tmp_path / "b.json")
    for text in (logged, built.err, command("baseline", "show", tmp_path / "b.json").out):
        assert words in text if words else "blind spot" not in text
        assert "would gain" not in text


def test_an_earlier_baseline_keeps_its_hashes_and_knows_its_dominant_bin():
    baseline = load(EARLIER)
    assert baseline.hash == "b847d22b08ec08fc0328b8fc5247bc08ee7e6ff70bc139147ef8e7f956fd4d7c"
    assert baseline.bins_hash == "b49cd33acdaba895f8acebf0d1d6fdb82ab77abf6e88bacfb8486788ebbb18d7"
    assert baseline.layout.id == "17cfab5b1ad0b4972dae"
    arrears, merchant, *_ = baseline.features
    assert (arrears.dominant_label, merchant.unseen_bin) == ("[0]", None)


def test_show_says_which_features_of_an_earlier_baseline_would_gain_from_a_rebuild():
    lines = [line for line in command("baseline", "show", EARLIER).out.splitlines() if "would gain" in line]
    reasons = {
        "'arrears'": "only 1 bin(s)",
        "'merchant'": "new values from rare ones",
        "'woe'": "sent rounded",
    }
    assert [line.split()[0] for line in lines] == list(reasons)
    assert all(reason in line for reason, line in zip(reasons.values(), lines, strict=True))
    assert not list(rebuild_advice(load(STORED / "baseline-1.json").features))
