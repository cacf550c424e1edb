"""Records trees.json: scikit-learn's trees and forests and LightGBM, as a mean of ten seeds.

sheaf's figure is a mean of ten seeds too, so `tests/trees.rs` reads these cases.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from common import CLASSIFICATION, DATA, load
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
    ("forest", {"n_estimators": 40}),
    ("forest", {"n_estimators": 40, "max_depth": 5, "min_samples_leaf": 2, "max_features": 0.2}),
    ("forest", {"n_estimators": 40, "max_features": "log2", "class_weight": "balanced"}),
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


def case(data, step, settings, gaps=False):
    """`gaps` adds what boosting takes as it is: nulls, and a column of text."""
    x, y, folds = load(data)
    is_number = data == "diabetes"
    if gaps:
        x["s5"] = x["s5"].where(x["age"] % 4 != 0)
        if step == "boost":
            x["bmi"] = pd.Categorical("band " + (x["bmi"] // 2).astype(int).astype(str))
    extra = {"verbose": -1, "subsample_freq": 1, "n_jobs": 1} if step == "boost" else {}
    metrics = {"rmse": "neg_root_mean_squared_error"} if is_number else {"accuracy": "accuracy"}
    if step == "boost" and not is_number:
        metrics["log_loss"] = "neg_log_loss"
    # Without sampling, LightGBM draws nothing.
    seeds = SEEDS if step != "boost" or "subsample" in settings else 1
    models = [PEERS[step][is_number](**settings, **extra, random_state=s) for s in range(seeds)]
    scores = [cross_validate(model, x, y, cv=folds, scoring=metrics) for model in models]
    arguments = ", ".join(f"{name}: {json.dumps(value)}" for name, value in settings.items())
    return {
        "data": data,
        "gaps": gaps,
        "model": f"{step}({arguments})",
        "scores": {m: abs(float(np.mean([s[f"test_{m}"] for s in scores]))) for m in metrics},
    }
