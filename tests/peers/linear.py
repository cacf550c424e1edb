"""Records scikit-learn's held-out scores for the linear models, and its principal components.

Its iterative solvers are run to convergence, so their figures are those of the least objective.
"""

import numpy as np
from common import CLASSIFICATION, Case, load, record, start
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import ElasticNet, LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

ALL = (*CLASSIFICATION, "diabetes")
CHECKED_ROWS = 6
# Each data set's first column, as a weight that is never zero.
WEIGHT = {"iris": "sepal_length", "wine": "alcohol", "cancer": "mean_radius", "diabetes": "age"}


def regressed(name, model):
    """For a regression on a data set of classes, the feature that stands in for the target."""
    stands_in = name in CLASSIFICATION and not isinstance(model, LogisticRegression)
    return load(name)[0].columns[1] if stands_in else None


def scores(name, model, before=(), weigh=False):
    """The mean over the folds of the metrics that suit the model."""
    x, y, folds = load(name)
    if column := regressed(name, model):
        x, y = x.drop(columns=column), x[column]
    found = []
    for training, held_out in folds.split():
        peer = clone(make_pipeline(*before, model))
        own = {f"{peer.steps[-1][0]}__sample_weight": x[WEIGHT[name]][training]} if weigh else {}
        peer.fit(x.iloc[training], y[training], **own)
        asked, truth = x.iloc[held_out], y[held_out]
        if isinstance(model, LogisticRegression):
            loss = log_loss(truth, peer.predict_proba(asked))
            right = accuracy_score(truth, peer.predict(asked))
            found.append({"log_loss": loss, "accuracy": right})
        else:
            error = root_mean_squared_error(truth, peer.predict(asked))
            found.append({"rmse": error})
    return {metric: np.mean([fold[metric] for fold in found]) for metric in found[0]}


def swept(name, step, values, model, scale=True, before=("", ()), weigh=False, tolerance=1e-6):
    """`step` reads `$v`, which takes each of `values`."""
    peers = (*before[1], *[StandardScaler()] * scale)
    rows = [{"v": value, **scores(name, model(value), peers, weigh)} for value in values]
    steps = before[0] + " | scale(numeric())" * scale + f" | {step}"
    column = regressed(name, model(values[0]))
    opening = f'read("{name}.csv")' + (" | drop(target)" if column else "")
    opening += f" | derive(w: {WEIGHT[name]} + 0)" if weigh else ""
    opening += f" | target({column or 'target'}{', weight: w' * weigh}) | folds(by: fold)"
    metrics = ", ".join(list(rows[0])[1:])
    pipeline = f"param v = sweep{tuple(values)}\n{opening}{steps} | score({metrics})"
    return Case(f"{name}{steps}{' weighted' * weigh}", pipeline, rows, ["v"], tolerance)


def ridge(alpha):
    return Ridge(alpha, solver="cholesky") if alpha else LinearRegression(tol=1e-12)


def net(l1_ratio):
    return lambda alpha: ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-12, max_iter=10**6)


def logistic(**settings):
    solver = "saga" if "l1_ratio" in settings else "newton-cholesky"
    settings |= {"solver": solver, "tol": 1e-10, "max_iter": 10**5, "random_state": 0}
    return lambda c: LogisticRegression(C=c, **settings)


def regressions(name):
    for scale in (False, True):
        yield swept(name, "ridge(alpha: $v)", (0, 0.01, 1, 1000), ridge, scale)
    alphas = (0.003, 0.03, 0.3)
    yield swept(name, "lasso(alpha: $v)", alphas, net(1), tolerance=1e-5)
    yield swept(name, "elastic_net(alpha: $v, l1_ratio: 0.3)", alphas, net(0.3))
    if name in WEIGHT:
        yield swept(name, "ridge(alpha: $v)", (1, 1000), ridge, weigh=True)
        yield swept(name, "elastic_net(alpha: $v)", alphas, net(0.5), weigh=True)


def classifications(name):
    yield swept(name, "logistic(C: $v)", (0.01, 1, 10), logistic(), tolerance=1e-4)
    step = "logistic(C: $v, tol: 1e-7, max_iter: 1000)"
    yield swept(name, step, (0.01, 1), logistic(), scale=False)
    step = 'logistic(C: $v, class_weight: "balanced", tol: 1e-6)'
    yield swept(name, step, (0.1, 1), logistic(class_weight="balanced"))
    step = "logistic(C: $v, l1_ratio: 0.5, tol: 1e-7)"
    yield swept(name, step, (0.003, 0.03) if name == "digits" else (0.1, 1), logistic(l1_ratio=0.5))
    if name in WEIGHT:
        first = min(load(name)[1])
        step = f"logistic(C: $v, class_weight: [`{first}`: 3], tol: 1e-6)"
        yield swept(name, step, (0.01, 0.1), logistic(class_weight={first: 3}), weigh=True)


def more_features_than_rows():
    """Wine's 560 terms of up to the third degree."""
    terms = (
        " | scale(numeric()) | polynomial(degree: 3)",
        (StandardScaler(), PolynomialFeatures(3)),
    )
    yield swept("wine", "ridge(alpha: $v)", (0, 1e-6, 100), ridge, False, terms)
    yield swept("wine", "lasso(alpha: $v, tol: 1e-8)", (0.01, 0.1), net(1), False, terms)
    yield swept("wine", "logistic(C: $v, tol: 1e-8)", (0.01, 1), logistic(), False, terms)
    yield components("wine", 5, terms)


def components(name, count, before=("", ())):
    x, _, folds = load(name)
    rows = []
    for training, held_out in folds.split():
        peer = clone(make_pipeline(*before[1], PCA(count, svd_solver="full"))).fit(x.iloc[training])
        for at in held_out[held_out < CHECKED_ROWS]:
            projected = [float(f"{value:.9g}") for value in peer.transform(x.iloc[[at]])[0]]
            rows.append({"id": at + 1, "pca": projected})
    opening = start(name).replace(
        "| target", "| derive(id: row_number() over ()) | keep(id) | target"
    )
    steps = f"{before[0]} | pca(n_components: {count or 'null'})"
    return Case(name + steps, f"{opening}{steps} | collect", rows, ["id"])


def cases():
    for name in ALL:
        yield from regressions(name)
        yield components(name, 3)
        yield components(name, 0.8, (" | scale(numeric())", (StandardScaler(),)))
    for name in CLASSIFICATION:
        yield from classifications(name)
    yield components("cancer", None)
    yield from more_features_than_rows()


if __name__ == "__main__":
    record(__file__, cases())
