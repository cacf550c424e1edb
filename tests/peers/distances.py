"""Records scikit-learn's scores for `kmeans` and `knn`."""

import numpy as np
from common import CLASSIFICATION, Case, load, record, start
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

CLUSTERS = (2, 7, 20)
NEIGHBOURS = (1, 4, 15)
WEIGHTS = ("uniform", "distance")
METRICS = ("euclidean", "manhattan", "chebyshev", "cosine")


def unlabelled(name):
    return f'read("{name}.csv") | drop(target, fold) | scale(numeric())'


def from_first_rows(name, max_iter, tol):
    x = scale(load(name)[0])

    def row(k):
        model = KMeans(k, init=x[:k], n_init=1, max_iter=max_iter, tol=tol).fit(x)
        figures = {"inertia": model.inertia_, "silhouette": silhouette_score(x, model.labels_)}
        return {"kmeans.n_clusters": k, **figures}

    step = f'kmeans(n_clusters: sweep{CLUSTERS}, init: "first", max_iter: {max_iter}, tol: {tol})'
    pipeline = f"{unlabelled(name)} | {step} | score(inertia, silhouette)"
    return Case(f"{step} {name}", pipeline, list(map(row, CLUSTERS)), ["kmeans.n_clusters"])


def from_many_starts(name, init):
    inertia = KMeans(7, init=init, n_init=20, random_state=0).fit(scale(load(name)[0])).inertia_
    step = f'kmeans(n_clusters: 7, init: "{init}", n_init: 20)'
    pipeline = f"{unlabelled(name)} | {step} | score(inertia)"
    return Case(f"{step} {name}", pipeline, [{"inertia": inertia}], tolerance=0.03, better=-1)


def score(name, scoring, *steps):
    x, y, folds = load(name)
    model = make_pipeline(StandardScaler(), *steps)
    return cross_val_score(model, x, y, cv=folds, scoring=scoring).mean()


def knn(name, model, scoring, metrics):
    keys = ["knn.n_neighbors", "knn.weights", "knn.metric"]
    rows = [
        dict(zip(keys, (k, weights, metric), strict=True))
        | {scoring: score(name, scoring, model(k, weights=weights, metric=metric))}
        for k in NEIGHBOURS
        for weights in WEIGHTS
        for metric in metrics
    ]
    step = f"knn(n_neighbors: sweep{NEIGHBOURS}, weights: sweep{WEIGHTS}, metric: sweep{metrics})"
    pipeline = f"{start(name)} | scale(numeric()) | {step} | score({scoring})"
    return Case(f"knn {name} {scoring}", pipeline, rows, keys)


def on_components():
    def row(n):
        accuracy = score("digits", "accuracy", PCA(n, svd_solver="full"), KNeighborsClassifier())
        return {"pca.n_components": n, "accuracy": accuracy}

    counts = (2, 9, 16, 40)
    steps = f"scale(numeric()) | pca(numeric(), n_components: sweep{counts}) | knn"
    pipeline = f"{start('digits')} | {steps} | score(accuracy)"
    return Case("knn after pca", pipeline, list(map(row, counts)), ["pca.n_components"])


def held_out_inertia():
    x, _, folds = load("wine")
    x = x.to_numpy()
    fits = (
        -KMeans(4, init=x[train][:4], n_init=1).fit(x[train]).score(x[test])
        for train, test in folds.split()
    )
    pipeline = f'{start("wine")} | kmeans(n_clusters: 4, init: "first") | score(inertia)'
    return Case("held-out inertia", pipeline, [{"inertia": np.mean(list(fits))}])


def cases():
    for name in CLASSIFICATION:
        yield from (from_first_rows(name, 3, 0), from_first_rows(name, 300, 0.01))
        yield from (from_many_starts(name, "k-means++"), from_many_starts(name, "random"))
    yield held_out_inertia()
    # Where features take few values, the largest difference often ties, and each library breaks
    # ties its own way.
    untied = ("euclidean", "manhattan", "cosine")
    yield knn("wine", KNeighborsClassifier, "accuracy", untied)
    yield knn("digits", KNeighborsClassifier, "accuracy", untied)
    yield knn("cancer", KNeighborsClassifier, "roc_auc", untied)
    yield knn("cancer", KNeighborsClassifier, "accuracy", METRICS)
    yield knn("diabetes", KNeighborsRegressor, "r2", untied)
    yield on_components()


record(__file__, cases())
