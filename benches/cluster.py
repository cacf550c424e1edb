"""Repeats the tables of docs/cluster.md: `python cluster.py FOLDER --sheaf PATH`.

It starts a scheduler and two one-slot workers on loopback, and runs the svm workload on them.
"""

import json
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from measure import Sheaf, header, row, workload

SVM = workload("svm")


@contextmanager
def loopback(sheaf: Sheaf) -> Iterator[tuple[list[str], list[int]]]:
    """The options that run on a scheduler with two one-slot workers, and their process ids."""
    os.environ["SHEAF_TOKEN"] = secrets.token_hex()
    with ExitStack() as stack:
        store = stack.enter_context(tempfile.TemporaryDirectory())
        scheduler, url = stack.enter_context(sheaf.server("scheduler", "--port", "0"))
        worker = ["worker", "--scheduler", url, "--slots", "1"]
        workers = [stack.enter_context(sheaf.server(*worker))[0] for _ in range(2)]
        yield ["--cluster", url, "--store", store], [scheduler, *workers]


def cpu_so_far(pids: list[int]) -> float:
    fields = [Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split() for pid in pids]
    return sum(int(own[11]) + int(own[12]) for own in fields) / os.sysconf("SC_CLK_TCK")


def sweep(variants: int) -> list[str]:
    return ["--set", f"alpha=logspace(1e-5, 1e-1, {variants})"]


def shuffle(units: list[dict[str, Any]]) -> dict[str, Any]:
    return next(unit for unit in units if (unit["kind"], unit["step"]) == ("shuffle", "svm"))


def timings(sheaf: Sheaf, cluster: list[str], servers: list[int]) -> None:
    header("Run", "Seconds", "Client's CPU seconds", "Servers' CPU seconds")
    outputs = set()
    for name, options in [("Local", []), ("Cluster", cluster)]:
        before = cpu_so_far(servers)
        run = sheaf.median(SVM, *options)
        served = (cpu_so_far(servers) - before) / 3
        row(name, f"{run.seconds:.2f}", f"{run.cpu_seconds:.2f}", f"{served:.2f}")
        outputs.add(run.output)
    if len(outputs) > 1:
        raise RuntimeError("the cluster's result differs")


def traffic(sheaf: Sheaf, cluster: list[str]) -> None:
    header("Variants", "`map`: MB asked", "MB moved", "`shuffle`: MB asked", "MB moved")
    for variants in [1, 5, 10, 20]:
        options = [*cluster, *sweep(variants), "--share"]
        units = [shuffle(sheaf.units(SVM, *options, share)) for share in ["map", "shuffle"]]
        row(variants, *(f"{unit[key] / 1e6:,.0f}" for unit in units for key in ["bytes", "moved"]))


def estimates(sheaf: Sheaf, plan: Path) -> None:
    header("Slots", "Bundles", "Seconds", "At shuffle level", "At map level")
    for slots in [10, 30, 100, 300, 1000]:
        options = ["--slots", str(slots), "--for-cluster", *sweep(200), "-o", str(plan)]
        sheaf.once(SVM, *options, command="plan")
        unit = shuffle(json.loads(plan.read_text())["units"])
        seconds = (unit["estimates"][key] for key in ["chosen", "shuffle_level", "map_level"])
        row(f"{slots:,}", unit["bundles"], *(f"{one:.2f}" for one in seconds))


def main() -> None:
    sheaf = Sheaf.from_arguments(__doc__)
    with tempfile.TemporaryDirectory() as scratch, loopback(sheaf) as (cluster, servers):
        timings(sheaf, cluster, servers)
        traffic(sheaf, cluster)
        estimates(sheaf, Path(scratch) / "plan.json")


if __name__ == "__main__":
    main()
