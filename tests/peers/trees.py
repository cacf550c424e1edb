"""Records scikit-learn's trees and forests, and LightGBM, as a mean of ten seeds."""

import json

import numpy as np
from common import CLASSIFICATION, Case, load, record, start
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

SEEDS = 10
PEERS = {
    "tree": (DecisionTreeClassifier, DecisionTreeRegressor),
    "forest": (RandomForestClassifier, RandomForestRegressor),
    "boost": (LGBMClassifier, LGBMRegressor),
}
SAMPLED = {"subsample": 0.7, "colsample_bytree": 0.6, "reg_lambda": 3, "max_depth": 3}
SMALL = {"num_leaves": 4, "learning_rate": 0.3, "min_child_samples": 8, "n_estimators": 20}
FOR_CLASSES = [
    ("tree", {}),
    ("tree", {"criterion": "entropy", "max_depth": 4, "min_samples_leaf": 3}),
    ("tree", {"class_weight": "balanced", "min_samples_leaf": 0.02}),
    ("forest", {"n_estimators": 30}),
    ("forest", {"n_estimators": 30, "max_depth": 5, "min_samples_leaf": 2, "max_features": 0.2}),
    ("forest", {"n_estimators": 30, "max_features": "log2", "class_weight": "balanced"}),
    ("boost", {"n_estimators": 15}),
    ("boost", {"n_estimators": 30, **SAMPLED}),
    ("boost", {"class_weight": "balanced", **SMALL}),
]
FOR_NUMBERS = [
    ("tree", {}),
    ("tree", {"max_depth": 3}),
    ("tree", {"criterion": "absolute_error", "max_depth": 4, "min_samples_leaf": 10}),
    ("tree", {"criterion": "poisson", "max_depth": 4, "min_samples_leaf": 10}),
    ("forest", {}),
    ("forest", {"max_depth": 5, "min_samples_leaf": 4, "max_features": 3}),
    ("boost", {}),
    ("boost", SAMPLED),
    ("boost", SMALL),
]
SCORERS = {
    "accuracy": "accuracy",
    "log_loss": "neg_log_loss",
    "rmse": "neg_root_mean_squared_error",
}
GAPS = "derive(s5: case when age % 4 <> 0 then s5 end)"
BANDS = "derive(bmi: 'band ' || cast(floor(bmi / 2) as int))"


def seeds_for(step, settings, metric):
    if step == "boost" and "subsample" not in settings:
        return 1
    # An unpruned tree's error moves by 1% from seed to seed, too much for ten to resolve 1%.
    return 4 * SEEDS if (step, settings, metric) == ("tree", {}, "rmse") else SEEDS


def written(step, settings):
    arguments = ", ".join(f"{name}: {json.dumps(value)}" for name, value in settings.items())
    return f"{step}({arguments})"


def score(step, settings, data, metric, seed):
    x, y, folds = data
    extra = {"verbose": -1, "subsample_freq": 1, "n_jobs": 1} if step == "boost" else {}
    model = PEERS[step][metric == "rmse"](**settings, **extra, random_state=seed)
    return abs(cross_val_score(model, x, y, cv=folds, scoring=SCORERS[metric], n_jobs=-1).mean())


def cases(name, begin, data, models, metric):
    """A case for each number of seeds that the models need."""
    for seeds in sorted({seeds_for(*model, metric) for model in models}):
        chosen = {f"m{at}": m for at, m in enumerate(models) if seeds_for(*m, metric) == seeds}
        choices = ", ".join(f"{label}: {written(*model)}" for label, model in chosen.items())
        rows = [
            {"choice": label, metric: np.mean([score(*m, data, metric, s) for s in range(seeds)])}
            for label, m in chosen.items()
        ]
        pipeline = f"{begin} | sweep({choices}) | score({metric})"
        better = 1 if metric == "accuracy" else -1
        yield Case(f"{name} {metric} {seeds}", pipeline, rows, ["choice"], 0.01, better, seeds)


def all_cases():
    for name in CLASSIFICATION:
        yield from cases(name, start(name), load(name), FOR_CLASSES, "accuracy")
        exact = [model for model in FOR_CLASSES if seeds_for(*model, "log_loss") == 1]
        yield from cases(name, start(name), load(name), exact, "log_loss")
    x, y, folds = load("diabetes")
    begin = start("diabetes")
    yield from cases("diabetes", begin, (x, y, folds), FOR_NUMBERS, "rmse")

    x["s5"] = x["s5"].where(x["age"] % 4 != 0)
    begin = begin.replace("| target", f"| {GAPS} | target")
    yield from cases("nulls", begin, (x, y, folds), FOR_NUMBERS[1::2], "rmse")

    x["bmi"] = (x["bmi"] // 2).astype(int).astype("category")
    begin = begin.replace("| target", f"| {BANDS} | target")
    boosted = [model for model in FOR_NUMBERS if model[0] == "boost"]
    yield from cases("categories", begin, (x, y, folds), boosted, "rmse")


record(__file__, all_cases())
