"""Records scikit-learn's scores for `svm` and `svc`."""

from common import CLASSIFICATION, Case, load, record, start
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import make_scorer, recall_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

ALPHAS = (1e-7, 1e-4, 1e-2, 1)
COSTS = (0.1, 10)
KERNELS = ("rbf", "linear", "poly", "sigmoid")


def score(name, model, scoring="accuracy", scaled=True):
    x, y, folds = load(name)
    model = make_pipeline(StandardScaler(), model) if scaled else model
    scorer = make_scorer(recall_score, pos_label=y.max()) if scoring == "recall" else scoring
    return cross_val_score(model, x, y, cv=folds, scoring=scorer).mean()


def begin(name, scaled=True):
    return start(name) + (" | scale(numeric())" if scaled else "")


def svm(name, scaled):
    def row(alpha):
        model = SGDClassifier(alpha=alpha, max_iter=20, tol=None, random_state=0)
        return {"svm.alpha": alpha, "accuracy": score(name, model, scaled=scaled)}

    pipeline = f"{begin(name, scaled)} | svm(alpha: sweep{ALPHAS}) | score(accuracy)"
    rows = list(map(row, ALPHAS))
    return Case(f"svm {name} {scaled=}", pipeline, rows, ["svm.alpha"], tolerance=0.02, better=1)


def svc(name):
    rows = [
        {"svc.kernel": kernel, "svc.C": c, "accuracy": score(name, SVC(kernel=kernel, C=c))}
        for kernel in KERNELS
        for c in COSTS
        # At a high cost the sigmoid kernel has many local optima.
        if kernel != "sigmoid" or c < 1
    ]
    pipeline = f"{begin(name)} | svc(kernel: sweep{KERNELS}, C: sweep{COSTS}) | score(accuracy)"
    return Case(f"svc {name}", pipeline, rows, ["svc.kernel", "svc.C"], tolerance=0.002)


def one(name, step, model, metric, tolerance, scaled=True):
    pipeline = f"{begin(name, scaled)} | {step} | score({metric})"
    rows = [{metric: score(name, model, metric, scaled)}]
    return Case(f"{step} {name}", pipeline, rows, tolerance=tolerance)


def cases():
    for name in CLASSIFICATION:
        yield from (svm(name, True), svm(name, False), svc(name))
    converged = {"alpha": 0.1, "max_iter": 200, "tol": None, "random_state": 0}
    step = "svm(alpha: 0.1, epochs: 200)"
    yield one("cancer", step, SGDClassifier(**converged), "roc_auc", 0.001)
    step = "svm(alpha: 0.1, epochs: 200, class_weight: [malignant: 10])"
    yield one(
        "cancer", step, SGDClassifier(class_weight={"malignant": 10}, **converged), "recall", 0.01
    )

    yield one("cancer", "svc", SVC(), "roc_auc", 1e-4, scaled=False)
    yield one("cancer", 'svc(gamma: "auto", C: 3)', SVC(gamma="auto", C=3), "roc_auc", 1e-4)
    yield one("wine", "svc(gamma: 0.01)", SVC(gamma=0.01), "accuracy", 1e-6, scaled=False)
    step = 'svc(kernel: "poly", degree: 2, coef0: 1.5)'
    yield one("iris", step, SVC(kernel="poly", degree=2, coef0=1.5), "accuracy", 1e-6, scaled=False)
    step = 'svc(C: 0.05, class_weight: "balanced")'
    yield one("cancer", step, SVC(C=0.05, class_weight="balanced"), "recall", 1e-6)


record(__file__, cases())
