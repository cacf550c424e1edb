"""One fit with no sweep, beside the peer's: `python single.py FOLDER --sheaf PATH`.

Each reads the file, trains on all folds but the first, and scores on that one.
"""

import csv
import time
import warnings
from pathlib import Path
from typing import Any

import polars as pl
from lightgbm import LGBMClassifier
from measure import Sheaf, header, row
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

SCALE = 'scale(numeric(), method: "maxabs")'
COLUMNS = ["month", "day", "sched_dep_time", "sched_arr_time", "dep_delay", "distance", "fold"]
FLIGHTS = f"derive(label: arr_delay > 15) | select(label, {', '.join(COLUMNS)})"


def scaled(model: Any) -> Any:
    return make_pipeline(MaxAbsScaler(), model)


# The file, our steps, the metric, and the peer.
FITS = [
    ("fashion.parquet", f"{SCALE} | logistic", "accuracy", scaled(LogisticRegression())),
    ("fashion.parquet", f"{SCALE} | ridge", "r2", scaled(Ridge())),
    ("fashion.parquet", f"{SCALE} | lasso(alpha: 0.01)", "r2", scaled(Lasso(0.01))),
    (
        "fashion.parquet",
        "pca(numeric(), n_components: 50) | knn",
        "accuracy",
        make_pipeline(PCA(50), KNeighborsClassifier()),
    ),
    ("fashion-9k.parquet", f"{SCALE} | svc", "accuracy", scaled(SVC())),
    ("fashion-9k.parquet", "tree", "accuracy", DecisionTreeClassifier()),
    ("fashion-9k.parquet", "forest", "accuracy", RandomForestClassifier(n_jobs=-1)),
    ("flights.csv", "knn", "accuracy", KNeighborsClassifier(n_jobs=-1)),
    ("flights.csv", "tree", "accuracy", DecisionTreeClassifier()),
    ("flights.csv", "forest(20)", "accuracy", RandomForestClassifier(20, n_jobs=-1)),
    ("flights.csv", "boost", "accuracy", LGBMClassifier(verbose=-1)),
]


def peer(model: Any, path: Path) -> tuple[float, float]:
    start = time.perf_counter()
    if path.suffix == ".csv":
        table = pl.read_csv(path, infer_schema_length=10_000)
        table = table.select(*COLUMNS, label=pl.col("arr_delay") > 15)
    else:
        table = pl.read_parquet(path)
    x = table.drop("label", "fold").cast(pl.Float32).to_numpy(order="c")
    y, held = table["label"].to_numpy(), table["fold"].to_numpy() == 0
    score = model.fit(x[~held], y[~held]).score(x[held], y[held])
    return time.perf_counter() - start, score


def main() -> None:
    sheaf = Sheaf.from_arguments(__doc__)
    warnings.simplefilter("ignore")
    header("Data", "Fit", "sheaf", "Peer", "Score", "Peer's")
    for data, steps, metric, model in FITS:
        table = f'table = read("{data}") | {FLIGHTS if data == "flights.csv" else "skip"}'
        split = "filter(fold > 0) | drop(fold) | target(label) | holdout(table | filter(fold = 0))"
        run = sheaf.once(f"{table}\ntable | {split} | {steps} | score({metric})")
        score = float(next(csv.DictReader(run.output.splitlines()))[metric])
        seconds, theirs = peer(model, sheaf.inputs / data)
        name = steps.removeprefix(f"{SCALE} | ").replace("|", "then")
        cells = f"{run.seconds:.2f}", f"{seconds:.2f}", f"{score:.4f}", f"{theirs:.4f}"
        row(data, f"`{name}`", *cells)


if __name__ == "__main__":
    main()
