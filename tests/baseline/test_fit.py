import datetime
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_psi.baseline.fit import fit
from stream_psi.baseline.spec import Spec, load_spec
from stream_psi.errors import InputError
from stream_psi.events.columns import from_values
from tests.support.counting import columns_of, compared, fitted

METHODS = [{}, {"method": "uniform"}, {"edges": [-0.7, 0.1, 0.3]}, {"edges": [0.1, 0.7], "closed": "right"}]
anything = (
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.text(max_size=4)
    | st.lists(st.none(), max_size=1)
)


def bins_of(values, **spec):
    return fitted({"x": values}, features={"x": spec}).features[0].bins


def placed(bins, values):
    return [bins.labels[index] for index in bins.place(from_values(values))]


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=30),
    st.lists(anything, min_size=1, max_size=30),
    st.sampled_from([*METHODS, {"type": "categorical"}, {"special": [0]}]),
)
def test_no_value_is_ever_dropped(baseline, current, spec):
    result = compared(baseline, current, spec)
    assert sum(bin.baseline_count for bin in result.bins) == len(baseline)
    assert sum(bin.count for bin in result.bins) == len(current)
    assert len({bin.label for bin in result.bins}) == len(result.bins)
    assert math.isfinite(result.psi)


@given(st.lists(st.integers(-30, 30), min_size=1, max_size=40), st.sampled_from(METHODS), st.booleans())
def test_tied_values_keep_their_bins_through_float32(tenths, spec, fitted_on_float32):
    typed = [number / 10 for number in tenths] * 2
    widened = [float(np.float32(value)) for value in typed]
    baseline, current = (widened, typed) if fitted_on_float32 else (typed, widened)
    result = compared(baseline, current, {"type": "numeric", **spec})
    assert (result.psi, result.out_of_range_ratio) == (0, 0)


def test_large_whole_numbers_are_not_blurred_by_float32():
    start = 1_700_000_000
    assert placed(bins_of([start, start + 1], edges=[start + 1]), [start, start + 1]) == [
        "(-inf, 1700000001)",
        "[1700000001, inf)",
    ]
    result = compared(list(range(start, start + 100)) * 2, list(range(start, start + 100)))
    assert [bin.count for bin in result.bins[:10]] == [10] * 10


def test_odd_values_go_to_missing_invalid_and_the_open_ends():
    bins = bins_of([1, 9], edges=[5], special=[-999])
    assert set(placed(bins, [None, math.nan, "", " ", "NaN"])) == {"missing"}
    assert set(placed(bins, ["high", "1_0", [1], {}])) == {"invalid"}
    assert set(placed(bins, ["12.5", 5, math.inf, 10**400])) == {"[5, inf)"}
    assert set(placed(bins, [-999, "-999.0"])) == {"special -999"}


def test_the_share_outside_the_range_leaves_out_special_codes():
    result = compared([1, 2, 3, 4, -999], [0, 1, 4, 5, -999, None, 2, 2], {"special": [-999]})
    assert (result.out_of_range_ratio, result.missing_ratio) == (2 / 8, 1 / 8)


def test_edges_are_closed_on_the_left_unless_flipped():
    assert placed(bins_of([0], edges=[5]), [5]) == ["[5, inf)"]
    assert placed(bins_of([0], edges=[5], closed="right"), [5]) == ["(-inf, 5]"]


