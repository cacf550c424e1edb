"""The functions of cancer.sheaf."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.svm import NuSVC


def spread(batch: pa.RecordBatch, params: Mapping[str, Any]) -> dict[str, pa.Array]:
    """A map. It reads only `power`, so it runs once for each power, whatever else is swept."""
    ratio = pc.divide(batch["worst_radius"], batch["mean_radius"])
    return {"spread": pc.power(ratio, params["power"])}


def classifier(params: Mapping[str, Any]) -> Any:
    """A model. Each kind reads one parameter, and is not multiplied by the other's."""
    if params["kind"] == "trees":
        return ExtraTreesClassifier(n_estimators=params["trees"], random_state=0)
    return NuSVC(nu=params["nu"])
