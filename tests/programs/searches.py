"""Models for sheaf to sweep. Run as a script, it prints GridSearchCV's scores for one of them."""

import sys

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge, SGDClassifier
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder


def forest(params):
    weights = {"benign": 1, "malignant": 3}
    return RandomForestClassifier(5, max_depth=params["p"], class_weight=weights, random_state=0)


def margin(params):
    return SGDClassifier(alpha=params["p"], random_state=0)


def bayes(params):
    return MultinomialNB(alpha=params["p"])


def words(params):
    return make_pipeline(TfidfVectorizer(), bayes(params))


def named(params):
    columns = make_column_transformer((OneHotEncoder(), ["sex"]), ("passthrough", ["bmi", "bp"]))
    return make_pipeline(columns, Ridge(alpha=params["p"]))


if __name__ == "__main__":
    name, data, target, metric = sys.argv[1:]
    table = pd.read_csv(data)
    x = table.drop(columns=[target, "fold"]).squeeze(axis="columns")
    holder = make_pipeline(Ridge())
    grid = {"ridge": [globals()[name]({"p": p}) for p in (1, 4)]}
    search = GridSearchCV(holder, grid, cv=PredefinedSplit(table["fold"]), scoring=metric)
    print(*abs(search.fit(x, table[target]).cv_results_["mean_test_score"]))
