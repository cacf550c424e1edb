"""Each linear step at ten times the rows: `python growth.py FOLDER --sheaf PATH`."""

import synthetic
from measure import Measured, Sheaf, header, row

ROWS = 200_000
TEXT_ROWS = 100_000
MOST = 12

# It reads every row of a table step's result, and costs almost nothing.
DRAIN = "aggregate(total: sum(y))"
CLASSES = "select(label, matches('x*')) | target(label) | folds(3)"
AMOUNTS = "select(y, matches('x*')) | target(y) | folds(3)"
CITIES = "select(y, city) | target(y) | folds(3)"
TABLES = {
    "filter": f"filter(x0 > 0) | {DRAIN}",
    "derive": f"derive(y: exp(x0) + x1 * x2) | {DRAIN}",
    "sample": f"sample(0.5) | {DRAIN}",
    "split": f"split(0.2, part: 'train', stratify: label) | {DRAIN}",
    "union": f"union(input) | {DRAIN}",
    "distinct": f"distinct(key) | {DRAIN}",
    "aggregate": f"aggregate(by: key, y: avg(y)) | {DRAIN}",
    "join": f"join(keys, on: key) | derive(y: y + mean) | {DRAIN}",
    "sort": f"sort(x0) | {DRAIN}",
    "write CSV": "write('growth-out.csv')",
    "write Parquet": "write('growth-out.parquet')",
    "folds by group": "select(y, x0, key) | target(y) | folds(3, group: key) | ridge | score(r2)",
    "impute": "select(y, gappy) | target(y) | folds(3) | impute(gappy, strategy: 'median')"
    " | ridge | score(r2)",
    "scale": f"{AMOUNTS} | scale(numeric(), method: 'robust') | ridge | score(r2)",
    "normalize": f"{AMOUNTS} | normalize(numeric()) | ridge | score(r2)",
    "bin": f"{AMOUNTS} | bin(numeric()) | ridge | score(r2)",
    "polynomial": f"{AMOUNTS} | polynomial(numeric()) | ridge | score(r2)",
    "pca": f"{AMOUNTS} | pca(numeric(), n_components: 3) | ridge | score(r2)",
    "select_best": f"{AMOUNTS} | select_best(3) | ridge | score(r2)",
    "one_hot": f"{CITIES} | one_hot(city) | ridge | score(r2)",
    "target_encode": f"{CITIES} | target_encode(city) | ridge | score(r2)",
    "ridge": f"{AMOUNTS} | ridge | score(r2)",
    "ridge by key": "select(y, x0, key) | target(y) | folds(3) | ridge(by: key) | score(r2)",
    "lasso": f"{AMOUNTS} | lasso(alpha: 0.01) | score(r2)",
    "logistic": f"{CLASSES} | logistic(C: 0.0001) | score(log_loss)",
    "svm": f"{CLASSES} | svm(epochs: 3) | score(accuracy)",
    "naive_bayes, gaussian": f"{CLASSES} | naive_bayes(kind: 'gaussian') | score(accuracy)",
    "kmeans": "select(matches('x*')) | kmeans(max_iter: 10, tol: 0) | score(inertia)",
    "tree": f"{CLASSES} | tree(max_depth: 6) | score(accuracy)",
    "forest": f"{CLASSES} | forest(4, max_depth: 6) | score(accuracy)",
    "boost": f"{AMOUNTS} | boost(10) | score(r2)",
    "predictions": f"{AMOUNTS} | ridge | predictions | {DRAIN}",
}
TEXTS = {
    "explode": "tokenize(text) | explode(text) | aggregate(letters: sum(length(text)))",
    "naive_bayes, words": "target(label) | folds(3) | tfidf(text) | naive_bayes | score(accuracy)",
    "naive_bayes, pairs of words": "target(label) | folds(3) | tokenize(text, ngrams: 2)"
    " | tfidf(text) | naive_bayes | score(accuracy)",
}
NAMED = "input = read('{file}')\nkeys = input | aggregate(by: key, mean: avg(x0))\n"


def pipelines(times: int) -> dict[str, str]:
    table, text = f"growth-{times}", f"growth-text-{times}.csv"
    named = NAMED.format(file=f"{table}.parquet")
    every = ", ".join(f"x{at}: sum(x{at})" for at in range(8))
    return {
        "read CSV": f"read('{table}.csv') | aggregate({every})",
        "read Parquet": f"read('{table}.parquet') | aggregate({every})",
        **{name: f"{named}input | {steps}" for name, steps in TABLES.items()},
        **{name: f"read('{text}') | {steps}" for name, steps in TEXTS.items()},
    }


def fastest(sheaf: Sheaf, pipeline: str) -> Measured:
    return min((sheaf.once(pipeline) for _ in range(2)), key=lambda run: run.seconds)


def main() -> None:
    sheaf = Sheaf.from_arguments(__doc__)
    for times in (1, 10):
        synthetic.write(sheaf.inputs / f"growth-{times}", synthetic.mixed, times * ROWS, 2_000_000)
        text = synthetic.texts(words=12, exponent=1.25)
        synthetic.write(sheaf.inputs / f"growth-text-{times}", text, times * TEXT_ROWS)
    header("Step", "Seconds", "At 10x the rows", "Times", "Peak MB at 10x")
    larger, steep = pipelines(10), []
    for name, pipeline in pipelines(1).items():
        small, large = fastest(sheaf, pipeline), fastest(sheaf, larger[name])
        ratio = large.seconds / small.seconds
        figures = (
            f"{small.seconds:.3f}",
            f"{large.seconds:.2f}",
            f"{ratio:.1f}",
            f"{large.megabytes:.0f}",
        )
        row(name, *figures)
        steep += [name] if ratio > MOST else []
    if steep:
        raise SystemExit(f"over {MOST} times: {', '.join(steep)}")


if __name__ == "__main__":
    main()
