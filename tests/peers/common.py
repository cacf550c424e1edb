"""What the recording scripts share. They need benches/requirements.txt."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pandas as pd
from sklearn.model_selection import PredefinedSplit

DATA = Path(__file__).parents[2] / "examples" / "data"
CLASSIFICATION = ("iris", "wine", "cancer", "digits")


@dataclass
class Case:
    """A pipeline, run in examples/data, and the rows that it must give.

    A row is found by its `keys`, or without them by its place. Each of its values must be within
    `tolerance` (relative, for values above 1) of ours; with `better` at +1 or -1, ours may also be
    any amount higher or lower. Ours is the mean over `seeds` runs.
    """

    name: str
    pipeline: str
    rows: list[dict]
    keys: list[str] = field(default_factory=list)
    tolerance: float = 1e-6
    better: int = 0
    seeds: int = 1


def load(name):
    """The features, the `target` column and the splits that `folds(by: fold)` makes."""
    table = pd.read_csv(DATA / f"{name}.csv")
    return table.drop(columns=["target", "fold"]), table["target"], PredefinedSplit(table["fold"])


def start(name):
    """The steps that read a data set as `load` does."""
    return f'read("{name}.csv") | target(target) | folds(by: fold)'


def record(script, cases):
    """Writes the cases beside the script, one to a line."""
    lines = (json.dumps(asdict(case), default=lambda value: value.item()) for case in cases)
    Path(script).with_suffix(".json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
