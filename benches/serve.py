"""Repeats the figures of docs/serve.md: `python serve.py FOLDER --sheaf PATH`.

Eight clients each run one alpha of the svm workload: one after another, all at once, and through a
server. Then 200 submit at once, and 300 more batches show whether the server grows.
"""

import json
import os
import secrets
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from measure import Sheaf, header, row, workload

ALPHAS = [f"alpha={10 ** (-5 + 4 * n / 7):.3g}" for n in range(8)]
WINDOW = 1.0


def at_once(sheaf: Sheaf, commands: list[list[str]]) -> tuple[float, list[str]]:
    """The seconds until all have ended, and what each printed."""
    start = time.perf_counter()
    processes = [
        subprocess.Popen(
            [sheaf.binary, *words],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            cwd=sheaf.inputs,
        )
        for words in commands
    ]
    outputs = [process.communicate()[0] for process in processes]
    return time.perf_counter() - start, outputs


def resident_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def eight_clients(sheaf: Sheaf, url: str, scratch: Path) -> None:
    pipeline, stats = scratch / "svm.sheaf", scratch / "stats.json"
    pipeline.write_text(workload("svm"))
    common = [[str(pipeline), "--set", "data=fashion.parquet", "--set", one] for one in ALPHAS]
    runs = [["run", *words, "--no-cache"] for words in common]
    submits = [["submit", *words, "--server", url, "--stats", str(stats)] for words in common]
    in_turn, together, served = [], [], []
    for _ in range(3):
        alone = [at_once(sheaf, [words]) for words in runs]
        in_turn.append(sum(seconds for seconds, _ in alone))
        together.append(at_once(sheaf, runs)[0])
        seconds, outputs = at_once(sheaf, submits)
        served.append(seconds - WINDOW)
        if outputs != [output for _, (output,) in alone]:
            raise RuntimeError(f"a client's result differs: {outputs}")
    scans = sum(u["runs"] for u in json.loads(stats.read_text())["units"] if u["kind"] == "scan")
    header("Eight clients", "Scans", "Seconds")
    row("`sheaf run`, one after another", 8, f"{statistics.median(in_turn):.2f}")
    row("`sheaf run`, all at once", 8, f"{statistics.median(together):.2f}")
    row("`sheaf submit`, less the window", scans, f"{statistics.median(served):.2f}")


def crowd(sheaf: Sheaf, url: str, pipeline: Path) -> None:
    pipeline.write_text("read('fashion.parquet') | aggregate(rows: count(*))")
    seconds, outputs = at_once(sheaf, [["submit", str(pipeline), "--server", url]] * 200)
    ends = Counter("told that the queue is full" if "is full" in one else one for one in outputs)
    print(f"\n200 at once, in {seconds:.1f} s: {dict(ends)}")


def growth(sheaf: Sheaf, pid: int, url: str) -> None:
    header("Batches", "Server's MB", "Milliseconds each")
    for hundreds in range(1, 4):
        start = time.perf_counter()
        for n in range(100):
            text = f"read('fashion.parquet') | aggregate(total: sum(label + {hundreds * 100 + n}))"
            sheaf.command("submit", "-", "--server", url, given=text)
        each = (time.perf_counter() - start) * 10
        row(hundreds * 100, f"{resident_megabytes(pid):.0f}", f"{each:.0f}")


def main() -> None:
    sheaf = Sheaf.from_arguments(__doc__)
    os.environ["SHEAF_TOKEN"] = secrets.token_hex()
    serve = ["serve", "--port", "0", "--root", str(sheaf.inputs), "--no-cache", "--window"]
    with tempfile.TemporaryDirectory() as scratch, sheaf.server(*serve, f"{WINDOW}s") as (_, url):
        eight_clients(sheaf, url, Path(scratch))
        crowd(sheaf, url, Path(scratch) / "count.sheaf")
    with sheaf.server(*serve, "0") as (pid, url):
        growth(sheaf, pid, url)


if __name__ == "__main__":
    main()
