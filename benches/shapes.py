"""Each learning step on generated data of five shapes: `python shapes.py FOLDER --sheaf PATH`.

A case reads a file, and fits and scores on a holdout of a fifth. Where sheaf takes over half a
second, scikit-learn (or LightGBM) does the same, and is stopped at three times as long. A time is
the better of two.
`ONLY=pattern` picks cases by shape and steps.
"""

import multiprocessing
import os
import re
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from lightgbm import LGBMClassifier
from measure import Sheaf, header, row
from scipy import sparse
from sklearn import cluster, datasets, decomposition, ensemble, neighbors, svm, tree
from sklearn import feature_selection as selection
from sklearn import linear_model as linear
from sklearn import naive_bayes as bayes
from sklearn import preprocessing as prep
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

SHAPES = {
    "small": (1_000, 10),
    "tall": (2_000_000, 10),
    "wide": (5_000, 2_000),
    "flat": (300, 20_000),
}
SPARSE = (200_000, 50_000)
DENSE, ALL, SHORT = "small tall wide flat", "small tall wide flat sparse", "small wide flat"


def before_ridge(shapes: str, step: str, peer: Any) -> tuple[str, str, str, Any]:
    return shapes, f"{step} | ridge", "r2", make_pipeline(peer, linear.Ridge())


# The shapes, our steps, the metric, and the peer.
CASES = [
    (ALL, "ridge", "r2", linear.Ridge()),
    (ALL, "lasso(alpha: 0.001)", "r2", linear.Lasso(0.001)),
    (ALL, "logistic", "accuracy", linear.LogisticRegression()),
    (ALL, "svm(epochs: 5)", "accuracy", linear.SGDClassifier(max_iter=5, tol=None)),
    (DENSE, 'naive_bayes(kind: "gaussian")', "accuracy", bayes.GaussianNB()),
    ("sparse", "naive_bayes", "accuracy", bayes.MultinomialNB()),
    (ALL, "kmeans(8, max_iter: 30)", "inertia", cluster.KMeans(8, max_iter=30)),
    (ALL, "tree(max_depth: 12)", "accuracy", tree.DecisionTreeClassifier(max_depth=12)),
    (
        ALL,
        "forest(10, max_depth: 12)",
        "accuracy",
        ensemble.RandomForestClassifier(10, max_depth=12, n_jobs=-1),
    ),
    (ALL, "boost(30)", "accuracy", LGBMClassifier(n_estimators=30, verbose=-1)),
    (SHORT, "knn", "accuracy", neighbors.KNeighborsClassifier(n_jobs=-1)),
    (SHORT, "svc", "accuracy", svm.SVC()),
    before_ridge(DENSE, 'impute(numeric(), strategy: "median")', SimpleImputer(strategy="median")),
    before_ridge(DENSE, 'scale(numeric(), method: "robust")', prep.RobustScaler()),
    before_ridge(ALL, "normalize(numeric())", prep.Normalizer()),
    before_ridge(DENSE, "bin(numeric())", prep.KBinsDiscretizer()),
    before_ridge("small tall", "polynomial(numeric())", prep.PolynomialFeatures()),
    before_ridge(ALL, "pca(numeric(), n_components: 5)", decomposition.PCA(5)),
    before_ridge(ALL, "select_best(5)", selection.SelectKBest(selection.f_regression, k=5)),
]


def generate(folder: Path, shape: str) -> Path:
    """Features around eight centres, and a noisy linear function of them as two classes."""
    random = np.random.default_rng(0)
    if shape == "sparse":
        rows, width = SPARSE
        columns = (width * random.random((rows, 30)) ** 3).astype(np.int32)
        places = np.repeat(np.arange(rows, dtype=np.int32), 30), columns.ravel()
        x = sparse.csr_array((random.integers(1, 9, columns.size) / 8, places))
    else:
        rows, width = SHAPES[shape]
        x = random.normal(size=(rows, width))
        x += random.normal(size=(8, width))[random.integers(8, size=rows)]
    value = x @ random.normal(size=x.shape[1])
    label = (value + random.normal(size=rows) * value.std() / 2 > np.median(value)).astype(int)
    if shape == "sparse":
        datasets.dump_svmlight_file(x, label, str(folder / "sparse.libsvm"))
        return folder / "sparse.libsvm"
    pl.DataFrame(x).with_columns(label=label).write_parquet(folder / f"{shape}.parquet")
    return folder / f"{shape}.parquet"


def fit_peer(model: Any, path: Path) -> float:
    start = time.perf_counter()
    if path.suffix == ".libsvm":
        x, y = datasets.load_svmlight_file(path)
        x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
    else:
        table = pl.read_parquet(path)
        x, y = table.drop("label").to_numpy(), table["label"].to_numpy()
    held = len(y) // 5
    model.fit(x[held:], y[held:]).score(x[:held], y[:held])
    return time.perf_counter() - start


def fit_twice(model: Any, path: Path, channel: Any) -> None:
    warnings.simplefilter("ignore")
    channel.send("started")
    for _ in range(2):
        channel.send(fit_peer(model, path))


def peer(model: Any, path: Path, patience: float) -> str:
    context = multiprocessing.get_context("forkserver")
    ours, theirs = context.Pipe()
    process = context.Process(target=fit_twice, args=(model, path, theirs))
    process.start()
    ours.recv()
    times: list[float] = []
    while len(times) < 2 and ours.poll(patience):
        times.append(ours.recv())
    process.kill()
    return f"{min(times):.2f}" if times else f"over {patience:.1f}"


def main() -> None:
    sheaf = Sheaf.from_arguments(__doc__)
    multiprocessing.set_forkserver_preload(["shapes"])
    header("Shape", "Steps", "sheaf", "Peak MB", "Peer")
    for shape in ALL.split():
        wanted = [case[1:] for case in CASES if shape in case[0]]
        wanted = [c for c in wanted if re.search(os.environ.get("ONLY", ""), f"{shape} {c[0]}")]
        with tempfile.TemporaryDirectory() as scratch:
            path = generate(Path(scratch), shape) if wanted else Path()
            for steps, metric, model in wanted:
                split = f'read("{path}") | target(label) | holdout(0.2)'
                runs = [sheaf.once(f"{split} | {steps} | score({metric})") for _ in range(2)]
                run = min(runs, key=lambda run: run.seconds)
                theirs = peer(model, path, 3 * run.seconds) if run.seconds > 0.5 else ""
                name = steps.replace("|", "then")
                row(shape, f"`{name}`", f"{run.seconds:.2f}", f"{run.megabytes:.0f}", theirs)


if __name__ == "__main__":
    main()
