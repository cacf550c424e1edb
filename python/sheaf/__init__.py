"""Runs sheaf pipelines, and their saved models, on pandas, Polars and pyarrow tables."""

from ._binary import CompileError, RunError, SheafError, VariantWarning
from ._model import Model, load
from ._run import Plan, Result, Sweep, plan, run, sweep

__all__ = [
    "CompileError",
    "Model",
    "Plan",
    "Result",
    "RunError",
    "SheafError",
    "Sweep",
    "VariantWarning",
    "load",
    "plan",
    "run",
    "sweep",
]
