"""Times a run with progress and without: `python progress.py FOLDER --sheaf PATH`.

Both run in a pseudo-terminal, so only `--quiet` differs.
"""

import os
import pty
import subprocess
import time

from measure import Sheaf, header, row, workload

WORKLOADS = ("svm", "bayes", "forest", "boost")
RUNS = 3


def seconds_on_terminal(sheaf: Sheaf, pipeline: str, *options: str) -> float:
    screen, terminal = pty.openpty()
    command = [str(sheaf.binary), "run", "-", "--no-cache", *options]
    start = time.perf_counter()
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=terminal,
        stderr=terminal,
        cwd=sheaf.inputs,
        env={**os.environ, "TERM": "xterm"},
    ) as process:
        assert process.stdin
        process.stdin.write(pipeline.encode())
        process.stdin.close()
        os.close(terminal)
        drain(screen)
    assert process.returncode == 0
    return time.perf_counter() - start


def drain(screen: int) -> None:
    """Reads until the last writer has gone, which Linux reports as an error."""
    with open(screen, "rb", buffering=0) as shown:
        try:
            while shown.read(4096):
                pass
        except OSError:
            pass


def main() -> None:
    sheaf = Sheaf.from_arguments(__doc__)
    header("Workload", "With progress", "`--quiet`")
    for name in WORKLOADS:
        pairs = [
            [seconds_on_terminal(sheaf, workload(name), *options) for options in ([], ["--quiet"])]
            for _ in range(RUNS)
        ]
        shown, quiet = map(min, zip(*pairs, strict=True))
        row(f"`{name}`", f"{shown:.2f} s", f"{quiet:.2f} s")


if __name__ == "__main__":
    main()
