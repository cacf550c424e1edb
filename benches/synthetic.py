"""Seeded tables of any length, for the scripts that need more rows than the real inputs have."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

Make = Callable[[np.random.Generator, int], pl.DataFrame]
CHUNK = 1 << 20


def numbers(width: int) -> Make:
    """`label`, one of four classes; `y`, a linear target; and features that follow the class."""

    def make(random: np.random.Generator, rows: int) -> pl.DataFrame:
        centres = np.random.default_rng(0).normal(scale=2, size=(width, 4))
        label = random.integers(4, size=rows)
        features = (centres[:, label] + random.standard_normal((width, rows))).round(4)
        y = (features.mean(axis=0) + random.standard_normal(rows)).round(4)
        named = {f"x{at}": column for at, column in enumerate(features)}
        return pl.DataFrame({"label": label, "y": y, **named})

    return make


def mixed(random: np.random.Generator, rows: int) -> pl.DataFrame:
    """Eight numbers, one with nulls; 50 cities; and a `key` for about every ten rows."""
    return numbers(8)(random, rows).with_columns(
        gappy=pl.when(pl.col("x0") < 2).then("x1"),
        city=pl.Series(random.integers(50, size=rows)).cast(pl.String) + " town",
        key=random.integers(rows // 10, size=rows),
    )


def texts(words: int, exponent: float) -> Make:
    """`label`, and a `text` drawn by Zipf's law: the vocabulary grows with the rows."""

    def make(random: np.random.Generator, rows: int) -> pl.DataFrame:
        label = random.integers(4, size=rows)
        ranks = random.zipf(exponent, size=(words, rows)) + label
        spelled = [pl.lit("word") + pl.lit(pl.Series(rank)).cast(pl.String) for rank in ranks]
        return pl.select(label=pl.Series(label), text=pl.concat_str(spelled, separator=" "))

    return make


def write(stem: Path, make: Make, rows: int, chunk: int = CHUNK) -> None:
    """Writes `stem.csv` and `stem.parquet`, with a row group for each chunk, unless they exist."""
    csv, parquet = stem.with_suffix(".csv"), stem.with_suffix(".parquet")
    if parquet.exists():
        return
    random, partial = np.random.default_rng(1), stem.with_suffix(".partial")
    schema: pa.Schema = make(random, 100).to_arrow().schema
    with csv.open("wb") as text, pq.ParquetWriter(partial, schema) as groups:
        for first in range(0, rows, chunk):
            table = make(random, min(chunk, rows - first))
            table.write_csv(text, include_header=first == 0)
            groups.write_table(table.to_arrow(), row_group_size=chunk)
    partial.rename(parquet)
