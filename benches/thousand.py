"""Each step with 1,000 variants: `python thousand.py FOLDER --sheaf PATH`.

A case runs on 1,000 and on 100,000 generated rows, here and on two one-slot workers over loopback.
The peer is a loop over scikit-learn, LightGBM or DuckDB, with its rows already in memory. It takes
the variants in a shuffled order for a second, and its time for all of them is worked out from that.
`ONLY=pattern` picks cases by their steps.
"""

import os
import random
import re
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import polars as pl
from cluster import loopback
from lightgbm import LGBMClassifier
from measure import Sheaf, header, row
from sklearn import cluster, ensemble, neighbors, svm, tree
from sklearn import linear_model as linear
from sklearn import naive_bayes as bayes
from sklearn import preprocessing as prep
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

ROWS = (1_000, 100_000)
VARIANTS = 1_000
NUMBERS = [f"x{at}" for at in range(10)]
SWEEPS = "param n = range(1, 1000, 1)\nparam r = logspace(1e-3, 1, 1000)"

# A peer is given the rows, and then one variant's `n` and `r`.
Peer = Callable[[pl.DataFrame], Callable[[int, float], object]]
# Our steps, the peer, and whether to try it on many rows.
Case = tuple[str, Peer, bool]


def query(steps: str, sql: str) -> Case:
    def peer(rows: pl.DataFrame) -> Callable[[int, float], object]:
        database = duckdb.connect()
        database.from_arrow(rows.to_arrow()).create("input")
        return lambda n, r: database.execute(sql.format(n=n, r=r)).fetchall()

    return steps, peer, True


def learner(
    steps: str,
    model: Callable[[int, float], Any],
    columns: list[str] = NUMBERS,
    metric: str = "accuracy",
    many: bool = True,
) -> Case:
    def peer(rows: pl.DataFrame) -> Callable[[int, float], object]:
        x = rows["text"].to_list() if columns == ["text"] else rows[columns].to_numpy()
        y, held = rows["label"].to_numpy(), len(rows) // 5
        return lambda n, r: model(n, r).fit(x[held:], y[held:]).score(x[:held], y[:held])

    split = f"select(label, {', '.join(columns)}) | target(label) | holdout(0.2)"
    return f"{split} | {steps} | score({metric})", peer, many


