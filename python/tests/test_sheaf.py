"""Tests of the installed wheel: `.ci/wheel` runs them. The answers come from pandas, from plain
Python, and from the binary's own command line."""

import base64
import gc
import importlib.resources
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sheaf

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(sys.executable).with_name("sheaf")
MODEL = "train | target(kind) | folds(3) | one_hot(categorical()) | logistic(C: $C)"
SCORES = f"param C = 1\n{MODEL} | score(accuracy)"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHEAF_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    x, city = random.normal(size=20_000), random.choice(["Lyon", "Oslo", "Kōbe"], 20_000)
    kind = np.where(x + (city == "Oslo") + random.normal(size=20_000) > 0, "up", "down")
    return pd.DataFrame({"x": x, "city": city, "kind": kind})


@pytest.fixture
def saved(frame):
    fitted = "train | target(kind) | one_hot(city) | logistic | fit | save('m.model')"
    assert sheaf.run(fitted, tables={"train": frame}).tables == []
    return Path("m.model")


def command_line(*words):
    ran = subprocess.run([BINARY, *words, "--format=jsonl"], capture_output=True, check=True)
    return pd.DataFrame(map(json.loads, ran.stdout.splitlines()))


def children():
    tasks = Path("/proc/self/task").iterdir()
    return {int(pid) for task in tasks for pid in (task / "children").read_text().split()}


def test_the_module_is_the_installed_one_and_is_typed():
    assert ROOT / "python" not in Path(sheaf.__file__).parents
    assert (importlib.resources.files("sheaf") / "py.typed").is_file()


@pytest.mark.parametrize("kind", [str, Path])
def test_a_file_gives_what_the_command_line_gives(kind):
    path = ROOT / "examples/digits.sheaf"
    expected = command_line("run", path, "--seed", "3")
    assert sheaf.run(kind(path), seed=3)["accuracy"].to_pylist() == list(expected["accuracy"])


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.astype({"city": "category"}),
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).cast({"city": pl.Categorical}),
        pa.table,
        lambda frame: pa.table(frame).to_reader(),
        lambda frame: frame.to_dict("list"),
    ],
)
def test_any_arrow_table_goes_in_and_comes_out(frame, convert):
    result = sheaf.run("t | aggregate(by: city, top: max(x))", tables={"t": convert(frame)})
    expected = frame.groupby("city", as_index=False).agg(top=("x", "max")).to_dict("list")
    assert result.to_pandas().to_dict("list") == expected
    assert pl.DataFrame(result).to_dict(as_series=False) == expected
    assert pa.table(result).to_pydict() == expected


def test_the_index_of_a_frame_is_no_column(frame):
    result = sheaf.run("t", tables={"t": frame.sample(5, random_state=0)})
    assert (result.column_names, len(result)) == (["x", "city", "kind"], 5)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "Float64", "category"])
def test_a_frame_of_one_type_goes_in_as_pyarrow_converts_it(dtype):
    values = [[1, 2], [3 if dtype == "int64" else np.nan, 4]]
    frame = pd.DataFrame(values, columns=["a", "b"], index=[7, 5]).astype(dtype)
    expected = pa.Table.from_pandas(frame, preserve_index=False)
    assert sheaf.run("t", tables={"t": frame}).to_pydict() == expected.to_pydict()


def test_tables_replace_pipelines_and_reach_joins_and_queries():
    text = """a = read("nowhere.csv")
        a | join(b, on: k)
        a | sql("select count(*) as n from c")"""
    tables = {"a": {"k": [1, 2]}, "b": {"k": [2], "v": ["two"]}, "c": {"k": [7, 8, 9]}}
    result = sheaf.run(text, tables=tables)
    assert [table.to_pylist() for table in result.tables] == [[{"k": 2, "v": "two"}], [{"n": 3}]]
    with pytest.raises(ValueError, match="2 tables"):
        result.to_pandas()
    with pytest.raises(sheaf.CompileError, match="no file uses the table `aa`"):
        sheaf.run(text, tables={**tables, "aa": tables["a"]})


def test_a_table_with_no_rows_keeps_its_columns():
    empty = pa.table({"k": pa.array([], pa.int32())})
    assert sheaf.run("t", tables={"t": empty}).table == empty


@pytest.mark.parametrize(
    "value",
    ["') | write('x.csv", '"""', "$v", "sweep(1, 2)", "null", "", " a\r\n\\b\0", "é" * 200_000]
    + [-3, 2.0, 1e-300, True, np.float32(0.5), np.int64(2**62)],
    ids=lambda value: repr(value)[:20],
)
def test_a_parameter_stays_a_value(value):
    result = sheaf.run("param v = 0\nt | derive(v: $v)", {"v": value}, {"t": {"k": [1]}})
    (given,) = result["v"].to_pylist()
    expected = value.item() if isinstance(value, np.generic) else value
    assert (given, type(given)) == (expected, type(expected))


