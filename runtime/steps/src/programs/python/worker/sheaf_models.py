"""Arrow columns as what an estimator takes, and its answers as sheaf's columns."""

import pickle
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

METHODS = {
    "prediction": "predict",
    "probabilities": "predict_proba",
    "decisions": "decision_function",
}


class Mistake(Exception):
    """What the user's code gave cannot be used. The message says it all."""


@dataclass
class Fitted:
    """A saved model holds this, pickled, so its name and its fields are part of their format."""

    estimator: Any
    # How many entries each column had in training.
    widths: list[int]
    classes: np.ndarray | None
    is_dense: bool = False


def seed(number: int) -> None:
    """So that an estimator without a `random_state` gives the same in any batch and any process."""
    random.seed(number)
    np.random.seed(number)


def is_sparse(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) and pa.types.is_struct(kind.value_type)


def is_vector(kind: pa.DataType) -> bool:
    return pa.types.is_nested(kind)


def is_number(kind: pa.DataType) -> bool:
    if is_vector(kind):
        return is_sparse(kind) or is_number(kind.value_type)
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(is_kind(kind) for is_kind in kinds)


def values(array: pa.Array) -> np.ndarray:
    if array.null_count or pa.types.is_decimal(array.type):
        array = array.cast(pa.float64(), safe=False) if is_number(array.type) else array
    return array.to_numpy(zero_copy_only=False)


def labels(array: pa.Array) -> np.ndarray:
    """Text of a fixed width sorts and compares far faster than objects do."""
    return values(array).astype(str) if pa.types.is_string(array.type) else values(array)


def width(array: pa.Array) -> int:
    if is_sparse(array.type):
        return int(values(array.flatten().field(0)).astype(np.int64).max(initial=-1)) + 1
    return len(array.flatten()) // max(len(array), 1) if is_vector(array.type) else 1


def dense(array: pa.Array, name: str, wide: int) -> np.ndarray:
    """A column's rows as a matrix."""
    if is_sparse(array.type):
        return sparse(array, wide).toarray()
    if not is_vector(array.type):
        return values(array)[:, None]
    if (values(array.value_lengths()) != wide).any():
        raise Mistake(f"`{name}` has vectors that are null, or not all of one length")
    return values(array.flatten()).reshape(len(array), wide)


def sparse(array: pa.Array, wide: int) -> Any:
    """An entry past those that training saw has no weight, so it is left out."""
    from scipy.sparse import csr_matrix

    entries, lengths = array.flatten(), values(array.value_lengths().fill_null(0))
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    parts = (values(entries.field(1)), values(entries.field(0)), offsets)
    matrix = csr_matrix(parts, shape=(len(array), max(wide, width(array))))
    return matrix if matrix.shape[1] == wide else matrix[:, :wide]


@dataclass
class Rows:
    """Features, and the forms that they have been asked for in."""

    columns: list[pa.Array]
    order: np.ndarray | slice = field(default_factory=lambda: slice(None))
    forms: dict[Any, Any] = field(default_factory=dict)

    def matrix(self, request: dict[str, Any], fitted: Fitted) -> Any:
        """A copy each time, since an estimator may write to what it is given."""
        key = (*request["columns"], request["as_frame"], fitted.is_dense)
        if key not in self.forms:
            self.forms[key] = self.build(request["columns"], request["as_frame"], fitted)
        return self.forms[key].copy()

    def build(self, names: list[str], as_frame: bool, fitted: Fitted) -> Any:
        columns = list(zip(self.columns, names, fitted.widths, strict=True))
        kinds = [array.type for array in self.columns]
        if not as_frame and kinds == [pa.string()]:
            return values(self.columns[0])[self.order]
        if as_frame or not all(map(is_number, kinds)):
            return frame(columns).iloc[self.order].reset_index(drop=True)
        if any(map(is_sparse, kinds)) and not fitted.is_dense:
            from scipy.sparse import csr_matrix, hstack

            parts = [
                sparse(array, wide)
                if is_sparse(array.type)
                else csr_matrix(dense(array, name, wide))
                for array, name, wide in columns
            ]
            return hstack(parts, format="csr", dtype=np.float64)[self.order]
        parts = [dense(*column) for column in columns]
        kind = np.float32 if all(part.dtype == np.float32 for part in parts) else np.float64
        # Whole columns are copied in runs, and then turned, in the narrowest type that holds them.
        turned = np.concatenate([part.T for part in parts]).T
        return np.ascontiguousarray(np.ascontiguousarray(turned)[self.order], dtype=kind)


