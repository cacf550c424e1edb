"""Repeats the table of docs/python.md: `python wheel_calls.py FOLDER`, with the wheel installed."""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import sheaf
from measure import header, row, timed, workload
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

FIT = """param out = ""
t | target(late) | scale(numeric()) | logistic | fit | save($out)"""


def milliseconds(call: Callable[[], object], repeats: int = 3) -> str:
    return f"{statistics.median(timed(call) for _ in range(repeats)) * 1000:,.2f}"


def runs(inputs: Path) -> None:
    header("`sheaf.run`", "Table", "Milliseconds")
    lineitem = pq.read_table(inputs / "lineitem.parquet")
    total = "t | aggregate(by: l_returnflag, total: sum(l_quantity))"
    for name, text in [("An aggregate", total), ("Every row back", "t")]:
        for table in [lineitem.slice(0, 1000), lineitem.slice(0, 1_000_000)]:
            size = f"{len(table):,} x {table.num_columns}"
            row(name, size, milliseconds(partial(sheaf.run, text, tables={"t": table})))
    svm, path = workload("svm"), inputs / "fashion.parquet"
    from_file = partial(sheaf.run, svm, {"data": path}, options=["--no-cache"])
    row("The svm workload", "its Parquet file", milliseconds(from_file))
    tables = {"t": pd.read_parquet(path)}
    from_frame = partial(sheaf.run, svm.replace("read($data)", "t"), tables=tables)
    row("The svm workload", "pandas, 60,000 x 786", milliseconds(from_frame))


def predictions(scratch: Path) -> None:
    values = np.random.default_rng(0).normal(size=(1_000_000, 20))
    frame = pd.DataFrame(values, columns=[f"x{at}" for at in range(20)])
    train = frame.head(10_000)
    late = train["x0"] + train["x1"] > train["x2"] ** 2
    sheaf.run(FIT, {"out": scratch / "late.model"}, {"t": train.assign(late=late)})
    peer = make_pipeline(StandardScaler(), LogisticRegression()).fit(train, late)
    print("\n`load`:", milliseconds(lambda: sheaf.load(scratch / "late.model").close()), "ms")
    header("Rows", "From pyarrow", "From pandas", "scikit-learn's `predict_proba`")
    with sheaf.load(scratch / "late.model") as model:
        for count, repeats in [(1, 200), (1000, 100), (1_000_000, 3)]:
            rows = frame.head(count)
            calls = [(model.predict, pa.table(rows)), (model.predict, rows)]
            calls.append((peer.predict_proba, rows))
            row(f"{count:,}", *(milliseconds(partial(call, x), repeats) for call, x in calls))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where prepare.py wrote the inputs")
    runs(parser.parse_args().folder.resolve())
    with tempfile.TemporaryDirectory() as scratch:
        predictions(Path(scratch))


if __name__ == "__main__":
    main()
