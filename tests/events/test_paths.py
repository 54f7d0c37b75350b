import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_psi.errors import InputError
from stream_psi.events.paths import parse, spell


@given(st.lists(st.text() | st.text(".\"\\[]'$a") | st.integers(-9, 999), min_size=1, max_size=5).map(tuple))
def test_any_place_can_be_spelt_as_a_path(steps):
    assert parse(spell(steps)) == steps


@pytest.mark.parametrize("text", ["", "a.", "a..b", "a[", "a[x]", "a[0]b", 'a["b]', "a" + ".a" * 32])
def test_a_broken_path_is_refused(text):
    with pytest.raises(InputError):
        parse(text)
