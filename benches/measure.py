"""Runs sheaf on a pipeline, and measures the whole process."""

import argparse
import json
import subprocess
import tempfile
import time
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


def workload(name: str) -> str:
    """A workload's pipeline, printing its result."""
    return (WORKLOADS / f"{name}.sheaf").read_text().replace("| write($out)", "")
