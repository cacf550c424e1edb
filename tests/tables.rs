//! The table steps on many blocks, against answers worked out here. Small cases are golden scripts.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{folder_with, folder_with_lines, json_file, root, rows, sheaf};

/// Three row groups of Parquet.
const ROWS: i64 = 300_000;

fn scrambled(id: i64) -> i64 {
    id * 7919 % 10_007
}

/// A folder with `t.parquet`: `id` rises, `x` is scrambled, and `key` is text or null.
fn table() -> TempDir {
    let folder = folder_with(&[("one.csv", "a\n1\n")]);
    let pipeline = format!(
        r#"read("one.csv") | sql("select value as id from range({ROWS})")
           | derive(x: id * 7919 % 10007, key: nullif('k' || (x % 5), 'k0'),
                    cents: cast(id as decimal(12, 0)) * cast(0.01 as decimal(2, 2)))
           | write("t.parquet")"#
    );
    sheaf(folder.path(), &["run", "-"], &pipeline).ok();
    folder
}

fn ids(folder: &Path, steps: &str) -> Vec<i64> {
    let found = rows(folder, &format!(r#"t = read("t.parquet"){}t | {steps} | select(id)"#, '\n'));
    found.iter().map(|row| row["id"].as_i64().unwrap()).collect()
}

#[test]
fn fused_aggregates_equal_each_filter_alone() {
    // There are more conditions than one fused sum takes.
    let pipeline = r#"param most = range(0, 7000, 100)
        param least = sweep(0, 299990)
        read("t.parquet") | filter(x < $most and id >= $least)
        | aggregate(by: key, n: count(*), total: sum(id), low: min(x))"#;
    let mut expected = Vec::new();
    for (most, least) in (0..=7000).step_by(100).flat_map(|most| [(most, 0), (most, 299_990)]) {
        let mut groups = BTreeMap::new();
        for (id, x) in (least..ROWS).map(|id| (id, scrambled(id))).filter(|(_, x)| *x < most) {
            let (n, total, low) = groups.entry((x + 4) % 5 + 1).or_insert((0, 0, x));
            (*n, *total, *low) = (*n + 1, *total + id, x.min(*low));
        }
        expected.extend(groups.into_iter().map(|(key, (n, total, low))| {
            ((most, least), (key < 5).then(|| format!("k{key}")), [n, total, low])
        }));
    }
    let found = rows(table().path(), pipeline);
    let found = found.iter().map(|row| {
        let int = |name: &str| row[name].as_i64().unwrap();
        let key = row["key"].as_str().map(String::from);
        ((int("most"), int("least")), key, ["n", "total", "low"].map(int))
    });
    assert_eq!(found.collect::<Vec<_>>(), expected);
}

#[test]
fn order_is_the_promised_one_across_blocks() {
    let folder = table();
    let ids = |steps| ids(folder.path(), steps);
    let mut sorted: Vec<i64> = (0..ROWS).collect();
    sorted.sort_by_key(|id| -scrambled(*id));
    assert_eq!(ids("sort(x desc) | limit(70)"), sorted[..70]);
    assert_eq!(ids("sort(x desc) | limit(20000)"), sorted[..20_000]);
    assert_eq!(ids("distinct(x)"), Vec::from_iter(0..10_007));
    let later = "derive(n: row_number() over (partition by x)) | filter(n = 2)";
    assert_eq!(ids(later), Vec::from_iter(10_007..20_014));

    let left = || (0..ROWS).filter(|id| id % 1000 == 0);
    let matches = left().flat_map(|id| (id % 10_007..ROWS).step_by(10_007));
    let joined = ids("filter(id % 1000 = 0) | select(x) | join(t, on: x)");
    assert_eq!(joined, Vec::from_iter(matches));
}

#[test]
fn a_scan_skips_only_the_row_groups_that_nothing_needs() {
    const GROUP: u64 = 131_072;
    let folder = table();
    let run = |steps: &str, options: &[&str]| {
        let command =
            [&["run", "-", "--format", "jsonl", "--stats", "stats.json"], options].concat();
        let pipeline = format!(r#"read("t.parquet") | {steps} | aggregate(n: count(*))"#);
        let out = sheaf(folder.path(), &command, &pipeline).ok();
        let count = |line| serde_json::from_str::<Value>(line).unwrap()["n"].clone();
        let stats = json_file(folder.path().join("stats.json"));
        (out.lines().map(count).collect::<Value>(), stats["units"][0]["rows"].as_u64().unwrap())
    };
    let all = ROWS as u64;
    assert_eq!(run("filter(id < 131072)", &[]), (json!([GROUP]), GROUP));
    assert_eq!(run("filter(id <= 131072)", &[]), (json!([GROUP + 1]), 2 * GROUP));
    assert_eq!(run("filter(cents between 1310.72 and 1311 and x >= 0)", &[]), (json!([29]), GROUP));
    assert_eq!(run("filter(id = sweep(5, 299999, -1))", &[]), (json!([1, 1, 0]), all - GROUP));
    assert_eq!(run("filter(id < 0)", &[]), (json!([0]), 0));

    assert_eq!(run("filter(id < 5)", &["--disable", "columns"]), (json!([5]), all));
    assert_eq!(run("sweep(filter(id < 5), skip)", &[]), (json!([5, all]), all));
    assert_eq!(run("filter(id < 5 or id > 299998)", &[]), (json!([6]), all));
}

#[test]
fn long_expressions_run_or_are_refused() {
    let folder = root().join("tests/golden/tables");
    let derive = |term: &str, count: usize| {
        format!(r#"read("sales.csv") | limit(1) | derive(y: id{}) | select(y)"#, term.repeat(count))
    };
    assert_eq!(rows(&folder, &derive(" + units - id", 4999)), [json!({ "y": 9999 })]);
    for (term, count, reason) in [(" + id", 9999, "10,000 terms"), ("::int", 5000, "nested")] {
        let ran = sheaf(&folder, &["check", "-"], &derive(term, count));
        assert!(ran.status == 2 && ran.err.contains(reason), "{}", ran.err);
    }
}

/// Each is compared with the same condition in brackets and backticks, on every mix of values.
#[test]
fn conditions_bind_as_in_sql() {
    let cell = |row: usize, place| ["true", "false", ""][row / 3usize.pow(place) % 3];
    let line = |row| format!("{row},{}", [0, 1, 2, 3].map(|place| cell(row, place)).join(","));
    let folder = folder_with_lines("t.csv", "id,a,b,c,end", (0..81).map(line));
    let kept =
        |steps: String| rows(folder.path(), &format!("read('t.csv') | {steps} | select(id)"));
    for (plain, meant) in [
        ("a is distinct from b and c", "(a is distinct from b) and c"),
        ("c and a is not distinct from b or end", "(c and (a is not distinct from b)) or `end`"),
        ("not a is distinct from b and c or a", "((not (a is distinct from b)) and c) or a"),
        (
            "a is distinct from b or a is distinct from c and b",
            "(a is distinct from b) or ((a is distinct from c) and b)",
        ),
        ("(end and a) or b", "(`end` and a) or b"),
        (
            "case when end and a then b else end end and c",
            "(case when `end` and a then b else `end` end) and c",
        ),
    ] {
        let expected = kept(format!("filter({meant})"));
        assert_eq!(kept(format!("filter({plain})")), expected, "{plain}");
        assert_eq!(kept(format!("derive(k: {plain}) | filter(k)")), expected, "{plain}");
        assert_eq!(kept(format!("sql('select * from input where {plain}')")), expected, "{plain}");
    }
}

/// With no other reader, a query's rows go to the file as they are made.
#[test]
fn a_table_that_is_only_written_gives_the_same_file_or_none() {
    let folder = folder_with(&[("one.csv", "a\n1\n")]);
    let run = |pipeline: &str| sheaf(folder.path(), &["run", "-"], pipeline);
    let file = |name: &str| std::fs::read(folder.path().join(name)).unwrap();
    // Past the bytes that are stored in any case.
    let rows = r#"rows = read("one.csv")
        | sql("select value as id, 'a text of some length ' || value as text from range(300000)")"#;
    for format in ["parquet", "csv", "arrow"] {
        let sorted = format!("{rows} | sort(id desc)\nrows | write('a.{format}')");
        run(&format!("{sorted}\nrows | write('b.{format}')")).ok();
        run(&sorted).ok();
        assert!(file(&format!("a.{format}")) == file(&format!("b.{format}")), "{format}");
    }
    let before = file("a.csv");
    let late = "derive(big: id * 31000000000000)";
    for steps in ["limit(299999)", "filter(big > 0) | limit(299999)"] {
        let ran = run(&format!("{rows}\nrows | {late} | {steps} | write('a.csv')"));
        assert!(ran.status == 1 && ran.err.contains("overflow"), "{steps}: {}", ran.err);
        assert!(file("a.csv") == before, "{steps}");
    }
}

#[test]
fn a_long_sweep_of_queries_runs_in_waves() {
    let folder = table();
    let pipeline = "param k = range(0, 290, 10)
        read('t.parquet') | derive(far: abs(id - $k)) | sort(far) | limit(1)";
    let nearest = rows(folder.path(), pipeline).into_iter().map(|row| row["id"].as_i64().unwrap());
    assert!(nearest.eq((0..300).step_by(10)));
    sheaf(folder.path(), &["plan", "-", "--threads", "2", "-o", "p.json"], pipeline).ok();
    let plan = json_file(folder.path().join("p.json"));
    let sorts = plan["units"].as_array().unwrap().iter().filter(|unit| unit["kind"] == "reduce");
    let variants: Vec<_> = sorts.map(|unit| unit["variants"].as_i64().unwrap()).collect();
    assert_eq!(variants[..3], [14, 13, 3]);
}

#[test]
fn a_join_of_many_columns_equals_one_of_few() {
    let header = (0..200).map(|at| format!("c{at}")).collect::<Vec<_>>().join(",");
    let line = |row: usize| (0..200).map(|at| (row * (at + 1)).to_string()).collect::<Vec<_>>();
    let folder = folder_with_lines("t.csv", &header, (1..7).map(|row| line(row).join(",")));
    for how in ["inner", "left", "right", "full", "semi", "anti"] {
        let joined = |columns: &str| {
            let pipeline = format!(
                "t = read('t.csv') | select({columns})
                 t | join(t, on: left.c0 = right.c1, how: '{how}')"
            );
            rows(folder.path(), &pipeline)
        };
        let (many, few) = (joined("all()"), joined("c0, c1, c199"));
        assert_eq!(many.len(), few.len(), "{how}");
        for (many, few) in many.iter().zip(&few) {
            assert!(few.as_object().unwrap().iter().all(|(name, value)| many[name] == *value));
        }
    }
}

#[test]
fn a_long_sweep_of_arithmetic_is_not_stored_before_the_split() {
    let folder = folder_with_lines("t.csv", "x,y", (0..60).map(|x| format!("{x},{}.5", x % 7)));
    for (variants, is_hoisted) in [(8, true), (40, false)] {
        let pipeline = format!(
            "read('t.csv') | target(y) | folds(3) | derive(z: abs(x - range(1, {variants}, 1)))
               | ridge | score(rmse)"
        );
        let run = |options: &[&str]| {
            sheaf(folder.path(), &[&["run", "-"], options].concat(), &pipeline).ok()
        };
        assert_eq!(run(&["--stats", "s.json"]), run(&["--share", "none"]));
        let stats = json_file(folder.path().join("s.json"));
        let derive =
            stats["units"].as_array().unwrap().iter().find(|unit| unit["step"] == "derive");
        assert_eq!(derive.unwrap()["per_fold"], !is_hoisted);
    }
}

/// Each must give what it gives when no zero has a sign.
#[test]
fn a_negative_zero_is_zero() {
    let signed = "id,x\n1,0.0\n2,-0.0\n3,0.0\n4,-0.0\n5,1.5\n";
    let folder = folder_with(&[("signed.csv", signed), ("plain.csv", &signed.replace('-', ""))]);
    let of_rows = [
        "count(*) over (partition by x)",
        "rank() over (order by x)",
        "count(*) over (order by x range between 0 preceding and 0 following)",
        "count(distinct x) over ()",
        "x in (0, 7, 8, 9, 10)",
        "case x when 0 then 1 when 3 then 2 end",
        "nullif(x, 0)",
    ];
    let of_all = ["count(distinct x)", "array_agg(id order by x, id)"];
    let queries = [
        "select id from input order by x, id",
        "select id from input order by x, id limit 2",
        "select distinct on (x) id from input order by x, id desc",
        "select count(*) as n from input group by x order by n",
        "select count(*) as n from (select distinct x from input)",
        "select count(*) as n from input a join input b on a.x = b.x",
    ];
    let steps = [
        of_rows.map(|value| format!("derive(v: {value}) | drop(x)")).to_vec(),
        of_rows.map(|value| format!("sql('select id, {value} from input order by id')")).to_vec(),
        of_all.map(|value| format!("aggregate(v: {value})")).to_vec(),
        of_all.map(|value| format!("sql('select {value}, avg(id) from input')")).to_vec(),
        queries.map(|query| format!("sql('{query}')")).to_vec(),
    ];
    for step in steps.concat() {
        let of = |name| rows(folder.path(), &format!("read('{name}.csv') | {step}"));
        assert_eq!(of("signed"), of("plain"), "{step}");
    }
}

#[test]
fn a_shuffle_by_a_hash_follows_its_salt() {
    let folder = folder_with_lines("t.csv", "id", (0..50).map(|id| id.to_string()));
    let shuffled = |salt: u32| {
        let sort = "read('t.csv') | sort(md5(concat(id, '/', $salt)))";
        rows(folder.path(), &format!("param salt = {salt}\n{sort}"))
    };
    assert_eq!(shuffled(1), shuffled(1));
    assert_ne!(shuffled(1), shuffled(2));
}

#[test]
fn a_query_that_scans_a_table_twice_sees_the_same_random_values() {
    let folder = folder_with_lines("t.csv", "id", (0..50).map(|id| id.to_string()));
    for query in [
        "select count(*) as n from input a join input b on a.r = b.r",
        "select count(*) as n from input where r in (select r from input)",
        "with recursive w as (select 0 as step, 0.0 as r union all \
           select step + 1, input.r from w, input where step < 50 and id = 0) \
         select count(*) * count(distinct r) as n from w where step > 0",
    ] {
        let pipeline = format!("read('t.csv') | derive(r: random()) | sql('{query}')");
        assert_eq!(rows(folder.path(), &pipeline), [json!({"n": 50})], "{query}");
    }
}

/// The same query over only ten of the columns does not pack them.
#[test]
fn sql_over_a_wide_table_gives_what_it_gives_over_a_narrow_one() {
    let names = (0..200).map(|at| format!("c{at}")).collect::<Vec<_>>();
    let cell = |row: usize, at: usize| match (at.min(9), (row * (at.min(9) + 2) + at.min(9)) % 7) {
        (5, 0) => String::new(),
        (6, value) => format!("text {value}"),
        (_, value) => value.to_string(),
    };
    let line = |row| (0..200).map(|at| cell(row, at)).collect::<Vec<_>>().join(",");
    let folder = folder_with_lines("t.csv", &names.join(","), (0..20).map(line));
    let queries = [
        "select * from input where C3 > 2 order by c6 desc, round(c1, 0)",
        "select c4 + 1 as next, * exclude (c2) from input order by c0 limit 5",
        "select * from input order by c0 % 2, 5",
        "select distinct * from input order by c0",
        "select * from input union all select * from input where c0 = 2",
        "select * from input except select * from input where c1 = 1",
        "select b.* from input a left join input b on a.c0 = b.c1 + 3 order by a.c0, b.c0",
        "select count(*) as n from input a natural join input b",
        "select sum(c7) as total from (select * from input) where c0 in (select c1 from input)",
    ];
    for query in queries {
        let found = |columns: &[String]| {
            let select = columns.join(", ");
            rows(folder.path(), &format!("read('t.csv') | select({select}) | sql('{query}')"))
        };
        // Every later column is a copy of the tenth.
        let mut expected = found(&names[..10]);
        for row in expected.iter_mut().filter(|row| row.get("c9").is_some()) {
            names[10..].iter().for_each(|name| row[name] = row["c9"].clone());
        }
        assert!(!expected.is_empty() && found(&names) == expected, "{query}");
    }
}

#[test]
fn sql_sorts_as_sort_does() {
    let folder = table();
    let expected = ids(folder.path(), "sort(key desc nulls first, x)");
    for columns in ["*", "id"] {
        let query = format!("select {columns} from input order by key desc nulls first, x");
        assert!(ids(folder.path(), &format!("sql('{query}')")) == expected, "{query}");
    }
}

#[test]
fn the_sides_of_a_union_in_sql_come_in_turn() {
    let folder = table();
    let both = "select id from input where x < 300 union all select -id from input where x > 9900";
    let side = |keep: fn(i64) -> bool| (0..ROWS).filter(move |id| keep(scrambled(*id)));
    let expected: Vec<_> = side(|x| x < 300).chain(side(|x| x > 9900).map(|id| -id)).collect();
    let queries = [
        both.to_string(),
        both.replace("union all", "union"),
        format!("select id from ({both}) group by id"),
        format!("select id from ({both}) limit {ROWS}"),
    ];
    for query in queries {
        assert!(ids(folder.path(), &format!("sql('{query}')")) == expected, "{query}");
    }
}
