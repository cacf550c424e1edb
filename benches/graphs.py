"""Times large graphs and long loops: `python graphs.py FOLDER --sheaf PATH`."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measure import Sheaf, header, row

VERTICES, EDGES, PATH = 900_000, 5_000_000, 100_000
GRAPH = "graph(from: u, to: v, weight: w)"
PREGEL = """pregel(init: case when vertex = 0 then 0 end,
    send: value + weight, merge: 'min', update: least(value, message))"""

# For each row of the table: a file, and the steps between `read` and `write`.
CASES = {
    "`shortest_paths`": ("large", f"{GRAPH} | shortest_paths(0)"),
    "the same, undirected": ("large", f"{GRAPH[:-1]}, directed: false) | shortest_paths(0)"),
    "the same, text vertices": ("named", f"{GRAPH} | shortest_paths('v0')"),
    "`pagerank`": ("large", f"{GRAPH} | pagerank"),
    "`components`": ("large", f"{GRAPH} | components"),
    "`max_flow`": ("large", f"{GRAPH} | max_flow(0, sink: 1)"),
    "`pregel`, distances": ("large", f"{GRAPH} | {PREGEL}"),
    "`pregel`, a path of 100,000 vertices": ("path", f"{GRAPH} | {PREGEL}"),
}


def write_graphs(folder: Path) -> None:
    random = np.random.default_rng(0)
    u, v = random.integers(0, VERTICES, (2, EDGES))
    large = pl.DataFrame({"u": u, "v": v, "w": random.integers(1, 101, EDGES)})
    large.write_csv(folder / "large.csv")
    named = large.with_columns(pl.format("v{}", end).alias(end) for end in ("u", "v"))
    named.write_csv(folder / "named.csv")
    tails = np.arange(PATH - 1)
    pl.DataFrame({"u": tails, "v": tails + 1, "w": 1}).write_csv(folder / "path.csv")


def main() -> None:
    binary = Sheaf.from_arguments(__doc__).binary
    header("Step", "Seconds", "Peak MB")
    with tempfile.TemporaryDirectory() as scratch:
        sheaf = Sheaf(binary, Path(scratch))
        write_graphs(sheaf.inputs)
        for name, (file, steps) in CASES.items():
            run = sheaf.median(f"read('{file}.csv') | {steps} | write('out.csv')")
            row(name, f"{run.seconds:.2f}", f"{run.megabytes:.0f}")


if __name__ == "__main__":
    main()
