"""Writes scikit-learn's bundled data sets as CSV, each with a seeded `fold` column."""

from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.utils import Bunch

FOLDS = 3


def export(name: str, bundle: Bunch, has_classes: bool) -> None:
    table = bundle.data.rename(columns=lambda c: "_".join(c.replace("/", " ").split()))
    table = table.rename(columns=lambda c: c.removesuffix("_(cm)")).convert_dtypes()
    names = has_classes and name != "digits"
    table["target"] = np.asarray(bundle.target_names)[bundle.target] if names else bundle.target
    splitter = (StratifiedKFold if has_classes else KFold)(FOLDS, shuffle=True, random_state=0)
    folds = np.zeros(len(table), int)
    for fold, (_, held_out) in enumerate(splitter.split(table, bundle.target)):
        folds[held_out] = fold
    table.assign(fold=folds).to_csv(Path(__file__).with_name(f"{name}.csv"), index=False)


if __name__ == "__main__":
    export("iris", datasets.load_iris(as_frame=True), True)
    export("wine", datasets.load_wine(as_frame=True), True)
    export("cancer", datasets.load_breast_cancer(as_frame=True), True)
    export("digits", datasets.load_digits(as_frame=True), True)
    export("diabetes", datasets.load_diabetes(as_frame=True, scaled=False), False)
