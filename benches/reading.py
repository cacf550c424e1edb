"""Times the readers beside their peers: `python reading.py FOLDER --sheaf PATH`.

sheaf's time is that of its whole process. A peer's leaves out starting Python and importing it.
"""

import tempfile
import time
from pathlib import Path
from statistics import median

import duckdb
from measure import Measured, Sheaf, header, row, timed
from sklearn.datasets import load_svmlight_file

RUNS = 7


def show(task: str, ours: Measured, peer: str, theirs: float) -> None:
    times = f"{ours.seconds:.2f} s", f"{ours.megabytes:.0f}", peer, f"{theirs:.2f} s"
    row(task, *times, f"{ours.seconds / theirs:.2f}")


def csv_to_parquet(sheaf: Sheaf, scratch: Path) -> None:
    ours, theirs = scratch / "sheaf.parquet", scratch / "duckdb.parquet"
    copy = f"copy (from '{sheaf.inputs / 'flights.csv'}') to '{theirs}'"
    runs, peer = [], []
    for _ in range(RUNS):
        runs.append(sheaf.once(f"read('flights.csv') | write('{ours}')"))
        with duckdb.connect() as connection:
            peer.append(timed(lambda: connection.execute(copy)))
    differing = f"(from '{ours}' except all from '{theirs}') union all "
    differing += f"(from '{theirs}' except all from '{ours}')"
    assert not duckdb.sql(differing).fetchall(), "the two files hold different rows"
    middle = sorted(runs, key=lambda run: run.seconds)[RUNS // 2]
    show("flights.csv to Parquet", middle, "DuckDB", median(peer))


def libsvm(sheaf: Sheaf) -> None:
    ours = sheaf.median("read('fashion.libsvm') | aggregate(entries: sum(cardinality(features)))")
    start = time.perf_counter()
    features, _ = load_svmlight_file(str(sheaf.inputs / "fashion.libsvm"))
    theirs = time.perf_counter() - start
    assert int(ours.output.split()[-1]) == features.nnz
    show("Every entry of fashion.libsvm", ours, "scikit-learn", theirs)


def main() -> None:
    sheaf = Sheaf.from_arguments(__doc__)
    header("Task", "sheaf", "Peak MB", "Peer", "Its time", "Ratio")
    with tempfile.TemporaryDirectory() as scratch:
        csv_to_parquet(sheaf, Path(scratch))
    libsvm(sheaf)


if __name__ == "__main__":
    main()
