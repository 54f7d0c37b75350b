"""Reads DataFrames, Arrow tables, Series, arrays and lists into columns."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from stream_psi.errors import InputError
from stream_psi.events.columns import Column, Columns, DictionaryColumn, NumericColumn, Wanted, length
from stream_psi.readers.names import select
from stream_psi.readers.options import Request
from stream_psi.readers.values import flattened, from_arrow, from_list, is_exact


def read_frame(frame: object, wanted: Wanted, *, others: bool = False) -> Columns:
    """The wanted columns and, under `others`, every other one too."""
    named = _named_columns(frame)
    names = [".".join(map(str, name)) if isinstance(name, tuple) else str(name) for name, _ in named]
    positions = select(names, Request("The data", wanted, others))
    columns = {name: read_values(named[at][1], wanted.get(name)) for name, at in positions.items()}
    if len(set(map(length, columns.values()))) > 1:
        raise InputError("The data's columns differ in length.")
    return columns


def read_values(values: Any, numeric: bool | None) -> Column:
    """One column. `numeric` is as in `Wanted`."""
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"Expected a Series, an array or a list of values, not a {type(values).__name__}.")
    if len(shape := getattr(values, "shape", (0,))) != 1:
        if shape[1:] != (1,):
            raise InputError(f"Expected one column of values, not the shape {shape}. Baseline takes a table.")
        values = values.iloc[:, 0] if isinstance(values, pd.DataFrame) else np.asanyarray(values).ravel()
    if isinstance(values, np.ndarray | pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return _from_series(pd.Series(values, copy=False), numeric)
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return from_arrow(values, numeric)
    if hasattr(values, "__arrow_c_stream__"):
        return from_arrow(pa.chunked_array(values), numeric)
    return _from_objects(list(values), numeric)


def _named_columns(frame: Any) -> list[tuple[object, object]]:
    if isinstance(frame, pd.Series):
        return [("value" if frame.name is None else frame.name, frame)]
    if isinstance(frame, pd.DataFrame | Mapping):
        return list(frame.items())
    if hasattr(frame, "__arrow_c_stream__"):
        table = flattened(pa.table(frame))
        return list(zip(table.column_names, table.columns, strict=True))
    if isinstance(frame, list | tuple) and all(isinstance(row, Mapping) for row in frame):
        return list(pd.DataFrame(frame, dtype=object).items())
    if isinstance(frame, np.ndarray) and frame.ndim in (1, 2):
        return list(pd.DataFrame(frame).items())
    raise InputError(
        f"Expected a DataFrame, an Arrow table or a dict of columns, not a {type(frame).__name__}."
    )


def _from_series(series: "pd.Series[Any]", numeric: bool | None) -> Column:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes, distinct = series.cat.codes.to_numpy(), dtype.categories.tolist()
        return DictionaryColumn(np.where(codes < 0, len(distinct), codes.astype(np.intp)), [*distinct, None])
    if isinstance(dtype, np.dtype) and dtype.kind in "fiu" and (numeric is not False or dtype.kind == "f"):
        values = series.to_numpy(np.float64)
        if numeric or dtype.kind == "f" or is_exact(values):
            return NumericColumn(values)
    if isinstance(dtype, pd.StringDtype | pd.ArrowDtype) or (
        dtype.kind in "fiubM" and not isinstance(dtype, pd.SparseDtype)
    ):
        return from_arrow(pa.array(series), numeric)
    if pd.api.types.infer_dtype(series) == "string":
        with suppress(pa.ArrowException, UnicodeError):
            return from_arrow(pa.array(series, pa.large_string()), numeric)
    return _from_objects(series.tolist(), numeric)


def _from_objects(values: list[Any], numeric: bool | None) -> Column:
    if not set(map(type, values)) <= {str, float, int, bool, type(None)}:
        values = [_plain(value) for value in values]
    return from_list(values, numeric)


def _plain(value: object) -> object:
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    if value is pd.NA or value is pd.NaT or value is np.ma.masked:
        return None
    return value.item() if isinstance(value, np.generic) else value
