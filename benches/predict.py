"""Times `sheaf predict` beside its peers: `python predict.py FOLDER --sheaf PATH`.

A peer is timed from opening the input to its last written row, with its model already in memory.
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

import lightgbm
import polars as pl
from measure import Sheaf, header, row
from peers.tables import CATEGORIES, encoded, flights
from sklearn.linear_model import LogisticRegression

START = """read("flights.csv") | derive(late: arr_delay > 15) | drop(arr_delay, fold)
    | target(late)"""
MODELS = {
    "logistic": "impute(numeric()) | scale(numeric()) | one_hot(categorical()) | logistic",
    "boost": "boost",
}


def peer_seconds(model: Any, data: Path, out: Path) -> float:
    start = time.perf_counter()
    table = pl.read_csv(data, infer_schema_length=10_000)
    x = table.drop("arr_delay", "fold").cast(dict.fromkeys(CATEGORIES, pl.Categorical))
    chances = model.predict_proba(x.to_pandas())
    added = {"prediction": chances[:, 1] > 0.5, "no": chances[:, 0], "yes": chances[:, 1]}
    table.with_columns(**added).write_csv(out)
    return time.perf_counter() - start


def resident_milliseconds(sheaf: Sheaf, model: Path, data: Path) -> float:
    """The median time from writing a line to reading its answer."""
    command = [str(sheaf.binary), "predict", str(model), "-", "--format", "jsonl"]
    pipe, times = subprocess.PIPE, []
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1) as process:
        assert process.stdin and process.stdout
        for record in (
            pl.read_csv(data, infer_schema_length=10_000).head(2000).iter_rows(named=True)
        ):
            line, start = json.dumps(record) + "\n", time.perf_counter()
            process.stdin.write(line)
            assert "prediction" in process.stdout.readline()
            times.append(time.perf_counter() - start)
    return 1000 * median(times)


def main() -> None:
    sheaf = Sheaf.from_arguments(__doc__)
    data = sheaf.inputs / "flights.csv"
    x, delay, _ = flights(data)
    peers = {
        "logistic": encoded(LogisticRegression(), x),
        "boost": lightgbm.LGBMClassifier(verbose=-1),
    }
    header("Model", "sheaf", "Peer", "Peak MB", "At 10x the rows", "Resident, a row")
    with tempfile.TemporaryDirectory() as scratch:
        model, out, large = (Path(scratch) / name for name in ("m.model", "out.csv", "large.csv"))
        names, rows = data.read_text().split("\n", 1)
        large.write_text(f"{names}\n{rows * 10}")
        for name, steps in MODELS.items():
            sheaf.once(f"{START} | {steps} | fit | save('{model}')")
            runs = [sheaf.command("predict", model, data, "-o", out) for _ in range(3)]
            more = sheaf.command("predict", model, large, "-o", out)
            peer = peers[name].fit(x, delay > 15)
            theirs = median(peer_seconds(peer, data, out) for _ in range(3))
            seconds = f"{median(run.seconds for run in runs):.2f} s", f"{theirs:.2f} s"
            memory = f"{runs[0].megabytes:.0f}", f"{more.megabytes:.0f}"
            resident = resident_milliseconds(sheaf, model, data)
            row(f"`{name}`", *seconds, *memory, f"{resident:.2f} ms")


if __name__ == "__main__":
    main()
