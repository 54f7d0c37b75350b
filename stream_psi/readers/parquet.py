"""Reads Parquet a batch at a time. The fields of a struct get dotted names."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from stream_psi.events.columns import Columns
from stream_psi.readers.names import select
from stream_psi.readers.options import Request
from stream_psi.readers.values import flattened, from_arrow

_BATCH_CELLS = 1 << 20


def read_parquet(stream: IO[bytes], request: Request) -> Iterator[Columns]:
    # With a buffer, a column is read a page at a time, however large its row group is.
    file = pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
    names = [name for field in file.schema_arrow for name in _leaves(field)]
    spelt = {name: names[at] for name, at in select(names, request).items()}
    read = list(spelt.values())
    rows = min(max(_BATCH_CELLS // len(read), 1 << 10), 1 << 16)
    batches = file.iter_batches(rows, columns=read, use_threads=False)
    for group in filter(None, [list(batches)]) if request.whole else ([batch] for batch in batches):
        table = flattened(pa.Table.from_batches(group))
        yield {name: from_arrow(table[own], request.wanted.get(name)) for name, own in spelt.items()}


def _leaves(field: pa.Field) -> list[str]:
    if not pa.types.is_struct(field.type):
        return [field.name]
    return [name for inner in field.flatten() for name in _leaves(inner)]
