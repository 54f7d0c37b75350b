"""Says what moved in a feature and which way, from its `expected[bin]` and `actual[bin]` shares."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_psi.baseline.bins import NumericBins
from stream_psi.baseline.frozen import Feature
from stream_psi.config.rules import DRIFTED
from stream_psi.evaluator.results import BinResult, Direction, RestResult, SegmentResult, Verdict
from stream_psi.evaluator.score_shift import estimated_shift
from stream_psi.events.columns import Floats

_MOVES: dict[Direction | None, str] = {
    "up": "Values moved up. ",
    "down": "Values moved down. ",
    "wider": "Values spread out. ",
    "narrower": "Values drew together. ",
}
_RESERVED_SUBJECTS = {
    "missing": "Missing values",
    "invalid": "Values that are not numbers",
    "other": "Rare or new values",
    "unseen": "Unseen values",
}
# Under this gap between the distribution functions, numbers are taken not to have moved.
_LEAST_MOVE = 0.02


class Driver(NamedTuple):
    """A bin that makes up much of the PSI. `subject` is what a sentence calls the events in it."""

    label: str
    subject: str
    baseline_ratio: float
    ratio: float


def ordered_shares(feature: Feature, expected: Floats, actual: Floats) -> tuple[Floats, Floats] | None:
    """Returns both samples' shares among the interval bins alone, or None if either has no values in them."""
    if not isinstance(feature.bins, NumericBins):
        return None
    expected, actual = expected[: feature.bins.intervals], actual[: feature.bins.intervals]
    totals = expected.sum(), actual.sum()
    return (expected / totals[0], actual / totals[1]) if all(totals) else None


def shift_and_direction(
    feature: Feature, expected: Floats, actual: Floats, band: Verdict
) -> tuple[float | None, Direction | None]:
    """Returns Cliff's delta on the bins, and a word for the move. Both are None if the bins have no order.

    The direction is "none" unless the band is moderate or severe.
    """
    pair = ordered_shares(feature, expected, actual)
    if pair is None:
        return None, None
    expected, actual = pair
    rank = np.cumsum(expected) - expected / 2
    shift = float(2 * actual @ rank - 1)
    gaps = np.cumsum(expected - actual)
    if band not in DRIFTED or np.abs(gaps).max() < _LEAST_MOVE:
        return shift, "none"
    # Above zero, the share that crossed an edge upward; below zero, downward.
    up, down = gaps.max(), -gaps.min()
    if min(up, down) < max(up, down) / 2:
        return shift, "up" if up > down else "down"
    return shift, "wider" if gaps.argmin() < gaps.argmax() else "narrower"


def score_shift(feature: Feature, expected: Floats, actual: Floats) -> float | None:
    """Returns the change in mean score that this feature explains: the sum of (A - E) * points.

    It is unknown if events have moved into or out of a bin that has no points. Without any, it is estimated
    from the score's mean in each bin, if the baseline has those.
    """
    if feature.score_means:
        return estimated_shift(feature, expected, actual)
    change, pointed = actual - expected, len(feature.points)
    if not pointed or np.abs(change[pointed:]).max(initial=0) > 1e-12:
        return None
    return float(change[:pointed] @ feature.points)


def drivers(feature: Feature, bins: Sequence[BinResult]) -> list[Driver]:
    """Returns the fewest of a feature's bins, up to three, that make up two thirds of its PSI.

    A rise in `unseen` that makes a tenth of the PSI comes first, because it is why other bins fell.
    """
    psi = sum(bin.contribution for bin in bins)
    ranked = sorted(bins, key=lambda bin: -bin.contribution)
    # Labels are distinct, as a category that has a reserved name is labelled in quotes.
    subjects = {label: _RESERVED_SUBJECTS[label] for label in feature.bins.reserved}
    if "unseen" in subjects:
        subjects["other"] = "Rare values"
        ranked.sort(
            key=lambda bin: (
                not (
                    bin.label == "unseen" and bin.ratio > bin.baseline_ratio and bin.contribution >= psi / 10
                )
            )
        )
    chosen, left = [], psi * 2 / 3
    for bin in ranked[:3]:
        if left > 0:
            subject = subjects.get(bin.label, f"The share in {bin.label}")
            chosen.append(Driver(bin.label, subject, bin.baseline_ratio, bin.ratio))
            left -= bin.contribution
    return chosen


def summary(
    band: Verdict,
    direction: Direction | None,
    leading: Sequence[Driver],
    segments: Sequence[SegmentResult],
    rest: RestResult | None,
    *,
    small_baseline: bool,
) -> str:
    """Returns a sentence or two that describe a feature's result."""
    drifted = [
        f"segment {segment.segment} ({segment.band})" for segment in segments if segment.band in DRIFTED
    ]
    if band not in DRIFTED:
        findings = [f"there is drift in {', '.join(drifted)}"] if drifted else []
        if rest and rest.band in DRIFTED:
            move = _MOVES.get(rest.direction, "Values changed. ").removeprefix("Values ").rstrip(". ")
            findings.append(
                f"the values outside {rest.without} {move}: their own PSI is {rest.psi:.2f} ({rest.band})"
            )
        if findings:
            return f"No clear change overall, but {', and '.join(findings)}."
    if band == "insufficient_data":
        return "There are too few events to judge."
    if band == "stable":
        return "No material change."
    if band == "inconclusive":
        cause = "with so small a baseline" if small_baseline else "at this number of events"
        return f"The change could be chance {cause}."
    changes: list[str] = []
    for bin in leading[:2]:
        subject = bin.subject[0].lower() + bin.subject[1:] if changes else bin.subject
        verb = "rose" if bin.ratio > bin.baseline_ratio else "fell"
        changes.append(f"{subject} {verb} from {bin.baseline_ratio:.1%} to {bin.ratio:.1%}")
    return _MOVES.get(direction, "") + ", and ".join(changes) + "."
