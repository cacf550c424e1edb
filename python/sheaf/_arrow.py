"""Other libraries' tables as Arrow."""

import sys
from typing import Any, TypeAlias

import pyarrow as pa

#: Whatever `pyarrow.table` takes: a pandas or Polars frame, any object with
#: `__arrow_c_stream__`, or a dict of columns.
TableLike: TypeAlias = Any

# A file is read in runs of whole batches, so one large batch would leave all threads but one idle.
BATCH_ROWS = 65_536
# pyarrow makes a Series of each column of a frame, which takes longer than converting so few rows.
FEW_ROWS = 10_000


def as_arrow(table: TableLike) -> pa.Table:
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(table, pandas.DataFrame):
        return _from_pandas(table)
    return table if isinstance(table, pa.Table) else pa.table(table)


def _from_pandas(frame: TableLike) -> pa.Table:
    names, types = list(frame.columns), set(frame.dtypes)
    is_matrix = len(types) == 1 and types.pop() in ("float64", "float32", "int64")
    is_named = frame.columns.is_unique and all(isinstance(name, str) for name in names)
    if is_matrix and is_named and len(frame) <= FEW_ROWS:
        columns = [pa.array(column, from_pandas=True) for column in frame.to_numpy().T]
        return pa.Table.from_arrays(columns, names=names)
    # After `sample` or a filter the index would become a column, and so a feature.
    return pa.Table.from_pandas(frame, preserve_index=False)


def write(table: pa.Table, path: str) -> None:
    # A file, unlike a stream, has one dictionary for each column.
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table.unify_dictionaries(), max_chunksize=BATCH_ROWS)


def read_all(streams: bytes) -> list[pa.Table]:
    """The tables of several streams in a row. They point into the bytes."""
    source, tables = pa.BufferReader(streams), []
    while source.tell() < len(streams):
        tables.append(pa.ipc.open_stream(source).read_all())
    return tables
