"""`load`: a saved model in a resident `sheaf predict`."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import weakref
from typing import IO

import pyarrow as pa

from . import _arrow, _binary
from ._arrow import TableLike

# A table passes in fewer turns than with the default. Linux gives a user 64 MB of pipes in all.
PIPE_BYTES = 1 << 18
# One block, which is predicted while the next is on its way.
BATCH_ROWS = 8192


class Model:
    """Holds one process until `close`, the end of a `with` block, or its own end.

    Threads may share it, and take turns.
    """

    def __init__(self, path: str | os.PathLike[str], *, allow_programs: bool = False) -> None:
        options = ["--format=arrow", *(["--allow-programs"] if allow_programs else [])]
        # A file, since a pipe that nobody drains would stop the process once it was full.
        self._messages = tempfile.TemporaryFile()
        self._process = subprocess.Popen(
            [_binary.executable(), "predict", *options, "--", os.fspath(path), "-"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._messages,
            pipesize=PIPE_BYTES,
            env=_binary.environment(),
            # Ctrl-C in a terminal or a notebook is for the call in hand, not for an idle model.
            start_new_session=True,
        )
        self._owner, self._turn, self._shown = os.getpid(), threading.Lock(), 0
        self._end = weakref.finalize(self, _end, self._process, self._messages, self._owner)
        # Only a process that has opened its model answers.
        self._exchange(pa.table({}))

    def predict(self, table: TableLike) -> pa.Table:
        """The table, with `prediction` and, where the model has them, `probability_CLASS`."""
        rows = _arrow.as_arrow(table)
        added = self._exchange(rows)
        if error := (added.schema.metadata or {}).get(b"error"):
            raise _binary.RunError(error.decode())
        schema = pa.schema([*rows.schema, *added.schema])
        return pa.Table.from_arrays([*rows.columns, *added.columns], schema=schema)

    def close(self) -> None:
        self._end()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _exchange(self, rows: pa.Table) -> pa.Table:
        if os.getpid() != self._owner:
            raise _binary.SheafError("this model belongs to another process; `load` it here")
        with self._turn:
            process = self._process
            if not self._end.alive or process.stdin is None:
                raise _binary.SheafError("this model is closed; `load` it again")
            try:
                with pa.ipc.new_stream(process.stdin, rows.schema) as writer:
                    writer.write_table(rows, max_chunksize=BATCH_ROWS)
                process.stdin.flush()
                added = pa.ipc.open_stream(process.stdout).read_all()
            except (OSError, pa.ArrowException) as error:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(timeout=1)
                status, printed = process.returncode or 1, self._new_messages() or str(error)
                self.close()
                raise _binary.failure(status, printed) from None
            except BaseException:
                # The next call would take this one's answer for its own.
                self.close()
                raise
            sys.stderr.write(self._new_messages())
            return added

    def _new_messages(self) -> str:
        file = self._messages.fileno()
        new = os.pread(file, os.fstat(file).st_size - self._shown, self._shown)
        self._shown += len(new)
        return new.decode(errors="replace")


def load(path: str | os.PathLike[str], *, allow_programs: bool = False) -> Model:
    """Opens a file that `save` wrote. One that holds a program needs `allow_programs`."""
    return Model(path, allow_programs=allow_programs)


def _end(process: "subprocess.Popen[bytes]", messages: IO[bytes], owner: int) -> None:
    if os.getpid() == owner:
        process.kill()
        with contextlib.suppress(BrokenPipeError), messages, process:
            pass
        process.wait()
