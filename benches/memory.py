"""Runs on four times `--memory` of data: `python memory.py FOLDER --sheaf PATH [NAME..]`.

Each run must stay within one and a half times the limit, and give the bytes of a run with no limit.
The inputs, which it writes into the folder, take 9 GB; spilling takes up to 10 GB of TMPDIR.
"""

import argparse
import hashlib
from pathlib import Path

import synthetic
from measure import Measured, Sheaf, header, row

# How each table is made, and the bytes of one of its rows in memory.
TABLES = {
    "narrow": (synthetic.numbers(6), 64),
    "wide": (synthetic.numbers(198), 1600),
    "text": (synthetic.texts(words=40, exponent=1.6), 272),
}
RIDGE = "drop(label) | target(y)"
BAYES = "drop(y) | target(label)"
TUNED = "folds(5) | scale(numeric()) | ridge(alpha: sweep(0.1, 10, 1000)) | score(rmse)"
KMEANS = "drop(label, y) | scale(numeric()) | kmeans(n_clusters: sweep(3, 4), max_iter: 10)"
WORDS = "target(label) | folds(3) | tfidf(text) | naive_bayes(alpha: sweep(0.1, 1))"
SORTED = "write('memory-out.parquet')"
RUNS = {
    "ridge": ("narrow.csv", f"{RIDGE} | ridge | fit | inspect"),
    "ridge-best": ("narrow.parquet", f"{RIDGE} | {TUNED} | best | inspect"),
    "ridge-wide": ("wide.parquet", f"{RIDGE} | {TUNED} | best | inspect"),
    "gaussian": (
        "narrow.parquet",
        f"{BAYES} | folds(5) | naive_bayes(kind: 'gaussian') | score(f1_macro)",
    ),
    "gaussian-wide": (
        "wide.csv",
        f"{BAYES} | naive_bayes(kind: 'gaussian') | fit | save('memory-out.model')",
    ),
    "bayes-text": ("text.csv", f"{WORDS} | score(accuracy)"),
    "kmeans": ("narrow.parquet", f"{KMEANS} | score(inertia)"),
    "kmeans-wide": ("wide.parquet", f"{KMEANS} | score(inertia) | best | inspect"),
    "sort": ("narrow.csv", f"sort(x0) | {SORTED}"),
    "sort-wide": ("wide.parquet", f"sort(label, x0 desc) | {SORTED}"),
    "sort-text": ("text.parquet", f"sort(text) | {SORTED}"),
}


def run(sheaf: Sheaf, pipeline: str, *options: str) -> tuple[Measured, bytes]:
    """With a digest of what it printed and wrote."""
    measured = sheaf.once(pipeline, *options)
    digest = hashlib.sha256(measured.output.encode())
    for path in sheaf.inputs.glob("memory-out.*"):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
        path.unlink()
    return measured, digest.digest()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"some of: {', '.join(RUNS)}")
    parser.add_argument("--sheaf", type=Path, required=True, help="the binary")
    parser.add_argument("--megabytes", type=int, default=500, help="the limit")
    options = parser.parse_args()
    sheaf, limit = Sheaf(options.sheaf.resolve(), options.folder.resolve()), options.megabytes
    header("Run", "Input", "Seconds", "Peak MB", "With no limit", "Peak MB", "Same bytes")
    missed = []
    for name in options.names or RUNS:
        file, steps = RUNS[name]
        make, row_bytes = TABLES[Path(file).stem]
        path = sheaf.inputs / f"memory-{limit}-{file}"
        synthetic.write(path.with_suffix(""), make, 4_000_000 * limit // row_bytes)
        pipeline = f"read('{path.name}') | {steps}"
        tight, ours = run(sheaf, pipeline, "--memory", f"{limit}MB")
        free, theirs = run(sheaf, pipeline, "--memory", "1TB")
        # `Measured` counts in units of 2^20 bytes, and `--memory` in millions.
        peaks = [measured.megabytes * 1.048576 for measured in (tight, free)]
        figures = (
            f"{tight.seconds:.1f}",
            f"{peaks[0]:.0f}",
            f"{free.seconds:.1f}",
            f"{peaks[1]:.0f}",
        )
        row(name, file, *figures, "yes" if ours == theirs else "NO")
        missed += [name] if ours != theirs or peaks[0] > 1.5 * limit else []
    if missed:
        raise SystemExit(f"past the limit, or different: {', '.join(missed)}")


if __name__ == "__main__":
    main()
