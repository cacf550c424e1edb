"""Exact search on one thread and on two: `python branching.py FOLDER --sheaf PATH`."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measure import Sheaf, header, row


def subset_sum(folder: Path) -> str:
    """Weights so large that no filling is exact, so all of the tree has to be ruled out."""
    weights = np.random.default_rng(0).integers(10**16, size=44)
    pl.DataFrame({"weight": weights}).write_csv(folder / "sums.csv")
    search = f"knapsack(weight, weight: weight, capacity: {weights.sum() // 2})"
    return f'read("{folder}/sums.csv") | {search}'


def weak_features(folder: Path) -> str:
    """Every feature explains a little, so the bounds prune late."""
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 60))
    table = pl.DataFrame(x).with_columns(y=x.sum(axis=1) + random.normal(size=len(x)))
    table.write_parquet(folder / "weak.parquet")
    return f'read("{folder}/weak.parquet") | target(y) | best_subset(8) | ridge | fit | inspect'


def main() -> None:
    sheaf = Sheaf.from_arguments(__doc__)
    header("Instance", "One thread", "Two", "Times faster", "Peak MB")
    with tempfile.TemporaryDirectory() as scratch:
        for instance in (subset_sum, weak_features):
            pipeline = instance(Path(scratch))
            one, two = (sheaf.once(pipeline, "--threads", threads) for threads in "12")
            if one.output != two.output:
                raise SystemExit(f"{instance.__name__}: the answers differ")
            times = f"{one.seconds:.2f}", f"{two.seconds:.2f}", f"{one.seconds / two.seconds:.2f}"
            row(instance.__name__, *times, f"{two.megabytes:.0f}")


if __name__ == "__main__":
    main()