def test_parameters_may_be_lists_and_sweeps(frame):
    tables = {"train": frame}
    swept = sheaf.run(SCORES, {"C": sheaf.sweep(*np.array([1e-4, 1.0]))}, tables)
    written = sheaf.run(SCORES.replace("C = 1", "C = sweep(1e-4, 1.0)"), tables=tables)
    assert swept.table == written.table and len(swept) == 2
    chosen = sheaf.run("param cols = [x]\ntrain | select($cols)", {"cols": ["kind", "x"]}, tables)
    assert chosen.column_names == ["kind", "x"]


def test_errors_are_exceptions_and_failed_variants_a_warning(frame):
    tables = {"train": frame}
    with pytest.raises(sheaf.CompileError, match="(?s)unknown column `citty`.*did you mean `city`"):
        sheaf.run("train | select(citty)", tables=tables)
    with pytest.raises(sheaf.CompileError, match="unknown parameter `D`"):
        sheaf.run(SCORES, {"D": 1}, tables)
    with pytest.raises(sheaf.CompileError, match="cannot read missing.sheaf"):
        sheaf.run("missing.sheaf")
    with pytest.raises(sheaf.RunError, match="overflow"):
        sheaf.run("t | derive(n: k + 1)", tables={"t": {"k": [2**63 - 1]}})
    text = "train | drop(city) | target(kind) | folds(2) | pca(n_components: sweep(1, 5))"
    with pytest.warns(sheaf.VariantWarning, match="n_components = 5"):
        result = sheaf.run(f"{text} | logistic | score(accuracy)", tables=tables)
    assert result["error"].is_null().to_pylist() == [True, False]


def test_a_notebook_gets_the_rows_and_the_plan(frame):
    page = sheaf.run("t", tables={"t": {"<b>": ["<script>"]}})._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page and "<b>" not in page
    assert b"<svg" in base64.b64decode(page.split("base64,")[1].rstrip('">'))
    picture = sheaf.plan(SCORES, {"C": sheaf.sweep(1, 2, 3)}, {"train": frame})._repr_svg_()
    assert "3 variants" in picture


def test_predictions_are_those_of_the_command_line(frame, saved):
    new = frame.drop(columns="kind")
    new.to_parquet("new.parquet")
    expected = command_line("predict", saved, "new.parquet").to_dict("list")
    with sheaf.load(saved) as model:
        assert model.predict(new).to_pydict() == expected
        other = pl.from_pandas(new).cast({"city": pl.Categorical}).select("city", "x")
        assert model.predict(other).to_pydict() == expected
        assert model.predict(new.iloc[:0]).to_pydict() == {name: [] for name in expected}
        with ThreadPoolExecutor(4) as threads:
            rows = threads.map(model.predict, (new.iloc[[at]] for at in range(50)))
            assert [row["probability_up"][0].as_py() for row in rows] == (
                expected["probability_up"][:50]
            )


def test_one_process_outlasts_bad_tables_and_its_file_and_ends_with_its_model(frame, saved):
    before = children()
    model = sheaf.load(saved)
    resident = children() - before
    expected = model.predict(frame)
    saved.unlink()
    with pytest.raises(sheaf.RunError, match="the model reads `x`"):
        model.predict(frame[["city"]])
    with pytest.raises(sheaf.RunError, match="`x` holds wide"):
        model.predict({"x": ["wide"], "city": ["Oslo"]})
    assert model.predict(frame) == expected
    assert len(resident) == 1 and children() - before == resident
    del model
    gc.collect()
    assert children() == before


def test_a_bad_file_and_a_lost_process_are_exceptions(frame, saved):
    Path("bad.model").write_text("not a model")
    for path in ["bad.model", "missing.model"]:
        with pytest.raises(sheaf.SheafError, match=path):
            sheaf.load(path)
    before = children()
    model = sheaf.load(saved)
    os.kill((children() - before).pop(), 9)
    with pytest.raises(sheaf.RunError, match="signal 9"):
        model.predict(frame)
    with pytest.raises(sheaf.SheafError, match="closed"):
        model.predict(frame)


def test_python_steps_run_in_this_environment_and_their_models_need_allowing(frame, monkeypatch):
    monkeypatch.delenv("SHEAF_PYTHON", raising=False)
    Path("own.py").write_text(
        "import sys\ndef where(batch, params):\n    return {'prefix': [sys.prefix] * len(batch)}\n"
    )
    tables = {"t": frame.head(100)}
    result = sheaf.run("t | python('own.py:where') | limit(1)", tables=tables)
    assert result["prefix"].to_pylist() == [sys.prefix]
    steps = "python('own.py:where') | one_hot(categorical()) | logistic"
    sheaf.run(f"t | target(kind) | {steps} | fit | save('own.model')", tables=tables)
    with pytest.raises(sheaf.CompileError, match="--allow-programs"):
        sheaf.load("own.model")
    with sheaf.load("own.model", allow_programs=True) as model:
        assert set(model.predict(frame)["prediction"].to_pylist()) == {"up", "down"}


def test_the_example_in_the_manual_runs(capsys):
    Path("examples").symlink_to(ROOT / "examples")
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    exec(page.split("```python\n")[1].split("```")[0], {})
    assert "accuracy" in capsys.readouterr().out
