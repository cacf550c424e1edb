"""Checks the cost model: `python bundles.py FOLDER --sheaf PATH`.

For each shape of sweep, it times `--share auto` beside `map` and `shuffle`. `auto` should be within
10% of the faster of the two, and beat both where the best number of bundles lies between them.
"""

import sys

from measure import Sheaf, header, row

LEVELS = ("shuffle", "map")
WIDE = """read("fashion.parquet") | filter(label < {classes}) | target(label) | keep(fold)
    | {split} | scale(numeric(), method: "maxabs")"""
NARROW = """read("flights.csv")
    | derive(late: arr_delay > 15, key: (month * 31 + day + 372 * fold) % {keys})
    | select(late, key, dep_delay, distance, sched_dep_time, sched_arr_time)
    | target(late) | keep(key) | {split} | scale(numeric())"""

# The rows, the groups, the variants, the steps before the model, and the model's `by`.
SHAPES = [
    ("wide", 1, 2, WIDE.format(classes=10, split="holdout(0.2)"), "[]"),
    ("wide", 1, 20, WIDE.format(classes=10, split="holdout(0.2)"), "[]"),
    ("wide", 3, 20, WIDE.format(classes=10, split="folds(3)"), "[]"),
    ("wide", 10, 20, WIDE.format(classes=2, split="folds(10)"), "[]"),
    ("wide", 1, 200, WIDE.format(classes=2, split="holdout(0.5)"), "[]"),
    ("narrow", 1, 50, NARROW.format(keys=1, split="holdout(0.2)"), "[]"),
    ("narrow", 5, 2, NARROW.format(keys=1, split="folds(5)"), "[]"),
    ("narrow", 3, 20, NARROW.format(keys=1, split="folds(3)"), "[]"),
    ("narrow", 100, 10, NARROW.format(keys=50, split="folds(2)"), "key"),
    ("narrow", 1000, 10, NARROW.format(keys=1000, split="holdout(0.2)"), "key"),
]


def main() -> None:
    sheaf = Sheaf.from_arguments(__doc__)
    header("Rows", "Groups", "Variants", "Bundles", "`auto`", "`shuffle`", "`map`")
    worst = 0.0
    for rows, groups, variants, start, by in SHAPES:
        model = f"svm(alpha: logspace(1e-5, 1e-1, {variants}), epochs: 3, by: {by})"
        pipeline = f"{start} | {model} | score(accuracy)"
        bundles = max(unit.get("bundles", 0) for unit in sheaf.units(pipeline))
        auto = sheaf.median(pipeline).seconds
        levels = [sheaf.once(pipeline, "--share", level).seconds for level in LEVELS]
        # A level that is far behind needs no second look.
        levels = [
            once if once > 1.5 * auto else sheaf.median(pipeline, "--share", level).seconds
            for level, once in zip(LEVELS, levels, strict=True)
        ]
        worst = max(worst, auto / min(levels))
        times = [f"{seconds:.2f}" for seconds in (auto, *levels)]
        row(rows, groups, variants, bundles, *times)
    print(f"\nAt worst, auto took {worst:.2f} times the faster level.")
    sys.exit(worst > 1.1)


if __name__ == "__main__":
    main()
