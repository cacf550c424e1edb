"""How time and memory grow: `python scaling.py FOLDER --sheaf PATH`."""

from collections.abc import Iterator

from measure import Measured, Sheaf, header, row, workload

FEATURES = """month, day, sched_dep_time, sched_arr_time, dep_delay, distance,
    temp, humid, wind_speed, precip, pressure, visib"""
RIDGE = """read("flights.csv") | target(arr_delay) | folds(by: fold) | select({columns})
    | impute(numeric()) | scale(numeric()) | ridge | score(rmse)"""
GROUPS = """read("lineitem.parquet") | filter(l_partkey <= {keys})
    | select(l_partkey, l_quantity, l_discount, l_extendedprice)
    | target(l_extendedprice) | holdout(0.2) | ridge(by: l_partkey) | score(rmse)"""


def cases(sheaf: Sheaf) -> Iterator[tuple[str, Measured]]:
    svm, bayes = workload("svm"), workload("bayes")
    ten_folds = svm.replace("folds(by: fold)", "keep(fold) | folds(10)")
    libsvm = svm.replace("folds(by: fold)", "folds(3)").replace(".parquet", ".libsvm")
    yield "svm", sheaf.median(svm)
    yield "svm, 10 folds", sheaf.median(ten_folds)
    yield "svm, 200 alphas", sheaf.once(svm, "--set", "alpha=logspace(1e-5, 1e-1, 200)")
    yield "svm from LIBSVM", sheaf.once(libsvm)
    many = "alpha=logspace(1e-5, 1e-1, 10000)"
    yield "planning 10,000 alphas", sheaf.median(svm, "--set", many, command="plan")
    yield "bayes, 1 smoothing", sheaf.median(bayes, "--set", "alpha=0.1")
    yield "bayes, 10 smoothings", sheaf.median(bayes)
    yield "ridge, 12 features", sheaf.median(RIDGE.format(columns=FEATURES))
    left_out = f"leave_one_out([{FEATURES}])"
    yield "ridge, each left out", sheaf.median(RIDGE.format(columns=left_out))
    for keys in (10_000, 100_000):
        yield f"ridge by {keys:,} groups of 30 rows", sheaf.once(GROUPS.format(keys=keys))


def main() -> None:
    header("Run", "Seconds", "Peak MB")
    for name, run in cases(Sheaf.from_arguments(__doc__)):
        row(name, f"{run.seconds:.2f}", f"{run.megabytes:.0f}")


if __name__ == "__main__":
    main()
