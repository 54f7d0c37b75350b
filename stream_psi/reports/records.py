"""A comparison as flat records, for CSV and DataFrames: one for each feature, bin or segment."""

from msgspec.structs import astuple, fields

from stream_psi.evaluator.results import BinResult, Comparison, SegmentResult
from stream_psi.readers.options import Grain

_FIGURES = (
    "psi",
    "band",
    "p_value",
    "noise_floor",
    "adjusted_psi",
    "missing_ratio",
    "invalid_ratio",
    "out_of_range_ratio",
    "direction",
    "shift",
    "score_shift",
    "density_psi",
)


def records(comparison: Comparison, grain: Grain) -> tuple[list[str], list[list[object]]]:
    """The column names, and the rows."""
    features = comparison.features
    if grain == "bin":
        header = ["feature", "bin", *(field.name for field in fields(BinResult)[1:])]
        return header, [[result.feature, *astuple(bin)] for result in features for bin in result.bins]
    if grain == "segment":
        header = ["feature", *(field.name for field in fields(SegmentResult))]
        return header, [[result.feature, *astuple(part)] for result in features for part in result.segments]
    distances = list(dict.fromkeys(name for result in features for name in result.distances))
    rows: list[list[object]] = [
        [
            result.feature,
            *(getattr(result, figure) for figure in _FIGURES),
            *map(result.distances.get, distances),
            comparison.events,
            "; ".join(result.drivers),
            result.summary,
        ]
        for result in features
    ]
    return ["feature", *_FIGURES, *distances, "events", "drivers", "summary"], rows
