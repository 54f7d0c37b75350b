"""Chooses a numeric feature's bin edges.

Throughout, `ordered` is the baseline's finite, ordinary values in rising order.
"""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import pairwise

import numpy as np

from stream_psi.baseline.bins import Edge, Side
from stream_psi.events.columns import Floats, float32_twins, margins


def quantile_edges(ordered: Floats, weights: Floats | None, bins: int) -> tuple[Edge, ...]:
    """Returns edges at the quantiles, closed on the right as in `pandas.qcut`.

    A single value that makes up a whole bin's share of the rows gets a bin to itself.
    """
    size = len(ordered)
    if size == 0:
        return ()
    ordered = _without_rounding_error(ordered)
    mass = None if weights is None else np.cumsum(weights)
    # A value with a bin's share must lie on one of these marks, which are half a bin apart.
    marks = np.arange(1, 2 * bins) / (2 * bins)
    on_marks = (marks * size).astype(np.intp) if mass is None else np.searchsorted(mass, marks * mass[-1])
    heavy = {float(value) for value in ordered[on_marks] if _holds_share(value, ordered, weights, mass, bins)}
    places: list[tuple[float, Side]] = [(value, side) for value in heavy for side in ("left", "right")]
    for step in range(1, bins):
        index, rest = divmod((size - 1) * step, bins)
        if mass is not None:
            index, rest = int(np.searchsorted(mass, mass[-1] * (step / bins - 1e-12))), 0
        lower, upper = float(ordered[index]), float(ordered[index + (rest > 0)])
        if heavy.isdisjoint((lower, upper)):
            between = lower + (upper - lower) * (rest / bins)
            places.append((between if between < upper else lower, "right"))
    return _edges(places, ordered, typed=False)


def uniform_edges(ordered: Floats, weights: Floats | None, bins: int) -> tuple[Edge, ...]:
    """Returns evenly spaced edges, closed on the left.

    They are worked out in decimal, so that 0.3 does not become 0.30000000000000004.
    """
    if len(ordered) == 0 or ordered[0] == ordered[-1]:
        return quantile_edges(ordered, weights, bins)
    low, high = (Decimal(repr(_as_typed(float(end)))) for end in ordered[[0, -1]])
    return given_edges([float(low + (high - low) * step / bins) for step in range(1, bins)], "left", ordered)


FITTERS = {"quantile": quantile_edges, "uniform": uniform_edges}


def given_edges(points: Sequence[float], closed: Side, ordered: Floats) -> tuple[Edge, ...]:
    """Returns edges at the points that the user gave."""
    return _edges([(point, closed) for point in points], ordered, typed=True)


def _without_rounding_error(ordered: Floats) -> Floats:
    """Merges values that differ only by rounding error, such as 0.3 and 0.1 + 0.2."""
    with np.errstate(over="ignore"):
        steps = np.diff(ordered)
    # Few steps pass the first test, which is the quicker.
    near = np.flatnonzero((steps > 0) & (steps <= 2**-51 * max(-ordered[0], ordered[-1])))
    near = near[steps[near] <= 2**-51 * np.abs(ordered[near])]
    if not len(near):
        return ordered
    starts = np.concatenate([[True], steps > 0])
    starts[near + 1] = False
    return np.asarray(ordered[starts][np.cumsum(starts) - 1])


def _as_typed(value: float) -> float:
    """Undoes a trip through float32, so that 0.30000001192092896 is 0.3 again."""
    widened, shortest = float32_twins(value)
    return shortest if widened == value and not value.is_integer() else value


def _run(value: float, ordered: Floats) -> slice:
    """Returns the slice of `ordered` that equals the value."""
    return slice(int(np.searchsorted(ordered, value)), int(np.searchsorted(ordered, value, side="right")))


def _holds_share(
    value: float, ordered: Floats, weights: Floats | None, mass: Floats | None, bins: int
) -> bool:
    """Returns whether this one value makes up at least a bin's share of the rows, or of their weight."""
    run = _run(value, ordered)
    rows = run.stop - run.start
    if rows == 1:
        return len(ordered) == 1
    if weights is None or mass is None:
        return bool(rows * bins >= len(ordered))
    return bool(weights[run].sum() * bins >= mass[-1] * (1 - 1e-9))


def _edges(places: Iterable[tuple[float, Side]], ordered: Floats, *, typed: bool) -> tuple[Edge, ...]:
    """Returns the distinct edges at these places, in order. `typed` means that a person chose the numbers."""
    by_cut = {at if side == "left" else math.nextafter(at, math.inf): (at, side) for at, side in places}
    exact = [Edge(at, side, cut) for cut, (at, side) in sorted(by_cut.items()) if math.isfinite(cut)]
    safe = [Edge(edge.at, edge.closed, _float32_safe_cut(edge, ordered, typed=typed)) for edge in exact]
    # Edges that float32 cannot tell apart are for data that has never been through it.
    while crossed := [at for at, (lower, upper) in enumerate(pairwise(safe)) if lower.cut >= upper.cut]:
        for at in crossed:
            safe[at : at + 2] = exact[at : at + 2]
    return tuple(safe)


def _float32_safe_cut(edge: Edge, ordered: Floats, *, typed: bool) -> float:
    """Returns the edge's cut, moved just enough that tied values beside it stay on their side as float32."""

    def holding(value: float, twins: tuple[float, float]) -> float:
        if value >= edge.cut:
            return min(edge.cut, *twins)
        return max(edge.cut, math.nextafter(max(twins), math.inf))

    if typed and not edge.at.is_integer() and edge.at in float32_twins(edge.at):
        return holding(edge.at, float32_twins(edge.at))
    if typed and edge.at.is_integer() and edge.at == float32_twins(edge.at)[0]:
        return edge.cut
    split = int(np.searchsorted(ordered, edge.cut))
    for value in ordered[max(split - 1, 0) : split + 1].tolist():
        run, cut = _run(value, ordered), holding(value, margins(value))
        displaced = abs(int(np.searchsorted(ordered, cut)) - split)
        if (
            cut != edge.cut
            and math.isfinite(cut)
            and (run.stop - run.start > max(displaced, 1) or len(ordered) == 1)
        ):
            return cut
    return edge.cut
