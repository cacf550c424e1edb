"""What the scripts share: running sheaf, measuring the whole process, and printing tables."""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

WORKLOADS = Path(__file__).resolve().parent / "workloads"


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str


@dataclass(frozen=True)
class Sheaf:
    """The binary, and the folder of inputs that it runs in."""

    binary: Path
    inputs: Path

    @staticmethod
    def from_arguments(description: str | None) -> "Sheaf":
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("folder", type=Path, help="where prepare.py wrote the inputs")
        parser.add_argument("--sheaf", type=Path, required=True, help="the binary")
        options = parser.parse_args()
        return Sheaf(options.sheaf.resolve(), options.folder.resolve())

    def command(self, *words: str | Path, given: str = "") -> Measured:
        """GNU time starts it, since a child of this process would count this one's memory too."""
        command = ["/usr/bin/time", "--format=%U %S %M", self.binary, *words]
        start = time.perf_counter()
        ran = subprocess.run(command, input=given, capture_output=True, text=True, cwd=self.inputs)
        seconds = time.perf_counter() - start
        if ran.returncode != 0:
            raise RuntimeError(f"sheaf failed on:\n{given}\n{ran.stderr}")
        user, system, kilobytes = map(float, ran.stderr.split()[-3:])
        return Measured(seconds, user + system, kilobytes / 1024, ran.stdout)

    def once(self, pipeline: str, *options: str, command: str = "run") -> Measured:
        return self.command(command, "-", "--no-cache", "--quiet", *options, given=pipeline)

    def median(self, pipeline: str, *options: str, command: str = "run") -> Measured:
        """The middle run of three."""
        runs = [self.once(pipeline, *options, command=command) for _ in range(3)]
        return sorted(runs, key=lambda run: run.seconds)[1]

    def units(self, pipeline: str, *options: str) -> list[dict[str, Any]]:
        """The units of a run, with their statistics."""
        with tempfile.TemporaryDirectory() as scratch:
            stats = Path(scratch) / "stats.json"
            self.once(pipeline, *options, "--stats", str(stats))
            return json.loads(stats.read_text())["units"]

    @contextmanager
    def server(self, *arguments: str) -> Iterator[tuple[int, str]]:
        """Its process id, and the last word that it prints once it is ready."""
        command = [str(self.binary), *arguments]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert process.stderr is not None
                yield process.pid, process.stderr.readline().split()[-1]
            finally:
                process.kill()


def workload(name: str) -> str:
    """A workload's pipeline, printing its result."""
    return (WORKLOADS / f"{name}.sheaf").read_text().replace("| write($out)", "")


def timed(work: Callable[[], object]) -> float:
    """The seconds that it takes."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def header(*names: str) -> None:
    """Starts a Markdown table."""
    print()
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
