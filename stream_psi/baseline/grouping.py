"""Joins a feature's bins into the few groups that its pairs count, and names those groups."""

import numpy as np

from stream_psi.baseline.bins import NumericBins
from stream_psi.baseline.frozen import Feature
from stream_psi.baseline.pairs import GROUPS, LEFT_OUT, ORDINARY_GROUPS
from stream_psi.events.columns import Floats, Ints

# A group holds at least this share of the baseline, and at least this many of its rows.
_LEAST_SHARE = 0.01
_LEAST_ROWS = 20
_NAMES_IN_A_LABEL = 3


def group_bins(feature: Feature) -> tuple[int, ...]:
    """Returns `group[bin]`, with groups as equal as the bins allow. It is empty if there would be only one."""
    bins, counts = feature.bins, np.array(feature.whole.counts, float)
    shares = counts / counts.sum()
    least = max(_LEAST_SHARE, _LEAST_ROWS / feature.whole.size)
    groups = np.full(len(shares), LEFT_OUT)
    if isinstance(bins, NumericBins):
        groups[: bins.intervals] = _even_runs(shares[: bins.intervals], least)
        absent = np.arange(bins.intervals, bins.missing + 1)
    else:
        if bins.unseen is not None:
            # The baseline's own rows are never unseen, so only `other` shows what goes with such values.
            shares[[bins.other, bins.unseen]] = shares[bins.other] + shares[bins.unseen], 0
        # New values land in a catch-all bin. It is used only if the baseline shows what goes with it.
        listed = np.arange(bins.missing) < len(bins.categories)
        held = shares[: bins.missing]
        used = np.flatnonzero(np.where(listed, held > 0, held >= least))
        groups[used] = _even_sets(shares[used], least)
        groups[bins.other : bins.missing] = groups[bins.other]
        absent = np.array([bins.missing])
    if shares[absent].sum() >= least:
        groups[absent[shares[absent] > 0]] = ORDINARY_GROUPS
    return tuple(groups.tolist()) if len(set(groups.tolist()) - {LEFT_OUT}) > 1 else ()


def _even_runs(shares: Floats, least: float) -> Ints:
    """Returns `run[bin]` for the runs of neighbouring bins whose shares have the least sum of squares.

    >>> _even_runs(np.array([0.05, 0.05, 0.6, 0.1, 0.1, 0.1]), 0.01).tolist()
    [0, 0, 1, 2, 3, 3]
    """
    below = np.cumsum([0, *shares])
    spans = below[None, :] - below[:, None]
    # Rounding settles ties alike, whatever the order in which the shares were summed.
    costs = np.where(spans >= least, np.round(spans**2 * 1e9), np.inf)
    best, run_starts = costs[0], []
    for _ in range(ORDINARY_GROUPS - 1):
        longer = best[:, None] + costs
        if np.isinf(longer[:, -1].min()):
            break
        best = longer.min(axis=0)
        run_starts.append(longer.argmin(axis=0))
    if np.isinf(best[-1]):
        return np.full(len(shares), LEFT_OUT)
    runs, stop = np.zeros(len(shares), np.int64), len(shares)
    for starts in reversed(run_starts):
        stop = starts[stop]
        runs[stop:] += 1
    return runs


def _even_sets(shares: Floats, least: float) -> Ints:
    """Returns `set[bin]`. Each bin in turn, the largest first, joins the set that is smallest so far.

    >>> _even_sets(np.array([0.5, 0.2, 0.295, 0.005]), 0.01).tolist()
    [0, 2, 1, 2]
    """
    for count in range(ORDINARY_GROUPS, 0, -1):
        sets, totals = np.zeros(len(shares), np.int64), np.zeros(count)
        for index in np.argsort(-shares, kind="stable"):
            sets[index] = totals.argmin()
            totals[sets[index]] += shares[index]
        if totals.min() >= least:
            return sets
    return np.full(len(shares), LEFT_OUT)


def group_labels(feature: Feature) -> dict[int, str]:
    """Returns a label for each group that the feature uses, such as `[20, 35)` or `web, app`."""
    labels = {}
    for group in range(GROUPS):
        members = [
            label for label, at in zip(feature.bins.labels, feature.groups, strict=True) if at == group
        ]
        if len(members) > 1 and group < ORDINARY_GROUPS and isinstance(feature.bins, NumericBins):
            # An interval's label is `(low, high]`, or `[value]` if it holds one value.
            start, end = members[0].split(", ")[0].rstrip("]"), members[-1].split(", ")[-1].lstrip("[")
            labels[group] = f"{start}, {end}"
        elif members:
            more = len(members) - _NAMES_IN_A_LABEL
            labels[group] = ", ".join(members[:_NAMES_IN_A_LABEL]) + (f" and {more} more" if more > 0 else "")
    return labels
