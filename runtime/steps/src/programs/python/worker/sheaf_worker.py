"""A resident Python worker. A message is a list of byte strings; a request's first is JSON.

A conversation opens with an empty string and a fold's tables, if any. That gets no reply.
"""

import atexit
import gc
import inspect
import json
import os
import pickle
import struct
import sys
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import sheaf_models
import sheaf_reads
from sheaf_code import Code, remember
from sheaf_models import Mistake, Rows, Training
from sheaf_reads import Missed, Params
from sheaf_sources import Surroundings, collect

MOST_VERSIONS = 8
MOST_MODELS = 64

Request = dict[str, Any]
Reply = tuple[Any, list[Any]]


def receive(pipe: BinaryIO) -> list[bytes] | None:
    if not (head := pipe.read(8)):
        return None
    (count,) = struct.unpack("<Q", head)
    return [pipe.read(length) for length in struct.unpack(f"<{count}Q", pipe.read(8 * count))]


def send(pipe: BinaryIO, parts: list[Any]) -> None:
    pipe.write(struct.pack(f"<{len(parts) + 1}Q", len(parts), *map(len, parts)))
    pipe.writelines(parts)
    pipe.flush()


def unpacked(part: bytes) -> pa.Table:
    return pa.ipc.open_stream(part).read_all()


