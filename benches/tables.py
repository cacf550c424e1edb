"""Each table step beside DuckDB: `python tables.py FOLDER --sheaf PATH`.

Both read generated sales from a file and write the result as Parquet. DuckDB is not asked to keep
the rows' order where it does not by itself; sheaf always keeps it. A time is the median of three.
`ONLY=pattern` picks cases by name.
"""

import os
import re
import tempfile
import time
from pathlib import Path
from statistics import median

import duckdb
import numpy as np
import polars as pl
from measure import Sheaf, header, row

ROWS = (1_000, 3_000_000)
OVER = "over (partition by customer order by day"
LAG, TOTAL = f"lag(price) {OVER})", f"sum(units) {OVER})"
ROLLING = f"avg(price) {OVER} rows between 7 preceding and 1 preceding)"
SHARE = "price / sum(price) over (partition by store)"
RANK = "rank() over (partition by store order by price)"
REPORT = "select city, day, sum(price) as total from input group by city, day order by city, day"


def derived(expression: str) -> tuple[str, str]:
    return f"derive(new: {expression})", f"select *, {expression} as new from input"


def grouped(keys: str, call: str) -> tuple[str, str]:
    query = f"select {keys}, {call} as new from input group by all order by {keys}"
    return f"aggregate(by: [{keys}], new: {call})", query


# Our steps, and DuckDB's query.
CASES = {
    "copy": ("skip", "from input"),
    "filter": ("filter(price > 50 and units < 5)", "from input where price > 50 and units < 5"),
    "derive": derived("upper(city) || '-' || note"),
    "few groups": grouped("city", "avg(price)"),
    "many groups": grouped("customer", "sum(price)"),
    "text groups": grouped("note", "count(*)"),
    "median": grouped("store", "median(price)"),
    "count distinct": grouped("city", "count(distinct customer)"),
    "distinct": ("select(customer, city) | distinct", "select distinct customer, city from input"),
    "sort": ("sort(price)", "from input order by price"),
    "sort text": ("sort(city, note)", "from input order by city, note"),
    "top": ("sort(price desc) | limit(100)", "from input order by price desc limit 100"),
    "join": ("join(customers, on: customer)", "from input join customers using (customer)"),
    "lag": derived(LAG),
    "running sum": derived(TOTAL),
    "rolling mean": derived(ROLLING),
    "share": derived(SHARE),
    "rank": derived(RANK),
    "explode": (
        "derive(word: string_to_array(note, ' ')) | explode(word) | select(id, word)",
        "select id, unnest(string_split(note, ' ')) as word from input",
    ),
    "sample": ("sample(0.1)", "from input using sample 10 percent (bernoulli)"),
    "union": ("union(input)", "from input union all from input"),
    "sql": (f'sql("{REPORT}")', REPORT),
    "sql sort": ('sql("select * from input order by price")', "from input order by price"),
}


def generate(folder: Path, rows: int) -> None:
    random, people = np.random.default_rng(rows), rows // 5
    draws = {"store": 1000, "customer": people, "city": 200, "day": 1000, "units": 20, "note": rows}
    sales = pl.DataFrame({name: random.integers(most, size=rows) for name, most in draws.items()})
    sales = sales.with_columns(
        id=np.arange(rows),
        price=random.lognormal(3, 1, rows).round(2),
        city=pl.format("city {}", "city"),
        day=(pl.col("day") + 19_000).cast(pl.Date),
        note=pl.format("order number {}", "note"),
    )
    sales.write_parquet(folder / "sales.parquet")
    sales.write_csv(folder / "sales.csv")
    sales.write_ndjson(folder / "sales.jsonl")
    ages = {"customer": random.permutation(people), "age": random.integers(18, 90, size=people)}
    pl.DataFrame(ages).write_parquet(folder / "customers.parquet")


def peer(folder: Path, data: str, query: str) -> float:
    with duckdb.connect() as database:
        start = time.perf_counter()
        tables = f"input as not materialized (from '{folder / data}'), "
        tables += f"customers as (from '{folder}/customers.parquet')"
        database.execute(f"copy (with {tables} {query}) to '{folder}/theirs.parquet'")
        return time.perf_counter() - start


def ours(sheaf: Sheaf, folder: Path, data: str, steps: str) -> float:
    tables = f'input = read("{folder / data}")\ncustomers = read("{folder}/customers.parquet")'
    return sheaf.median(f'{tables}\ninput | {steps} | write("{folder}/ours.parquet")').seconds


def main() -> None:
    sheaf = Sheaf.from_arguments(__doc__)
    cases = [(name, "sales.parquet", *case) for name, case in CASES.items()]
    cases += [(f"{name}, CSV", "sales.csv", *CASES[name]) for name in ("copy", "few groups")]
    cases += [("copy, JSON Lines", "sales.jsonl", *CASES["copy"])]
    header("Case", "1,000 rows", "DuckDB", "3 million", "DuckDB")
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch) / str(rows) for rows in ROWS]
        for folder, rows in zip(folders, ROWS, strict=True):
            folder.mkdir()
            generate(folder, rows)
        for name, data, steps, query in cases:
            if re.search(os.environ.get("ONLY", ""), name):
                times = [
                    (ours(sheaf, f, data, steps), median(peer(f, data, query) for _ in range(3)))
                    for f in folders
                ]
                row(name, *(f"{seconds:.2f}" for pair in times for seconds in pair))


if __name__ == "__main__":
    main()
