"""`run` and `plan`: each is one start of the binary."""

import base64
import datetime
import html
import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import quote

import pyarrow as pa

from . import _arrow, _binary
from ._arrow import TableLike

Source: TypeAlias = str | os.PathLike[str]

SOME_VARIANTS_FAILED = 3
SHOWN_ROWS = 20


@dataclass(frozen=True)
class Sweep:
    """The values that a parameter takes in turn."""

    values: tuple[object, ...]


def sweep(*values: object) -> Sweep:
    """`sweep(..)`, for `params`. A list is one value, as it is in a file."""
    return Sweep(values)


@dataclass(frozen=True)
class Plan:
    """A plan's picture. A notebook shows it."""

    svg: str = field(repr=False)

    def _repr_svg_(self) -> str:
        return self.svg


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The tables that a run printed, and the plan that ran.

    If there is one table, the result stands for it: `pyarrow.table(result)`,
    `polars.DataFrame(result)`, `result.to_pandas()` and `result["accuracy"]` all work.
    """

    tables: list[pa.Table]
    plan: Plan

    @property
    def table(self) -> pa.Table:
        if len(self.tables) != 1:
            raise ValueError(f"the run printed {len(self.tables)} tables, not one; see `.tables`")
        return self.tables[0]

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)

    def __getitem__(self, column: str) -> pa.ChunkedArray:
        return self.table[column]

    def __len__(self) -> int:
        return len(self.table)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(pa.Table, name):
            raise AttributeError(name)
        return getattr(self.table, name)

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.tables)) or "no table was printed"

    def _repr_html_(self) -> str:
        # As an image, the picture's styles and ids cannot meet those of the page or another plan.
        picture = base64.b64encode(self.plan.svg.encode()).decode()
        image = f'<img alt="The plan" src="data:image/svg+xml;base64,{picture}">'
        return "".join(map(_html, self.tables)) + image


def run(
    source_or_path: Source,
    params: Mapping[str, object] | None = None,
    tables: Mapping[str, TableLike] | None = None,
    *,
    seed: int = 0,
    options: Sequence[str] = (),
) -> Result:
    """Runs a pipeline, given as its text or as the path of its file.

    `params` overrides its `param`s, and `tables` gives it named pipelines. `options` are further
    words for `sheaf run`, such as `["--threads", "4"]`.
    """
    words = ["run", "--format=arrow", f"--seed={seed}", *options, "--plan"]
    printed, picture = _start(words, source_or_path, params or {}, tables or {})
    return Result(_arrow.read_all(printed), picture)


def plan(
    source_or_path: Source,
    params: Mapping[str, object] | None = None,
    tables: Mapping[str, TableLike] | None = None,
    *,
    options: Sequence[str] = (),
) -> Plan:
    """The plan that `run` would start with. `options` are further words for `sheaf plan`."""
    return _start(["plan", *options, "--output"], source_or_path, params or {}, tables or {})[1]


def _start(
    words: list[str], source: Source, params: Mapping[str, object], tables: Mapping[str, TableLike]
) -> tuple[bytes, Plan]:
    """`words` end in the option that takes the picture's path."""
    is_text = isinstance(source, str) and not _names_a_file(source)
    with tempfile.TemporaryDirectory(prefix="sheaf-") as scratch:
        picture, values = Path(scratch, "plan.svg"), Path(scratch, "params.json")
        values.write_text(json.dumps(dict(params), default=_as_json, allow_nan=False))
        command = [_binary.executable(), *words, str(picture), f"--params={values}"]
        for name, table in tables.items():
            path = os.path.join(scratch, f"{quote(name, safe='')}.arrow")
            _arrow.write(_arrow.as_arrow(table), path)
            command.append(f"--table={name}={path}")
        # The cache knows a table by its file, and these files are never seen again.
        if tables and "--no-cache" not in words:
            command.append("--no-cache")
        ran = subprocess.run(
            [*command, "--", "-" if is_text else os.fspath(source)],
            input=os.fspath(source).encode() if is_text else b"",
            capture_output=True,
            env=_binary.environment(),
        )
        messages = ran.stderr.decode(errors="replace")
        if ran.returncode == SOME_VARIANTS_FAILED:
            warnings.warn(messages.strip(), _binary.VariantWarning, stacklevel=3)
        elif ran.returncode != 0:
            raise _binary.failure(ran.returncode, messages)
        else:
            sys.stderr.write(messages)
        return ran.stdout, Plan(picture.read_text(encoding="utf-8"))


def _names_a_file(text: str) -> bool:
    return "\n" not in text and (text.endswith(".sheaf") or os.path.isfile(text))


def _as_json(value: object) -> object:
    if isinstance(value, Sweep):
        return {"$sweep": value.values}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, range):
        return list(value)
    # NumPy's numbers and arrays.
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a parameter cannot be a {type(value).__name__}")


def _html(table: pa.Table) -> str:
    def row(tag: str, cells: Sequence[object]) -> str:
        texts = ("" if cell is None else html.escape(str(cell)) for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"

    columns = [column.to_pylist() for column in table.slice(0, SHOWN_ROWS).columns]
    rows = "".join(row("td", cells) for cells in zip(*columns, strict=True))
    more = f"<p>and {len(table) - SHOWN_ROWS:,} more rows</p>" if len(table) > SHOWN_ROWS else ""
    return f"<table>{row('th', table.column_names)}{rows}</table>{more}"
