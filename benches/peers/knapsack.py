"""Peers for the knapsack workload: the two fastest solvers of OR-Tools for this instance.

Its dynamic programming takes 20 seconds for the largest capacity. Its branch and bound, CBC and
SCIP had proved nothing for that one when both of these had finished.
"""

from functools import partial
from pathlib import Path

import polars as pl
from ortools.algorithms.python.knapsack_solver import KnapsackSolver, SolverType


def total(kind: SolverType, path: Path) -> float:
    items = pl.read_csv(path)

    def best(capacity: int) -> int:
        solver = KnapsackSolver(kind, "knapsack")
        solver.init(items["value"].to_list(), [items["weight"].to_list()], [capacity])
        return int(solver.solve())

    return float(sum(map(best, range(50_000, 250_001, 50_000))))


knapsack_usual = partial(total, SolverType.KNAPSACK_MULTIDIMENSION_CP_SAT_SOLVER)
knapsack_halves = partial(total, SolverType.KNAPSACK_DIVIDE_AND_CONQUER_SOLVER)