CASES = [
    query(
        "filter(x0 > $r) | aggregate(by: city, m: avg(x1))",
        "select city, avg(x1) from input where x0 > {r} group by all",
    ),
    query(
        "filter(x0 > $r) | aggregate(m: median(x1))", "select median(x1) from input where x0 > {r}"
    ),
    query("derive(y: x0 * $r + x1) | aggregate(m: max(y))", "select max(x0 * {r} + x1) from input"),
    query(
        "derive(y: x0 * $r + x1) | sort(y) | limit(3)", "from input order by x0 * {r} + x1 limit 3"
    ),
    query(
        "derive(y: lag(x0, $n) over (order by x1)) | aggregate(m: avg(y))",
        "select avg(y) from (select lag(x0, {n}) over (order by x1) as y from input)",
    ),
    query("sample($r) | aggregate(m: avg(x0))", "select avg(x0) from input where random() < {r}"),
    query(
        "filter(x0 > $r) | distinct(city) | aggregate(m: count(*))",
        "select count(distinct city) from input where x0 > {r}",
    ),
    query(
        "filter(x0 > $r) | join(input | distinct(city), on: city) | aggregate(m: avg(x1))",
        "select avg(x1) from input join (select distinct city from input) using (city) "
        "where x0 > {r}",
    ),
    query(
        'sql("select avg(x1) from input where x0 > $r")', "select avg(x1) from input where x0 > {r}"
    ),
    learner("ridge(alpha: $r)", lambda _, r: linear.Ridge(r), metric="r2"),
    learner("lasso(alpha: $r)", lambda _, r: linear.Lasso(r), metric="r2"),
    learner("filter(x0 > $r) | ridge", lambda *_: linear.Ridge(), metric="r2"),
    learner("derive(y: abs(x0 - $r)) | ridge", lambda *_: linear.Ridge(), metric="r2"),
    learner("logistic(C: $r)", lambda _, r: linear.LogisticRegression(C=r), metric="roc_auc"),
    learner("logistic | threshold($r)", lambda *_: linear.LogisticRegression()),
    learner(
        "svm(alpha: $r, epochs: 5)",
        lambda _, r: linear.SGDClassifier(alpha=r, max_iter=5, tol=None),
    ),
    learner('naive_bayes(alpha: $r, kind: "bernoulli")', lambda _, r: bayes.BernoulliNB(alpha=r)),
    learner("kmeans(8, tol: $r)", lambda _, r: cluster.KMeans(8, tol=r), metric="inertia"),
    learner(
        "tree(min_samples_leaf: $n)",
        lambda n, _: tree.DecisionTreeClassifier(min_samples_leaf=n),
        many=False,
    ),
    learner(
        "forest($n, max_depth: 6)",
        lambda n, _: ensemble.RandomForestClassifier(n, max_depth=6, n_jobs=-1),
        many=False,
    ),
    learner("boost($n)", lambda n, _: LGBMClassifier(n_estimators=n, verbose=-1)),
    learner(
        "boost(10, learning_rate: $r)",
        lambda _, r: LGBMClassifier(n_estimators=10, learning_rate=r, verbose=-1),
        many=False,
    ),
    learner(
        "knn(range(1, 500, 1), weights: sweep('uniform', 'distance'))",
        lambda n, _: neighbors.KNeighborsClassifier((n + 1) // 2),
        many=False,
    ),
    learner("svc(C: $r)", lambda _, r: svm.SVC(C=r), many=False),
    learner(
        "one_hot(categorical(), min_frequency: $n) | ridge",
        lambda n, _: make_pipeline(
            prep.OneHotEncoder(min_frequency=n, handle_unknown="ignore"), linear.Ridge()
        ),
        ["city"],
        "r2",
    ),
    learner(
        "target_encode(categorical(), smooth: $r) | ridge",
        lambda _, r: make_pipeline(prep.TargetEncoder(smooth=r), linear.Ridge()),
        ["city"],
        "r2",
    ),
    learner(
        "tfidf(text, max_features: $n) | naive_bayes",
        lambda n, _: make_pipeline(TfidfVectorizer(max_features=n), bayes.MultinomialNB()),
        ["text"],
    ),
]


def generate(rows: int) -> pl.DataFrame:
    """Ten numbers, a category, six words, and two classes that follow the numbers noisily."""
    draw = np.random.default_rng(rows)
    x = draw.normal(size=(rows, len(NUMBERS)))
    words = (5000 * draw.random((rows, 6)) ** 3).astype(int)
    return pl.DataFrame(x, schema=NUMBERS).with_columns(
        label=(x @ draw.normal(size=len(NUMBERS)) + draw.normal(size=rows) > 0).astype(int),
        city=pl.Series([f"city {at}" for at in draw.integers(50, size=rows)]),
        text=pl.Series([" ".join(f"w{word}" for word in six) for six in words]),
    )


def estimate(one: Callable[[int, float], object]) -> float:
    variants = list(enumerate(np.geomspace(1e-3, 1, VARIANTS).tolist(), start=1))
    random.Random(0).shuffle(variants)
    start, done = time.perf_counter(), 0
    while done < VARIANTS and (done < 3 or time.perf_counter() - start < 1):
        one(*variants[done])
        done += 1
    return (time.perf_counter() - start) * VARIANTS / done


def main() -> None:
    sheaf = Sheaf.from_arguments(__doc__)
    warnings.simplefilter("ignore")
    header("Rows", "Steps", "sheaf", "Peak MB", "On a cluster", "Peer")
    with tempfile.TemporaryDirectory() as scratch, loopback(sheaf) as (remote, _):
        for count in ROWS:
            rows, path = generate(count), Path(scratch) / f"{count}.parquet"
            rows.write_parquet(path)
            for steps, peer, many in CASES:
                if (many or count == ROWS[0]) and re.search(os.environ.get("ONLY", ""), steps):
                    pipeline = f'{SWEEPS}\ninput = read("{path}")\ninput | {steps}'
                    here, there = sheaf.median(pipeline), sheaf.once(pipeline, *remote)
                    if here.output != there.output:
                        raise RuntimeError(f"the cluster's result differs for {steps}")
                    name = steps.split("holdout(0.2) | ")[-1].replace("|", "then")
                    cells = f"{here.seconds:.2f}", f"{here.megabytes:.0f}", f"{there.seconds:.2f}"
                    row(f"{count:,}", f"`{name}`", *cells, f"{estimate(peer(rows)):.1f}")


if __name__ == "__main__":
    main()