def packed(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def rows_of(part: bytes) -> Rows:
    return Rows([column.combine_chunks() for column in unpacked(part).columns])


class Worker:
    def __init__(self) -> None:
        self.versions: dict[str, Code] = {}
        self.surroundings = Surroundings()
        self.open([])

    def open(self, tables: list[bytes]) -> None:
        self.tables = tables
        self.fold: tuple[Training, Rows | None] | None = None

    def serve(self, request: Request, parts: list[bytes]) -> list[Any]:
        call = sheaf_reads.begin(request.get("names", []), request.get("params", {}))
        try:
            outcome, results = getattr(self, request["verb"])(request, *parts)
            reply = {"done": outcome}
        except BaseException as error:
            reply, results = {"failed": explain(error)}, []
        if call.missed:
            reply, results = {"missed": call.missed}, []
        if "done" not in reply and Code.active:
            Code.active.abandon()
        if request.get("is_last"):
            self.open([])
        return [json.dumps({"outcome": reply, "reads": sorted(call.reads)}).encode(), *results]

    def function(self, request: Request, code: bytes) -> Callable[..., Any]:
        text = code.decode()
        version = self.versions.get(text) or Code(**json.loads(text))
        remember(self.versions, text, version, MOST_VERSIONS)
        name, count = request["name"], len(sys.modules)
        user = [name, request.get("params"), request.get("is_probe", False)]
        module = version.enter(json.dumps(user))
        if not gc.isenabled():
            gc.freeze()
            gc.enable()
        if len(sys.modules) != count:
            self.surroundings.notice(set(version.copy.modules))
        if not callable(function := getattr(module, name, None)):
            raise Mistake(f"{version.file.name} has no function `{name}`")
        return function

    def load(self, request: Request) -> Reply:
        """Reads the code, and says what kind of function it has."""
        sources, absent = collect(Path(request["file"]), request["modules"])
        code = json.dumps({"file": request["file"], "sources": sources}, sort_keys=True)
        takes = list(inspect.signature(self.function(request, code.encode())).parameters.values())
        if not takes:
            raise Mistake("the function must take `(batch, params)` or `(params)`")
        is_map = any(
            second.name == "params"
            or (second.default is second.empty and second.kind < second.VAR_POSITIONAL)
            for second in takes[1:2]
        )
        watched = sorted([*absent, *self.surroundings.stamps])
        return {"code": code, "is_map": is_map, "watched": watched}, []

    def map(self, request: Request, code: bytes, rows: bytes) -> Reply:
        (batch,) = pa.ipc.open_stream(rows)
        given = self.function(request, code)(batch, Params())
        adds = isinstance(given, Mapping)
        try:
            table = pa.table(dict(given) if adds else given)
        except (TypeError, ValueError, AttributeError) as error:
            raise Mistake(
                f"a map must return a batch, a table, or a dict of columns; this "
                f"{type(given).__name__} cannot be made a table ({error})"
            ) from None
        if hasattr(given, "index") and "__index_level_0__" in table.column_names:
            table = table.drop_columns("__index_level_0__")
        if table.num_rows != batch.num_rows:
            raise Mistake(
                f"a map must give a row for each row, but it gave {table.num_rows} for "
                f"{batch.num_rows}; to drop rows, give a column of booleans and `filter` on it"
            )
        return adds, [packed(table)]

    def describe(self, request: Request, code: bytes, sample: bytes | None = None) -> Reply:
        """What a model has. One that keeps `params` may read it later, so it is tried on rows."""
        function, params = self.function(request, code), Params()
        kept, traits = weakref.ref(params), sheaf_models.traits(estimator := function(params))
        del params
        if kept() is not None and sample is None:
            return None, []
        if sample is not None:
            # A few rows may well be too few to fit, which says nothing about the real ones.
            with suppress(Exception):
                table = unpacked(sample)
                count, places = table.num_columns - 1, pa.array(range(table.num_rows))
                features = table.select(range(count))
                table = features.append_column("y", places).append_column("at", places)
                training = Training(table, count, unpacked(sample).select([count]))
                fitted = training.fit(lambda: estimator, request)
                for method in sheaf_models.METHODS.values():
                    getattr(estimator, method)(training.rows.matrix(request, fitted))
        return traits, []

    def fit(self, request: Request, code: bytes) -> Reply:
        """Gives the pickled model, or else its answers for the held-out rows."""
        function = self.function(request, code)
        if self.fold is None:
            rows, classes, held_out = self.tables
            count, listed = len(request["columns"]), unpacked(classes) if classes else None
            self.fold = (
                Training(unpacked(rows), count, listed),
                rows_of(held_out) if held_out else None,
            )
        training, asked = self.fold

        def make() -> Any:
            sheaf_models.traits(estimator := function(Params()))
            return estimator

        fitted = training.fit(make, request)
        if asked is None:
            return None, [sheaf_models.pickled(fitted)]
        return None, [answered(fitted, asked, request, gives) for gives in request["wanted"]]

    def predict(self, request: Request, code: bytes, rows: bytes, model: bytes = b"") -> Reply:
        """Gives nothing if it has to be sent the model."""
        self.function(request, code)
        assert Code.active
        models, key = Code.active.copy.models, request["model"]
        if key not in models and not model:
            return None, []
        fitted = remember(models, key, models.get(key) or pickle.loads(model), MOST_MODELS)
        return None, [answered(fitted, rows_of(rows), request, request["gives"])]


def answered(fitted: sheaf_models.Fitted, rows: Rows, request: Request, gives: str) -> pa.Buffer:
    sheaf_models.seed(request["seed"])
    return packed(pa.table({gives: sheaf_models.answer(fitted, rows, request, gives)}))


def explain(error: BaseException) -> str:
    if isinstance(error, (Mistake, Missed)):
        return str(error)
    place = Code.active.place(error) if Code.active else ""
    message = " ".join(f"{type(error).__name__}: {error}".split())
    return f"{message} ({place})" if place else message


def main() -> None:
    # The messages get descriptors of their own. What the user's code prints, even from C, goes to
    # standard error, and what it reads from standard input is empty.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    worker = Worker()
    while message := receive(requests):
        head, *parts = message
        if head:
            send(replies, worker.serve(json.loads(head), parts))
        elif worker.surroundings.have_changed():
            break
        else:
            worker.open(parts)
    # Taking the interpreter apart is slow. Only the user's own open files need closing.
    atexit._run_exitfuncs()
    for version in worker.versions.values():
        for copy in [version.shared, *version.owned.values()]:
            copy.imported = None
            for module in copy.modules.values():
                vars(module).clear()
    os._exit(0)
