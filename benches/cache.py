"""Repeats the figures of docs/cache.md: `python cache.py FOLDER --sheaf PATH`."""

import os
import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from measure import Sheaf, header, row, workload
from scaling import GROUPS

IRIS = Path(__file__).resolve().parent.parent / "examples" / "data" / "iris.csv"
SMALL = f"""param alpha = logspace(1e-4, 1, 5)
    read("{IRIS}") | target(target) | folds(5) | scale(numeric()) | svm(alpha: $alpha)
    | score(accuracy)"""
KILLED = """scores = read("{inputs}/flights.csv") | target(arr_delay) | folds(by: fold)
      | impute(numeric()) | scale(numeric()) | one_hot(categorical())
      | ridge(alpha: logspace(0.01, 1e5, 8)) | score(rmse)
    scores | write("out/scores.csv")
    winner = scores | best
    winner | save("out/best.model")
    read("{inputs}/flights.csv") | predict(winner) | select(arr_delay, prediction)
      | write("out/rows.csv")"""
KILLS = 50

# A pipeline, how many times to run it, and the setting that adds one value to an axis.
CASES = {
    "svm": (workload("svm"), 5, "alpha=sweep(logspace(1e-5, 1e-1, 20), 0.5)"),
    "boost": (workload("boost"), 1, "leaves=sweep(15, 31, 63)"),
    "bayes": (workload("bayes"), 5, "alpha=sweep(logspace(0.003, 1, 10), 2)"),
    "ridge": (workload("ridge"), 9, "alpha=sweep(logspace(1e-2, 1e5, 20), 3)"),
    "report": (workload("report"), 9, None),
    "5 variants on iris": (SMALL, 51, None),
    "10,000 variants on iris": (SMALL.replace("1, 5)", "1, 10000)"), 5, None),
    "ridge by 100,000 groups": (GROUPS.format(keys=100_000), 3, None),
}


def timings(sheaf: Sheaf, cache: Path) -> None:
    """Runs with and without the cache take turns, and the least time of each counts."""

    def seconds(pipeline: str, *options: str) -> float:
        return sheaf.command("run", "-", "--quiet", *options, given=pipeline).seconds

    header("Run", "`--no-cache`", "Cold", "Unchanged", "One more value", "Kept, MB")
    for name, (pipeline, repeats, more) in CASES.items():
        rounds = []
        for _ in range(repeats):
            shutil.rmtree(cache, ignore_errors=True)
            rounds.append((seconds(pipeline, "--no-cache"), seconds(pipeline), seconds(pipeline)))
        kept = sum(file.stat().st_size for file in cache.glob("*/*")) / 1e6
        times = [f"{min(column):.3f}" for column in zip(*rounds, strict=True)]
        added = f"{seconds(pipeline, '--set', more):.3f}" if more else ""
        row(name, *times, added, f"{kept:.2f}")


def kills(sheaf: Sheaf, cache: Path) -> None:
    folder = cache.parent
    (folder / "killed.sheaf").write_text(KILLED.format(inputs=sheaf.inputs))
    command = [str(sheaf.binary), "run", str(folder / "killed.sheaf"), "--quiet"]

    def finish(*options: str) -> tuple[float, dict[str, bytes]]:
        start = time.perf_counter()
        subprocess.run([*command, *options], check=True)
        seconds = time.perf_counter() - start
        return seconds, {file.name: file.read_bytes() for file in (folder / "out").iterdir()}

    whole, expected = finish("--no-cache")
    moments, reruns, replaced = random.Random(0), 0.0, 0
    for _ in range(KILLS):
        shutil.rmtree(cache, ignore_errors=True)
        for name in expected:
            (folder / "out" / name).write_bytes(b"old")
        with subprocess.Popen(command) as process:
            time.sleep(moments.uniform(0, whole))
            process.kill()
        left = {name: (folder / "out" / name).read_bytes() for name in expected}
        if any(left[name] not in (b"old", expected[name]) for name in expected):
            raise RuntimeError("a kill left a broken output")
        replaced += any(output != b"old" for output in left.values())
        seconds, outputs = finish()
        if outputs != expected:
            raise RuntimeError("a rerun gave other files than an undisturbed run")
        reruns += seconds
    print(
        f"{KILLS} kills, {replaced} of them after the first output: nothing broken or left behind. "
        f"A whole run takes {whole:.2f} s, and a rerun {reruns / KILLS:.2f} s on average."
    )


def main() -> None:
    sheaf = Sheaf.from_arguments(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch) / "cache"
        os.environ["SHEAF_CACHE"] = str(cache)
        timings(sheaf, cache)
        kills(sheaf, cache)


if __name__ == "__main__":
    main()