def test_round_uniform_edges_stay_round():
    bins = bins_of([0.0, 0.5, 1.0], method="uniform")
    assert [edge.at for edge in bins.edges] == [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
    assert placed(bins, [0.3]) == ["[0.3, 0.4)"]


def test_many_bins_place_values_as_few_do():
    assert placed(bins_of([0], edges=list(range(300))), [-1, 7, 299.5, None]) == [
        "(-inf, 0)",
        "[7, 8)",
        "[299, inf)",
        "missing",
    ]


@pytest.mark.parametrize(("rows", "bins"), [(4999, 5), (5000, 10), (100_000, 10), (100_001, 20)])
def test_auto_bins_follow_the_number_of_rows(rows, bins):
    assert bins_of(np.arange(float(rows)), bins="auto").intervals == bins


def test_categories_merge_spellings_but_not_zeros_or_case():
    bins = bins_of([1, "01", "a", "A", "other", "NA"], type="categorical")
    values = [1.0, "1", "01", "a", "A", "other", "NA", "new", True, None]
    assert placed(bins, values) == ["1", "1", "01", "a", "A", '"other"', "NA", "other", "other", "missing"]


def test_only_the_fifty_commonest_categories_get_bins():
    bins = bins_of([f"c{n}" for n in range(60) for _ in range(n + 1)])
    assert set(bins.categories) == {f"c{n}" for n in range(10, 60)}


def test_identifiers_dates_and_empty_columns_are_named_as_skipped():
    rows = range(200)
    kept = {
        "score": list(rows),
        "postcode": ["01234", "10115"] * 100,
        "product_id": [1, 2, 3, 4] * 50,
        "income_at_origination": [37_000 + n * 77 % 999 for n in rows],
        "terms": ["30/60/90", "18 thru 25"] * 100,
        "day": [n % 28 for n in rows],
        "amount": [str(n * 1.5) if n % 9 else "unknown" for n in rows],
    }
    skipped = {
        "ID": list(rows),
        "customerId": [n // 2 for n in rows],
        "email": [f"user{n}@example.com" for n in rows],
        "opened": ["2026-01-31", "2026-02-01"] * 100,
        "dteday": ["1/1/11"] * 200,
        "closed": [datetime.date(2026, 1, 1)] * 200,
        "scored_at": [1_800_000_000_000 + n for n in rows],
        "SK_ID_CURR": [100_002 + 3 * n for n in rows],
        "account": [500_000 + n for n in rows],
        "created": [1_800_000_000 + 7 * n for n in rows],
        "blank": [None] * 200,
    }
    result = fit(columns_of(kept | skipped), Spec())
    assert set(result.skipped) == set(skipped)
    methods = {feature.name: feature.method for feature in result.baseline.features}
    assert methods == {**dict.fromkeys(kept, "quantile"), "postcode": "categorical", "terms": "categorical"}


@pytest.mark.parametrize(
    ("data", "spec", "message"),
    [
        ({"income": [1]}, {"features": ["incom"]}, "no column 'incom'. Did you mean 'income'"),
        ({"x": []}, {}, "no rows"),
        ({"x": [None]}, {}, "x: no values"),
        ({"x": ["a"]}, {"features": {"x": {"method": "uniform"}}}, "type: categorical"),
        ({"x": [1, 2], "w": [1, -1]}, {"weight": "w"}, "first in row 2"),
    ],
)
def test_data_that_cannot_be_fitted_is_explained(data, spec, message):
    with pytest.raises(InputError, match=message):
        fitted(data, **spec)


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ("{egdes: [1]}", r"features.x.egdes: unknown key. Did you mean 'edges'"),
        ("{method: quantiles}", "Did you mean 'quantile'"),
        ("{edges: [2, 1]}", "must rise"),
        ("{edges: [1, 2], counts: [5, 5]}", "2 numbers for 3 bins"),
        ("{edges: [1], counts: [0.4, 0.6]}", "Give `sample_size`"),
        ("{bins: 1}", "from 2 to 1000"),
    ],
)
def test_a_spec_error_names_the_file_the_key_and_the_remedy(tmp_path, feature, message):
    (tmp_path / "spec.yaml").write_text(f"features:\n  x: {feature}\n")
    with pytest.raises(InputError, match=f"spec.yaml: .*{message}"):
        load_spec(tmp_path / "spec.yaml")


@pytest.mark.parametrize("form", [".15g", ".10f", ".8g"])
def test_tied_fractions_keep_their_bins_however_many_digits_are_saved(form):
    exact = [step / 6 for step in range(7)] * 100
    saved = [format(value, form) for value in exact]
    assert compared(saved, exact).psi == compared(exact, saved).psi == 0


def test_rounding_error_in_the_baseline_makes_no_bins_of_its_own():
    values = np.repeat([0.1, 0.3, 0.1 + 0.2, 0.7, 0.9], 200)
    assert compared(values, values.astype(np.float32).astype(float)).psi == 0


def test_versions_that_differ_by_a_trailing_zero_are_different_categories():
    assert compared(["1.1"] * 100, ["1.10"] * 100, {"type": "categorical"}).band == "severe"


def test_one_padded_cell_does_not_turn_amounts_into_categories():
    amounts = [f"{amount * 1.25}" for amount in range(999)]
    assert fitted({"x": [*amounts, "00"]}).features[0].method == "quantile"


def test_a_flag_that_r_saved_with_na_equals_the_same_flag_with_nulls():
    assert compared(["TRUE", "FALSE", "NA"] * 50, [True, False, None] * 50).psi == 0


@pytest.mark.parametrize(("rows", "categories"), [(1000, 300), (1000, 500), (2000, 1000)])
def test_many_rare_categories_do_not_drift_by_themselves(rows, categories):
    random = np.random.default_rng(0)
    for _ in range(5):
        before, after = ([f"c{n}" for n in random.integers(categories, size=size)] for size in (rows, 10_000))
        assert compared(before, after).band in ("stable", "inconclusive")
