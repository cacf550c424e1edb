"""Records scikit-learn's metrics, of models whose predictions sheaf repeats exactly."""

import numpy as np
from common import CLASSIFICATION, Case, load, record, start
from sklearn import metrics
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.preprocessing import label_binarize

OF_PREDICTIONS = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "f1_macro": lambda y, predicted: metrics.f1_score(y, predicted, average="macro"),
}
OF_ONE_CLASS = {
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "f1": metrics.f1_score,
}
OF_SCORES = {
    "roc_auc": metrics.roc_auc_score,
    "average_precision": metrics.average_precision_score,
}
OF_VALUES = {
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "r2": metrics.r2_score,
}
# Few columns, so that the model errs and many rows have equal scores.
COLUMNS = {
    "iris": ["sepal_length", "sepal_width"],
    "wine": ["magnesium", "alcalinity_of_ash"],
    "cancer": ["mean_texture", "mean_symmetry"],
    "digits": ["pixel_2_5", "pixel_4_4", "pixel_5_2"],
}


def case(name, steps, model, data, figures):
    """`figures(model, features, target)` gives each metric of one fold."""
    features, target, folds = data
    scores = [
        figures(
            model.fit(features.loc[training], target[training]),
            features.loc[held_out],
            target[held_out],
        )
        for training, held_out in folds.split()
    ]
    row = {}
    for metric in scores[0]:
        each = [fold[metric] for fold in scores]
        row |= {metric: np.mean(each), f"{metric}_std": np.std(each)}
    return Case(name, f"{steps} | score({', '.join(scores[0])})", [row])


def of_all_classes(model, features, target):
    predicted = model.predict(features)
    figures = {name: metric(target, predicted) for name, metric in OF_PREDICTIONS.items()}
    if len(model.classes_) == 2:
        figures |= of_class(model.classes_[1])(model, features, target)
    else:
        is_class = label_binarize(target, classes=model.classes_)
        scores = model.predict_proba(features)
        figures |= {name: metric(is_class, scores) for name, metric in OF_SCORES.items()}
    return figures | log_loss(model, features, target)


def of_class(positive):
    def figures(model, features, target):
        actual, predicted = target == positive, model.predict(features) == positive
        scores = model.predict_proba(features)[:, list(model.classes_).index(positive)]
        counted = {name: f(actual, predicted, zero_division=0) for name, f in OF_ONE_CLASS.items()}
        return counted | {name: metric(actual, scores) for name, metric in OF_SCORES.items()}

    return figures


def log_loss(model, features, target):
    return {"log_loss": metrics.log_loss(target, model.predict_proba(features))}


def of_values(model, features, target):
    return {name: metric(target, model.predict(features)) for name, metric in OF_VALUES.items()}


def cases():
    for name in CLASSIFICATION:
        features, target, folds = load(name)
        read = f'read("{name}.csv") | select({", ".join(COLUMNS[name])}, target, fold)'
        rest = 'folds(by: fold) | naive_bayes(kind: "gaussian")'
        few = features[COLUMNS[name]], target, folds
        yield case(name, f"{read} | target(target) | {rest}", GaussianNB(), few, of_all_classes)
        first = min(target)
        steps = f'{read} | target(target, positive: "{first}") | {rest}'
        yield case(f"{name} positive", steps, GaussianNB(), few, of_class(first))
        steps = f"{start(name)} | naive_bayes"
        yield case(f"{name} clipped", steps, MultinomialNB(), (features, target, folds), log_loss)
    for name in ("diabetes", *CLASSIFICATION[:3]):
        features, _, folds = load(name)
        last = features.columns[-1]
        steps = f'read("{name}.csv") | drop(target) | target({last}) | folds(by: fold) | ridge'
        data = features.drop(columns=last), features[last], folds
        yield case(f"{name} regression", steps, Ridge(), data, of_values)


if __name__ == "__main__":
    record(__file__, list(cases()))
