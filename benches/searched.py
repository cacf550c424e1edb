"""The models that programs.py sweeps. As a script, it gives GridSearchCV's seconds and scores."""

import sys
import time
from collections.abc import Mapping
from typing import Any

from sklearn.ensemble import ExtraTreesClassifier
from sklearn.naive_bayes import MultinomialNB


def trees(params: Mapping[str, Any]) -> Any:
    return ExtraTreesClassifier(n_estimators=10, min_samples_leaf=params["p"], random_state=0)


def bayes(params: Mapping[str, Any]) -> Any:
    return MultinomialNB(alpha=params["p"])


def main() -> None:
    import pandas as pd
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.model_selection import GridSearchCV, PredefinedSplit
    from sklearn.pipeline import Pipeline

    name, data, target, *values = sys.argv[1:]
    start = time.perf_counter()
    table = pd.read_csv(data) if data.endswith(".csv") else pd.read_parquet(data)
    x = table.drop(columns=[target, "fold"]).squeeze(axis="columns").to_numpy()
    models = [globals()[name]({"p": float(p) if "." in p else int(p)}) for p in values]
    first = [("words", TfidfVectorizer())] if x.ndim == 1 else []
    search = GridSearchCV(
        Pipeline([*first, ("model", models[0])]),
        {"model": models},
        cv=PredefinedSplit(table["fold"]),
        n_jobs=-1,
        refit=False,
    )
    scores = search.fit(x, table[target].to_numpy()).cv_results_["mean_test_score"]
    print(time.perf_counter() - start, *scores)


if __name__ == "__main__":
    main()
