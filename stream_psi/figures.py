"""The table of figures that are given for each feature, which every output follows.

To add a figure, compute it into a field of `evaluator.results.FeatureResult`, and add a row to `FIGURES`.
To add a distance, write its function in `evaluator/distances.py`, and add a row to `DISTANCE_FIGURES`.
The config and `--help` read this table too, so it imports nothing that is slow to load.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

if TYPE_CHECKING:
    from stream_psi.evaluator.results import FeatureResult

# What sort of value a figure is. The terminal, the HTML report and the live page each format every sort.
ValueFormat: TypeAlias = Literal["index", "p_value", "share", "signed", "points", "feature_units", "text"]
# Which features can have a figure: all, the numeric ones, or those whose baseline has the named part.
# A score's mean in each bin counts as `points`.
FeatureScope: TypeAlias = Literal["all", "numeric", "range", "points", "density"]

# A model's score may be a probability, so its shifts are written with significant digits instead of as points.
MODEL_SCORE_FORMAT = "+.4g"
SHIFTS_OVERLAP = "Related features share one effect, so the shifts need not add up."


@dataclass(frozen=True)
class Figure:
    """One figure of a feature's result.

    Attributes:
        name: The field of `FeatureResult`, which is also the JSON key and the CSV or DataFrame column.
            For a distance it is the key in `FeatureResult.distances`, and its metric's `kind` label.
        title: What the HTML report and the live page call it.
        value_format: How its value is written for people.
        metric: The name of its gauge after `stream_psi_`, if it has a gauge to itself.
        help: The help text of that gauge.
        applies_to: The features that can have it. For the others it is None.
        terminal_title: Its heading in the terminal's table of further figures, if it is shown there.
        page_title: What the live page calls it, if that is not `title`.
    """

    name: str
    title: str
    value_format: ValueFormat
    metric: str | None = None
    help: str = ""
    applies_to: FeatureScope = "all"
    terminal_title: str | None = None
    page_title: str | None = None

    def value(self, result: "FeatureResult") -> Any:
        """Returns this figure of a feature's result, or None if it is unknown or was not asked for."""
        return result.distances.get(self.name) if self.name in DISTANCE_NAMES else getattr(result, self.name)


# In the order of their CSV columns.
# fmt: off
FIGURES = (
    Figure("psi", "PSI", "index",
           "index", "Population Stability Index of the window against the baseline."),
    Figure("band", "Band", "text"),
    Figure("p_value", "p-value", "p_value",
           "p_value", "P-value of the two-sample G-test on the bin counts."),
    Figure("noise_floor", "Noise floor", "index",
           "noise_floor", "The PSI that sampling alone exceeds with chance alpha."),
    Figure("adjusted_psi", "Adjusted PSI", "index",
           "adjusted_index", "PSI less what sampling alone adds to it on average."),
    Figure("missing_ratio", "Missing", "share",
           "missing_ratio", "Share of the window's events with no value."),
    Figure("invalid_ratio", "Invalid", "share",
           "invalid_ratio", "Share of the window's events whose value is not a number.",
           applies_to="numeric"),
    Figure("out_of_range_ratio", "Out of range", "share",
           "out_of_range_ratio", "Share of the window's events outside the baseline's range.",
           applies_to="range"),
    Figure("direction", "Direction", "text", applies_to="numeric"),
    Figure("shift", "Shift", "signed",
           "shift", "Which way a numeric feature moved, from -1 (all down) to 1 (all up).",
           applies_to="numeric"),
    Figure("score_shift", "Score shift", "points",
           "score_shift", "About how far the feature's move shifts the mean score. Shifts need not add up.",
           applies_to="points", terminal_title="Score shift"),
    Figure("density_psi", "Density PSI", "index",
           "density_index", "PSI between kernel density estimates.",
           applies_to="density", terminal_title="Density PSI"),
)

# These are computed only when `distances` names them. They share the gauge `distance`.
DISTANCE_FIGURES = (
    Figure("jensen_shannon", "Jensen-Shannon", "index",
           terminal_title="JS", page_title="Jensen\N{EN DASH}Shannon"),
    Figure("hellinger", "Hellinger", "index",
           terminal_title="Hellinger"),
    Figure("kolmogorov_smirnov", "Kolmogorov-Smirnov", "index",
           applies_to="numeric", terminal_title="KS", page_title="KS"),
    Figure("wasserstein", "Wasserstein", "feature_units",
           applies_to="numeric", terminal_title="Wasserstein"),
)
# fmt: on

DISTANCE_NAMES = tuple(figure.name for figure in DISTANCE_FIGURES)
FIGURES_BY_NAME = {figure.name: figure for figure in (*FIGURES, *DISTANCE_FIGURES)}
