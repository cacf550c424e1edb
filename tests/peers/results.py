"""Records scikit-learn's figures for what follows a model: `python results.py`."""

import numpy as np
from common import Case, load, record, start
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import FixedThresholdClassifier, TimeSeriesSplit, cross_val_score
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


if __name__ == "__main__":
    record(__file__, [*regression(), *classification()])
