"""A baseline: each feature's frozen bins, the counts that were in them, and the cells that hold new counts."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
from msgspec import Struct

from stream_psi.baseline.bins import Bins, CategoricalBins, NumericBins
from stream_psi.baseline.grid import Grid
from stream_psi.events.columns import Floats, Ints, margins


class Sample(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A feature's `counts[bin]` and `grid_counts[cell]`, as sums of weights if the rows had any.

    `size` is the number of rows, or with weights their effective number, (sum w)^2 / sum w^2.
    """

    size: float
    counts: tuple[float, ...]
    grid_counts: tuple[float, ...] = ()

    @classmethod
    def of(cls, size: float, counts: Floats | Ints, cells: "Cells") -> "Sample":
        """From `counts[cell]`."""
        return cls(size, tuple(counts[cells.bins].tolist()), tuple(counts[cells.grid].tolist()))


class Feature(Struct, frozen=True, dict=True, forbid_unknown_fields=True, omit_defaults=True):
    """`segments` is empty without `segment_by`, and for a published table. `points` may stop short."""

    name: str
    method: str
    bins: Bins
    whole: Sample
    segments: tuple[Sample, ...] = ()
    range: tuple[float, float] | None = None
    points: tuple[float, ...] = ()
    grid: Grid | None = None

    def __post_init__(self) -> None:
        for sample in (self.whole, *self.segments):
            if len(sample.counts) != len(self.bins.labels) or min(sample.counts) < 0:
                raise ValueError(f"{self.name} needs a count of zero or more for each bin")
        if sum(self.whole.counts) <= 0 or self.whole.size <= 0:
            raise ValueError(f"{self.name} has no counts")

    @cached_property
    def expected(self) -> tuple[Floats, Floats]:
        """`counts[sample, bin]` and `size[sample]`, of the whole and then of each segment."""
        samples = (self.whole, *self.segments)
        return np.array([s.counts for s in samples], float), np.array([s.size for s in samples], float)

    @cached_property
    def limits(self) -> tuple[float, float] | None:
        """The range, with room for its ends to be rounded on their way here."""
        if self.range is None:
            return None
        low, high = self.range
        return margins(float(low))[0], margins(float(high))[1]


class Segments(Struct, frozen=True, forbid_unknown_fields=True):
    """A segment for each of the bins' categories, then `other`, which takes missing values too."""

    column: str
    bins: CategoricalBins

    @property
    def labels(self) -> tuple[str, ...]:
        return self.bins.labels[:-1]


@dataclass(frozen=True)
class Cells:
    """Where a feature is in `counts[segment, cell]`. Each event adds one to exactly one cell of `bins`."""

    bins: slice
    out_of_range: int
    grid: slice

    @classmethod
    def after(cls, start: int, bins: Bins, grid: Grid | None) -> "Cells":
        end = start + len(bins.labels)
        return cls(slice(start, end), end, slice(end + 1, end + 1 + (grid.size if grid else 0)))


class FrozenBaseline(Struct, frozen=True, dict=True, forbid_unknown_fields=True, omit_defaults=True):
    features: tuple[Feature, ...]
    segments: Segments | None = None

    def __post_init__(self) -> None:
        if not 0 < len({feature.name for feature in self.features}) == len(self.features):
            raise ValueError("a baseline needs features, each with its own name")

    @cached_property
    def cells(self) -> tuple[Cells, ...]:
        """In the order of `features`."""
        cells: list[Cells] = []
        for feature in self.features:
            cells.append(Cells.after(cells[-1].grid.stop if cells else 0, feature.bins, feature.grid))
        return tuple(cells)

    @property
    def shape(self) -> tuple[int, int]:
        """Of `counts[segment, cell]`. Without `segment_by` there is one segment."""
        return len(self.segments.labels) if self.segments else 1, self.cells[-1].grid.stop

    @cached_property
    def columns(self) -> dict[str, bool]:
        """The columns that an event must supply, and for each whether it is read only as numbers."""
        numeric = {feature.name: isinstance(feature.bins, NumericBins) for feature in self.features}
        return numeric | ({self.segments.column: False} if self.segments else {})

    @cached_property
    def hash(self) -> str:
        """Of the whole content."""
        return digest(self)

    @cached_property
    def bins_hash(self) -> str:
        """Of what gives cells their meaning. Counts may be read under any baseline that shares it."""
        features = [(f.name, f.bins, f.grid.frame if f.grid else None) for f in self.features]
        return digest((features, self.segments))


def digest(content: object) -> str:
    """SHA-256 of the content as compact JSON with sorted keys, in which 5 and 5.0 are the same number."""
    plain = msgspec.to_builtins(content)
    return hashlib.sha256(
        json.dumps(whole_numbers(plain), sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()


def whole_numbers(node: object) -> object:
    """Plain JSON content with 5.0 turned to 5."""
    if isinstance(node, dict):
        return {key: whole_numbers(value) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [whole_numbers(value) for value in node]
    return int(node) if isinstance(node, float) and node.is_integer() and abs(node) < 2**53 else node
