"""Finds whole batches among panes. The live window, the backtest and the alerts all find them here."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from stream_psi.clock import Period
from stream_psi.events.columns import Ints


@dataclass(frozen=True)
class Batches:
    """Batch i fills the panes from `start_ms[i]` up to `end_ms[i]`, and is known to be whole at `whole_ms[i]`."""

    start_ms: Ints
    end_ms: Ints
    whole_ms: Ints


def whole_batches(occupied_ms: Ints, step_ms: int, gap_ms: int, read: Iterable[Period]) -> Batches:
    """The batches that were read whole, in order of time. `occupied_ms` are the rising starts of panes with events.

    A batch is a run of panes with `gap_ms` of empty panes before it and after it. It is whole if one of the
    `read` periods holds both it and those two silences, since a part that was not read may belong to it.

    >>> found = whole_batches(np.array([0, 50, 60, 80, 130]), 10, 20, [(-10, 150)])
    >>> found.start_ms.tolist(), found.end_ms.tolist(), found.whole_ms.tolist()
    ([50], [90], [110])
    """
    silence_ms = -(-gap_ms // step_ms) * step_ms
    breaks = np.flatnonzero(np.diff(occupied_ms) > silence_ms)
    start_ms = np.concatenate([occupied_ms[:1], occupied_ms[breaks + 1]])
    end_ms = np.concatenate([occupied_ms[breaks], occupied_ms[-1:]]) + step_ms
    whole = np.zeros(len(start_ms), bool)
    for first_ms, last_ms in read:
        whole |= (first_ms <= start_ms - silence_ms) & (end_ms + silence_ms <= last_ms)
    return Batches(start_ms[whole], end_ms[whole], end_ms[whole] + silence_ms)
