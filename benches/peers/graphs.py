"""Peers for the workloads on the mesh."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import igraph
import networkit
import numpy as np
import polars as pl
from joblib import Parallel, delayed
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from .common import CORES

SOURCES = range(1, 240_002, 8_000)
DAMPINGS = np.linspace(0.6, 0.95, 8)
FLOW_SOURCES, SINK = np.arange(1, 210_002, 30_000), 250_000


def edges(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    table = pl.read_csv(path)
    return table["u"].to_numpy() - 1, table["v"].to_numpy() - 1, table["w"].to_numpy().astype(float)


def adjacency(path: Path) -> sparse.csr_array:
    u, v, weight = edges(path)
    size = max(u.max(), v.max()) + 1
    one_way = sparse.csr_array((weight, (u, v)), shape=(size, size))
    return one_way + one_way.T


def paths_usual(path: Path) -> float:
    return float(dijkstra(adjacency(path), indices=[s - 1 for s in SOURCES]).sum())


def paths_networkit(path: Path) -> float:
    u, v, weight = edges(path)
    graph = networkit.GraphFromCoo((weight, (u, v)), int(max(u.max(), v.max())) + 1, weighted=True)
    search = networkit.distance.SPSP(graph, [s - 1 for s in SOURCES]).run()
    return float(search.getDistances(asarray=True).sum())


def pagerank_usual(path: Path) -> float:
    graph = igraph.Graph(np.column_stack(edges(path)[:2]))
    return float(sum(max(graph.pagerank(damping=damping)) for damping in DAMPINGS))


def pagerank_by_hand(path: Path) -> float:
    links = (adjacency(path) > 0).astype(float)
    walk = sparse.csr_array(links / links.sum(axis=0))

    def largest(dampings: np.ndarray) -> float:
        """Every damping is a power series in the same walk."""
        term = np.full(walk.shape[0], 1 / walk.shape[0])
        ranks, weights = np.zeros((len(dampings), len(term))), 1 - dampings
        change = 1.0
        while (weights / (1 - dampings)).max() * change > 1e-6:
            ranks += weights[:, None] * term
            term, previous, weights = walk @ term, term, weights * dampings
            change = np.abs(term - previous).sum()
        ranks += (weights / (1 - dampings))[:, None] * term
        return float(ranks.max(axis=1).sum())

    groups = np.array_split(DAMPINGS, CORES)
    return sum(Parallel(CORES, prefer="threads")(delayed(largest)(group) for group in groups))


def total_flow(u: np.ndarray, v: np.ndarray, weight: np.ndarray, sources: np.ndarray) -> float:
    graph, capacity = igraph.Graph(np.column_stack((u, v))), weight.tolist()
    return sum(graph.maxflow_value(int(source) - 1, SINK - 1, capacity) for source in sources)


def max_flow_usual(path: Path) -> float:
    return total_flow(*edges(path), FLOW_SOURCES)


def max_flow_by_hand(path: Path) -> float:
    """igraph holds Python's lock, so each core has a process."""
    columns, groups = edges(path), np.array_split(FLOW_SOURCES, CORES)
    with ProcessPoolExecutor(CORES, get_context("fork")) as pool:
        parts = [pool.submit(total_flow, *columns, group) for group in groups]
        return sum(part.result() for part in parts)
