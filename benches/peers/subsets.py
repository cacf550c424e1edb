"""Peers for the subset workload. Each tries every subset on one Gram matrix for each fold."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, combinations
from pathlib import Path

import numba
import numpy as np
import polars as pl

from .common import CORES, splits

K = 8
Errors = Callable[[np.ndarray, np.ndarray], np.ndarray]


def held_out_error(path: Path, errors: Errors) -> float:
    table = pl.read_csv(path)
    rows = table.select(pl.exclude("target", "fold"), pl.col("target") == "benign").to_numpy()
    every = chain.from_iterable(combinations(range(rows.shape[1] - 1), K))
    subsets = np.fromiter(every, np.uint8).reshape(-1, K)
    scores = []
    for train, test in splits(table["fold"].to_numpy()):
        best = subsets[errors(np.corrcoef(rows[train].T), subsets).argmin()]
        x = np.column_stack([rows[:, best], np.ones(len(rows))])
        weights = np.linalg.lstsq(x[train], rows[train, -1])[0]
        scores.append(np.sqrt(np.mean((x[test] @ weights - rows[test, -1]) ** 2)))
    return float(np.mean(scores))


def batched(gram: np.ndarray, subsets: np.ndarray) -> np.ndarray:
    def errors(some: np.ndarray) -> np.ndarray:
        side = gram[-1][some]
        weights = np.linalg.solve(gram[some[:, :, None], some[:, None, :]], side[..., None])
        return 1 - np.einsum("ij,ij->i", weights[..., 0], side)

    with ThreadPoolExecutor(CORES) as pool:
        return np.concatenate(list(pool.map(errors, np.array_split(subsets, 1000))))


# With a signature it is compiled on import, which is not timed.
@numba.njit("f8[:](f8[:, :], u1[:, :])", parallel=True, fastmath=True)
def compiled(gram: np.ndarray, subsets: np.ndarray) -> np.ndarray:
    errors, pieces = np.ones(len(subsets)), 64
    for piece in numba.prange(pieces):
        factor, inverse = np.empty((K + 1, K)), np.empty(K)
        for at in range(piece * len(subsets) // pieces, (piece + 1) * len(subsets) // pieces):
            for i in range(K + 1):
                row = np.int64(subsets[at, i]) if i < K else len(gram) - 1
                left = 1.0
                for j in range(i):
                    entry = gram[row, subsets[at, j]]
                    for m in range(j):
                        entry -= factor[i, m] * factor[j, m]
                    factor[i, j] = entry * inverse[j]
                    left -= factor[i, j] ** 2
                if i < K:
                    inverse[i] = 1 / np.sqrt(left)
                else:
                    errors[at] = left
    return errors


def subset_usual(path: Path) -> float:
    return held_out_error(path, batched)


def subset_numba(path: Path) -> float:
    return held_out_error(path, compiled)
