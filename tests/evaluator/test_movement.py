import pytest

from stream_psi import Baseline


@pytest.mark.parametrize(
    ("before", "value", "sentence"),
    [
        (["a", "b", "c", "invalid"], "invalid", "The share in invalid rose"),
        (["a", "b", "c", "missing"], "missing", 'The share in "missing" rose'),
        (["a", "b", "c", "other"], "other", 'The share in "other" rose'),
        (["a", "b", "c", "invalid"], "new", "Rare or new values rose"),
        (["a", "b", "c", "invalid"], None, "Missing values rose"),
        ([1, 2, 3, 4], "text", "Values that are not numbers rose"),
        ([1, 2, 3, 4], None, "Missing values rose"),
    ],
)
def test_a_summary_describes_a_bin_by_its_role_whatever_its_name(before, value, sentence):
    result = Baseline.fit({"x": before * 100}).compare({"x": before * 100 + [value] * 400})
    assert result["x"].summary.startswith(sentence)
