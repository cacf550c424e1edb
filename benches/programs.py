"""Times `exec` and `python` beside their peers: `python programs.py FOLDER --sheaf PATH`.

It needs mecab and mecab-ipadic-utf8. `ONLY=text` picks the cases with that in their names.
"""

import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import polars as pl
from measure import Sheaf, header, row

HERE = Path(__file__).resolve().parent
LINES, LINES_ONE_BY_ONE = 200_000, 300
WORDS = "tfidf(gloss) |"
# The function, the data, its target, sheaf's own steps, and the swept values.
SWEEPS: list[tuple[str, Path | str, str, str, list[float]]] = [
    ("trees", "fashion-9k.parquet", "label", "", [1, 2, 3, 5, 8, 13, 21, 34]),
    ("trees", HERE.parent / "examples/data/digits.csv", "target", "", [1, 2, 3, 5, 8, 13, 21, 34]),
    (
        "bayes",
        "wordnet.csv",
        "topic",
        WORDS,
        [0.003, 0.006, 0.01, 0.02, 0.04, 0.08, 0.15, 0.3, 0.6, 1.0],
    ),
]


def piped(command: list[str], source: Path, out: Path) -> float:
    start = time.perf_counter()
    with source.open() as given, out.open("w") as taken:
        subprocess.run(command, stdin=given, stdout=taken, check=True)
    return time.perf_counter() - start


def mecab(sheaf: Sheaf, scratch: Path) -> None:
    """Each line is three of the example's sentences, drawn at random."""
    with (HERE.parent / "examples/programs/sentences.csv").open() as file:
        sentences = [record["text"] for record in csv.DictReader(file)]
    draw = random.Random(0)
    lines = ["".join(draw.choices(sentences, k=3)) + "\n" for _ in range(LINES)]
    source, direct, out = scratch / "in.txt", scratch / "direct.txt", scratch / "out.csv"
    source.write_text("".join(lines))
    header("mecab", "sheaf", "One pipe", "A process for each line")
    for args, end, ending in [(["-Owakati"], "", "\n"), ([], ", end: 'EOS'", "\nEOS\n")]:
        command = ["mecab", *args]
        step = f"exec('mecab', args: {args}{end})"
        ours = sheaf.median(f"read('{source}', format: 'lines') | {step} | write('{out}')").seconds
        pipe = median(piped(command, source, direct) for _ in range(3))
        assert "".join(pl.read_csv(out)["line"] + ending) == direct.read_text()
        start = time.perf_counter()
        for line in lines[:LINES_ONE_BY_ONE]:
            subprocess.run(command, input=line.encode(), capture_output=True, check=True)
        each = (time.perf_counter() - start) * LINES / LINES_ONE_BY_ONE
        cells = f"{ours:.2f} s", f"{pipe:.2f} s", f"{each:.0f} s, from {LINES_ONE_BY_ONE} lines"
        row(f"`{' '.join(command)}`", *cells)


def sweep(sheaf: Sheaf, name: str, data: Path | str, target: str, steps: str, grid: list) -> None:
    script, values = HERE / "searched.py", [str(value) for value in grid]
    ours = sheaf.once(
        f"""param p = sweep({", ".join(values)})
        read('{data}') | target({target}) | folds(by: fold) | {steps} python('{script}:{name}')
          | score(accuracy) | sort(p)"""
    )
    start = time.perf_counter()
    command = [sys.executable, str(script), name, str(data), target, *values]
    ran = subprocess.run(command, cwd=sheaf.inputs, capture_output=True, text=True, check=True)
    whole = time.perf_counter() - start
    search, *scores = map(float, ran.stdout.split())
    rows = zip(csv.DictReader(ours.output.splitlines()), scores, strict=True)
    gap = max(abs(float(own["accuracy"]) - score) for own, score in rows)
    cells = f"{ours.seconds:.1f} s", f"{search:.1f} s", f"{whole:.1f} s", f"{gap:.0e}"
    row(f"`{name}` on {Path(data).name}", *cells)


def main() -> None:
    sheaf, only = Sheaf.from_arguments(__doc__), os.environ.get("ONLY", "")
    os.environ["SHEAF_PYTHON"] = sys.executable
    if only in "mecab":
        with tempfile.TemporaryDirectory() as scratch:
            mecab(sheaf, Path(scratch))
    header("Sweep", "sheaf", "GridSearchCV", "With its imports", "Largest gap")
    for case in SWEEPS:
        if only in case[0]:
            sweep(sheaf, *case)


if __name__ == "__main__":
    main()
