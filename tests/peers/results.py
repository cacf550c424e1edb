"""Records scikit-learn's figures for what follows a model: `python results.py`."""

import numpy as np
from common import Case, load, record, start
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import FixedThresholdClassifier, TimeSeriesSplit, cross_val_score
from sklearn.naive_bayes import BernoulliNB, ComplementNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def regression():
    x, y, cv = load("diabetes")
    mae = {"scoring": "neg_mean_absolute_error"}
    logged = TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp)
    steps = start("diabetes").replace("target(target)", "target(target, transform: 'log')")
    rows = [{"mae": -score} for score in cross_val_score(logged, x, y, cv=cv, **mae)]
    yield Case("log target", f"{steps} | ridge | score(mae, per_fold: true)", rows)

    forward = TimeSeriesSplit(4, gap=7)
    steps = 'read("diabetes.csv") | drop(fold) | derive(t: row_number() over ()) | target(target)'
    rows = [{"mae": -score} for score in cross_val_score(Ridge(), x, y, cv=forward, **mae)]
    pipeline = f"{steps} | folds(4, time: t, gap: 7) | ridge | score(mae, per_fold: true)"
    yield Case("time folds", pipeline, rows)

    fitted = Ridge().fit(x, y)
    rows = [{"feature": f, "coefficient": c} for f, c in zip(x.columns, fitted.coef_, strict=True)]
    model = f"{start('diabetes')} | ridge | fit"
    yield Case("coefficients", f"{model} | inspect", rows)
    rows = [{"mae": mean_absolute_error(y[:50], fitted.predict(x[:50]))}]
    yield Case(
        "test set", f'read("diabetes.csv") | limit(50) | predict({model}) | score(mae)', rows
    )


def classification():
    x, y, cv = load("cancer")
    model = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-10, max_iter=1000))
    cut = FixedThresholdClassifier(model, threshold=0.2, pos_label="benign")
    rows = [{"accuracy": cross_val_score(cut, x, y, cv=cv).mean()}]
    steps = start("cancer").replace("target(target)", "target(target, positive: 'benign')")
    pipeline = f"{steps} | scale(numeric()) | logistic | threshold(0.2) | score(accuracy)"
    yield Case("threshold", pipeline, rows)

    x = load("iris")[0]
    centres = KMeans(2, init=x[:2], n_init=1, tol=0).fit(x).cluster_centers_
    steps = 'read("iris.csv") | drop(target, fold) | kmeans(2, init: "first", tol: 0)'
    rows = [{"centre": value} for value in centres.ravel()]
    yield Case("centres", f"{steps} | fit | inspect", rows, tolerance=1e-5)


def bayes():
    """Over a dense column, a sparse one and another dense one, with three classes and with two."""
    x, y, _ = load("iris")
    x = x.assign(size=x["sepal_length"].floordiv(1).astype(int), wide=x["petal_width"] // 1.5)
    sizes = {f"size={size}": x["size"] == size for size in sorted(set(x["size"]))}
    x = x[["sepal_width"]].assign(**sizes, wide=x["wide"]).astype(float)
    table = (
        'read("iris.csv") | derive(size: cast(floor(sepal_length) as int), '
        "wide: floor(petal_width / 1.5)) | select(sepal_width, size, wide, target)"
    )
    kinds = {"multinomial": MultinomialNB, "complement": ComplementNB, "bernoulli": BernoulliNB}
    for kind, without in [(kind, "") for kind in [*kinds, "gaussian"]] + [
        ("complement", "versicolor")
    ]:
        model = kinds[kind](alpha=0.5) if kind in kinds else GaussianNB()
        classes = model.fit(x[y != without], y[y != without]).classes_
        if kind == "gaussian":
            name, figures = "centre", model.theta_
        else:
            name, logs = "coefficient", model.feature_log_prob_
            logs = logs - np.log1p(-np.exp(logs)) if kind == "bernoulli" else logs
            figures = logs[1:] - logs[0] if without else logs - logs.mean(axis=0)
        rows = [
            {"class": label, "feature": feature, name: figure}
            for label, lane in zip(classes[-len(figures) :], figures, strict=True)
            for feature, figure in zip(x.columns, lane, strict=True)
        ]
        steps = f"filter(target != '{without}') | target(target) | one_hot(size)"
        pipeline = f"{table} | {steps} | naive_bayes(0.5, kind: '{kind}') | fit | inspect"
        yield Case(f"{kind} figures of {len(classes)} classes", pipeline, rows)


if __name__ == "__main__":
    record(__file__, [*regression(), *classification(), *bayes()])
