"""Records scikit-learn's transforms of held-out rows."""

import re
from functools import partial

import numpy as np
import pandas as pd
from common import CLASSIFICATION, Case, load, record
from scipy import sparse
from sklearn import preprocessing as pre
from sklearn.impute import SimpleImputer
from sklearn.model_selection import LeaveOneOut
from sklearn.pipeline import make_pipeline

# Digits has a constant column, and whole numbers with many ties.
COLUMNS = {
    "iris": ["sepal_length", "sepal_width", "petal_length"],
    "wine": ["alcohol", "magnesium", "proline"],
    "cancer": ["mean_radius", "mean_area", "concavity_error"],
    "digits": ["pixel_2_3", "pixel_0_0", "pixel_3_6"],
    "diabetes": ["age", "sex", "bmi"],
}
SCALERS = {
    "standard": pre.StandardScaler,
    "minmax": pre.MinMaxScaler,
    "maxabs": pre.MaxAbsScaler,
    "robust": pre.RobustScaler,
}
SPARSE_SCALERS = {
    "standard": pre.StandardScaler(with_mean=False),
    "maxabs": pre.MaxAbsScaler(),
    "robust": pre.RobustScaler(with_centering=False),
}
CHECKED_ROWS = 3
NUMBERS = ["a", "b", "c"]

one_hot = partial(pre.OneHotEncoder, handle_unknown="ignore")


def prepare(name):
    """A table of numbers, numbers with holes, and categories."""
    features, target, folds = load(name)
    table = features[COLUMNS[name]].set_axis(NUMBERS, axis=1).astype(float)
    table["id"] = np.arange(1, len(table) + 1)
    table["holes"] = table.a.where(table.id % 3 != 1)
    table["level"] = np.floor(table.a).astype(int)
    # The first row's word is its own, so the fold that holds it out has never seen it.
    word = "w" + table.level.astype(str)
    table["word"] = (
        word.where(table.id > 1, "first").astype(object).where(table.id % 5 != 2, np.nan)
    )
    return table.assign(target=target), folds


def steps(name, step):
    """Reads a data set, with those of `prepare`'s columns that `step` names."""
    a, b, c = COLUMNS[name]
    holes = f"case when id % 3 != 1 then {a} end"
    level = f"cast(floor({a}) as bigint)"
    formulas = {
        "a": a,
        "b": b,
        "c": c,
        "holes": holes,
        "level": level,
        "word": f"case when id = 1 then 'first' when id % 5 != 2 then 'w' || {level} end",
        "v": f"make_array({a}, {b}, {holes})",
        "w": f"make_array({a}, {b})",
    }
    named = [
        f"{column}: {sql}" for column, sql in formulas.items() if column in re.split(r"\W", step)
    ]
    numbered = f'read("{name}.csv") | derive(id: row_number() over ())'
    return f"{numbered} | derive({', '.join(named)}) | target(target)"


def cell(row):
    if sparse.issparse(row):
        row = sparse.csr_array(row).sorted_indices()
        return [{"index": j, "value": cell(x)} for j, x in zip(row.indices, row.data, strict=True)]
    if isinstance(row, np.ndarray):
        return [cell(x) for x in row]
    return None if pd.isna(row) else row if isinstance(row, str) else float(f"{row:.9g}")


def cases(name):
    table, folds = prepare(name)

    def case(step, peer, columns, vector=None):
        """`vector` names the one column that holds all of the peer's output."""
        rows = []
        for training, held_out in folds.split():
            peer.fit(table.loc[training, columns], table.target[training])
            for at in held_out[held_out < CHECKED_ROWS]:
                out = peer.transform(table.loc[[at], columns])
                out = out if sparse.issparse(out) else out[0]
                if vector:
                    values = {vector: cell(out)}
                else:
                    values = dict(zip(peer.get_feature_names_out(), cell(out), strict=True))
                rows.append({"id": at + 1, **values})
        pipeline = f"{steps(name, step)} | folds(by: fold) | {step} | collect"
        return Case(f"{name} {step}", pipeline, rows, ["id"])

    in_vector = ["a", "b", "holes"]
    for method, peer in SCALERS.items():
        yield case(f'scale(a, b, c, holes, method: "{method}")', peer(), [*NUMBERS, "holes"])
        yield case(f'scale(v, method: "{method}")', peer(), in_vector, "v")
    for method, peer in SPARSE_SCALERS.items():
        step = f'one_hot(level) | scale(level, method: "{method}")'
        yield case(step, make_pipeline(one_hot(), peer), ["level"], "level")
    for strategy in ("mean", "median", "most_frequent", "constant"):
        peer = SimpleImputer(strategy=strategy)
        yield case(f'impute(b, holes, strategy: "{strategy}")', peer, ["b", "holes"])
        yield case(f'impute(v, strategy: "{strategy}")', peer, in_vector, "v")
    for strategy in ("most_frequent", "constant"):
        peer = SimpleImputer(strategy=strategy)
        yield case(f'impute(word, strategy: "{strategy}")', peer, ["word"])
    yield case("one_hot(word)", one_hot(), ["word"], "word")
    for option, value in (("min_frequency", 12), ("min_frequency", 0.1), ("max_categories", 3)):
        yield case(
            f"one_hot(word, {option}: {value})", one_hot(**{option: value}), ["word"], "word"
        )
    for norm in ("l1", "l2", "max"):
        yield case(f'normalize(a, b, c, norm: "{norm}")', pre.Normalizer(norm), NUMBERS)
    yield case("bin(a)", pre.KBinsDiscretizer(), ["a"], "a")
    for strategy, bins in (("quantile", 4), ("quantile", 30), ("uniform", 7)):
        step = f'bin(a, b, c, n_bins: {bins}, strategy: "{strategy}", encode: "ordinal")'
        yield case(step, pre.KBinsDiscretizer(bins, encode="ordinal", strategy=strategy), NUMBERS)
    yield case("polynomial(a, b, c)", pre.PolynomialFeatures(), NUMBERS)
    step = "polynomial(w, c, degree: 3, interaction_only: true, include_bias: false)"
    peer = pre.PolynomialFeatures(3, interaction_only=True, include_bias=False)
    yield case(step, peer, NUMBERS, "polynomial")
    peer = make_pipeline(one_hot(), pre.PolynomialFeatures())
    yield case(
        "one_hot(level, word) | polynomial(level, word)", peer, ["level", "word"], "polynomial"
    )
    kind, vector = ("auto", "word") if name in CLASSIFICATION else ("continuous", None)
    for smooth, written in (("auto", '"auto"'), (10, 10)):
        peer = pre.TargetEncoder(smooth=smooth, target_type=kind)
        yield case(f"target_encode(word, smooth: {written})", peer, ["word"], vector)


def cross_fitted(name):
    """Leaving out one row at a time, the inner folds are the same however they are dealt."""
    table, _ = prepare(name)
    out = pre.TargetEncoder(cv=LeaveOneOut()).fit_transform(table[["word"]], table.target)
    rows = [{"id": at + 1, "word": cell(out[at])} for at in range(0, len(table), 7)]
    pipeline = f"{steps(name, 'word')} | target_encode(word, cv: {len(table)})"
    return Case(f"{name} target_encode of training rows", pipeline, rows, ["id"])


if __name__ == "__main__":
    held_out = [case for name in COLUMNS for case in cases(name)]
    record(__file__, [*held_out, cross_fitted("iris"), cross_fitted("wine")])
