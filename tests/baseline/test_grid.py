import msgspec
import numpy as np
import pytest

from stream_psi.baseline.grid import Grid

GRID = Grid.fit(np.arange(101.0), "scott")


def test_stored_counts_keep_their_meaning():
    """Changing any of these makes every stored grid unreadable."""
    assert list(msgspec.to_builtins(GRID)) == ["centre", "scale", "notch", "bandwidth"]
    assert GRID.size == 3770
    assert msgspec.json.encode(GRID.constants) == (
        b'{"levels":4096,"inner_bounds":[0,2,160],"outer_bounds":[2,12,300],"far_bounds":[12,60,20],'
        b'"zero_bounds":[0.0001,0.5,64],"slots":512,"wide_cell_slots":16,"sums_per_cell":3}'
    )


def test_the_folded_histogram_keeps_the_shape_of_a_window_that_moved_into_one_cell():
    [counts] = GRID.count(np.repeat([1e6, 1e6 + 40], [30, 10]), np.zeros(40, np.intp), 1, None)
    cells = GRID.clusters(counts)
    assert cells.mass.tolist() == [40]
    mass, mean, _ = GRID.unfolded(cells, counts)
    assert mass.tolist() == [30, 10]
    assert GRID.centre + GRID.scale * mean == pytest.approx([1e6, 1e6 + 40], abs=1)
