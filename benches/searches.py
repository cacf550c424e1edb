"""Times `halving` and `refine` beside a grid of 200: `python searches.py FOLDER --sheaf PATH`."""

import csv

from measure import Sheaf, header, row, workload

# For each workload: its metric, and each swept parameter's values in the grid and in a coarse one.
SEARCHES = {
    "svc": (
        "accuracy",
        {
            "C": ("logspace(0.1, 100, 20)", "logspace(0.1, 100, 4)"),
            "gamma": ("logspace(0.001, 0.1, 10)", "logspace(0.001, 0.1, 3)"),
        },
    ),
    "boost": (
        "log_loss",
        {
            "rounds": ("sweep(25, 50, 75, 100, 150)", "sweep(25, 150)"),
            "rate": ("logspace(0.03, 0.3, 8)", "logspace(0.03, 0.3, 3)"),
            "leaves": ("sweep(7, 15, 31, 63, 127)", "sweep(7, 127)"),
        },
    ),
}


def main() -> None:
    sheaf = Sheaf.from_arguments(__doc__)
    header("Model", "Search", "Seconds", "Of the grid's", "Best", "Off the grid's")
    for name, (metric, axes) in SEARCHES.items():
        results = []
        for search in ("grid", "halving", "refine"):
            pipeline = workload(name).replace(f"({metric})", f"({metric}, search: '{search}')")
            settings = [
                f"--set={axis}={values[search == 'refine']}" for axis, values in axes.items()
            ]
            run = sheaf.once(pipeline, *settings)
            best = float(next(csv.DictReader(run.output.splitlines()))[metric])
            results.append((run.seconds, best))
            share, gap = run.seconds / results[0][0], best / results[0][1] - 1
            cells = f"{run.seconds:.1f}", f"{share:.0%}", f"{best:.4f}", f"{gap:+.2%}"
            row(f"`{name}`", search, *cells)


if __name__ == "__main__":
    main()