def frame(columns: list[tuple[pa.Array, str, int]]) -> Any:
    import pandas as pd

    series = {}
    for array, name, wide in columns:
        if is_vector(array.type) and is_number(array.type):
            entries = enumerate(dense(array, name, wide).T)
            series.update({f"{name}_{at}": entry for at, entry in entries})
        else:
            series[name] = array.to_pandas()
    return pd.DataFrame(series)


class Training:
    """A fold's rows. They come part by part, and are put back in the order of their table: an
    estimator that draws rows then gives what it would outside sheaf."""

    def __init__(self, table: pa.Table, features: int, classes: pa.Table | None) -> None:
        columns = [column.combine_chunks() for column in table.columns]
        target, position, *weight = map(values, columns[features:])
        order = np.argsort(position, kind="stable")
        self.rows = Rows(columns[:features], order)
        self.widths = [width(column) for column in self.rows.columns]
        self.classes = None if classes is None else labels(classes.column(0).combine_chunks())
        self.target = (target if self.classes is None else self.classes[target])[order]
        self.extra = {"sample_weight": weight[0][order]} if weight else {}

    def fit(self, make: Callable[[], Any], request: dict[str, Any]) -> Fitted:
        def attempt(is_dense: bool) -> Fitted:
            seed(request["seed"])
            fitted = Fitted(make(), self.widths, self.classes, is_dense)
            extra = {name: each.copy() for name, each in self.extra.items()}
            fitted.estimator.fit(self.rows.matrix(request, fitted), self.target.copy(), **extra)
            return fitted

        try:
            return attempt(is_dense=False)
        except TypeError as error:
            # These are scikit-learn's words for an estimator that takes no sparse matrix.
            if "dense data is required" not in str(error):
                raise
        return attempt(is_dense=True)


def answer(fitted: Fitted, rows: Rows, request: dict[str, Any], gives: str) -> pa.Array:
    """Class indices, values, or each row's entry for every class, row after row."""
    method, classes, count = METHODS[gives], fitted.classes, len(rows.columns[0])
    found = np.asarray(getattr(fitted.estimator, method)(rows.matrix(request, fitted)))
    if found.ndim not in (1, 2) or len(found) != count:
        raise Mistake(f"`{method}` gave an array of shape {found.shape} for {count} rows")
    found = found.reshape(count, -1)
    if gives == "prediction" or classes is None:
        if found.shape[1] != 1:
            raise Mistake(f"`predict` gave {found.shape[1]} values for each row")
        found = found[:, 0]
        return pa.array(found.astype(np.float64) if classes is None else indices(found, classes))
    own = indices(np.asarray(getattr(fitted.estimator, "classes_", classes)), classes)
    if found.shape[1] == 1 and len(own) == 2:
        found = np.hstack([1 - found if gives == "probabilities" else -found, found])
    if found.shape[1] != len(own):
        raise Mistake(f"`{method}` gave {found.shape[1]} columns for {len(own)} classes")
    full = np.full((count, len(classes)), 0.0 if gives == "probabilities" else np.finfo(float).min)
    full[:, own] = found
    return pa.array(full.ravel())


def indices(found: np.ndarray, classes: np.ndarray) -> np.ndarray:
    places = {label: at for at, label in enumerate(classes.tolist())}
    try:
        return np.array([places[label] for label in found.tolist()], dtype=np.uint32)
    except KeyError as label:
        raise Mistake(
            f"the model predicts {label}, which is no class of the target; "
            'for a regression, write `target(.., task: "regression")`'
        ) from None


def traits(estimator: Any) -> dict[str, Any]:
    if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        raise Mistake(
            f"a function of one argument must return an object with `fit` and `predict`, not "
            f"{type(estimator).__name__}; a map takes two, `(batch, params)`"
        )
    tags = getattr(estimator, "__sklearn_tags__", None)
    kind = tags().estimator_type if tags else getattr(estimator, "_estimator_type", None)
    return {
        "classifies": {"classifier": True, "regressor": False}.get(kind or ""),
        "probabilities": hasattr(estimator, "predict_proba"),
        "decisions": hasattr(estimator, "decision_function"),
    }


def pickled(fitted: Fitted) -> bytes:
    try:
        return pickle.dumps(fitted)
    except (pickle.PicklingError, AttributeError):
        # A lambda, or a class that is defined inside the function, has no name to be found by.
        import cloudpickle

        return cloudpickle.dumps(fitted)
