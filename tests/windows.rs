//! `derive`'s windows against DataFusion's own window operator, which `sql` runs.

use crate::harness::{folder_with, sheaf};

/// `id` is the rows' order. The others repeat, and `x` and `n` have nulls.
const TABLE: &str = r#"read("one.csv") | sql("""select value as id, value * 7919 % 1013 as key,
    'k' || (value % 3) as kind, value * 31 % 97 as day, nullif(value * 13 % 50, 7) as n,
    nullif(value * 17 % 64, 3) / 8 as x from range(20000)""")"#;

/// The call, its partitions and order, and its frame.
const WINDOWS: &[(&str, &str, &str)] = &[
    ("lag(x)", "partition by key order by day", ""),
    ("lag(n, 3, -1)", "partition by key order by day desc", ""),
    ("lead(kind, 2, 'none')", "partition by kind, key % 5 order by n nulls first", ""),
    ("lag(n, -2)", "partition by key order by day", ""),
    ("row_number()", "partition by n order by kind", ""),
    ("sum(n)", "partition by key order by day", "rows between 3 preceding and 1 preceding"),
    ("avg(x)", "partition by key order by day", "rows between 2 following and 30 following"),
    ("sum(x)", "partition by kind order by n", "rows between 1 preceding and unbounded following"),
    ("max(x)", "partition by key order by day", "rows 4 preceding"),
    ("first_value(n)", "partition by key order by day", "rows 2 preceding"),
    ("ntile(4)", "partition by key order by day", ""),
];

/// Those to which tied rows are alike.
const TIED: &[&str] = &[
    "rank() over (partition by key order by n)",
    "dense_rank() over (partition by kind order by x desc)",
    "sum(n) over (partition by key order by kind)",
    "avg(x) over (order by day range between current row and unbounded following)",
    "sum(x) over (partition by key order by day range 10 preceding)",
    "sum(n) over (partition by key)",
    "sum(n) filter (where x > 2) over (partition by key order by day)",
    "count(*) over ()",
    "avg(x) over (partition by kind, n)",
    "min(kind) over (partition by x)",
    "median(n) over (partition by kind)",
];

#[test]
fn windows_give_what_sql_gives_with_any_memory() {
    let folder = folder_with(&[("one.csv", "a\n1\n")]);
    let run = |pipeline: &str, memory| {
        sheaf(folder.path(), &["run", "-", "--memory", memory], pipeline).ok()
    };
    run(&format!("{TABLE} | write('t.parquet')"), "1GB");
    let calls = |ties: &str| {
        let written =
            |(call, over, frame): &(_, _, _)| format!("{call} over ({over}{ties} {frame})");
        WINDOWS
            .iter()
            .map(written)
            .chain(TIED.iter().map(|call| call.to_string()))
            .enumerate()
            .collect::<Vec<_>>()
    };
    let ours: Vec<_> = calls("").iter().map(|(at, call)| format!("w{at}: {call}")).collect();
    let theirs: Vec<_> =
        calls(", id").iter().map(|(at, call)| format!("{call} as w{at}")).collect();
    let ours = format!("read('t.parquet') | derive({})", ours.join(", "));
    let query = format!("select *, {} from input order by id", theirs.join(", "));
    let theirs = run(&format!("read('t.parquet') | sql(\"{query}\")"), "64GB");
    assert_eq!(theirs.lines().count(), 20_001);
    for memory in ["1GB", "30MB"] {
        let ours = run(&ours, memory);
        assert_eq!(ours.lines().zip(theirs.lines()).find(|(ours, theirs)| ours != theirs), None);
        assert_eq!(ours.len(), theirs.len());
    }
}

#[test]
fn zeros_of_either_sign_are_one_key() {
    let folder = folder_with(&[("t.csv", "x,n\n0.2,1\n-0.2,2\n")]);
    let pipeline = "read('t.csv') | derive(all: sum(n) over (partition by round(x)), \
                    tied: count(*) over (order by round(x))) | sort(round(x), n) | drop(x)";
    assert_eq!(sheaf(folder.path(), &["run", "-"], pipeline).ok(), "n,all,tied\n1,3,2\n2,3,2\n");
    let pipeline = "read('t.csv') | derive(x: round(x)) | target(n) | one_hot(x) | ridge | fit | inspect | select(feature)";
    assert_eq!(sheaf(folder.path(), &["run", "-"], pipeline).ok(), "feature\nx=0.0\n");
}

/// Early rows are huge, so a result that remembers them is wrong. A join gives each frame's rows.
#[test]
fn a_moving_frame_forgets_the_rows_that_have_left() {
    let folder = folder_with(&[("one.csv", "a\n1\n")]);
    let table = r#"read("one.csv") | sql("""select value as id, value + value % 2 as day,
        case when value < 3 then 1e308 when value = 4 then 1e15 when value > 50 then 0.1
             else nullif(value * 17 % 64, 3) / 8 end as x,
        value * value % 11 as y, case when value % 9 = 0 then value end as bits from range(60)""")"#;
    let run = |steps: String| {
        let pipeline = format!("{table} | {steps} | filter(id > 12) | sort(id)");
        sheaf(folder.path(), &["run", "-"], &pipeline).ok()
    };
    let calls = "sum(x) avg(x) var(x) stddev_pop(x) covar_samp(y,x) covar_pop(y,x) corr(y,x) \
                 regr_slope(y,x) regr_intercept(y,x) regr_r2(y,x) regr_avgx(y,x) regr_avgy(y,x) \
                 regr_sxx(y,x) regr_syy(y,x) regr_sxy(y,x) bit_xor(bits) bool_or(y>8)";
    let each = |after: &str, named: fn(usize, String) -> String| {
        let one = |(at, call)| named(at, format!("round(({call} {after})::double + 1e-8, 6)"));
        calls.split(' ').enumerate().map(one).collect::<Vec<_>>().join(", ")
    };
    let (in_step, in_sql) = (|at, it| format!("w{at}: {it}"), |at, it| format!("{it} as w{at}"));
    for (filter, key, unit) in
        [("", "id", "rows"), ("", "day", "range"), ("filter (where y > 0)", "id", "rows")]
    {
        let expected = run(format!(
            "sql(\"select a.id, {} from (select id, day from input) a join input b \
             on b.{key} between a.{key} - 4 and a.{key} group by a.id\")",
            each(filter, in_sql)
        ));
        let over = format!("{filter} over (order by {key} {unit} 4 preceding)");
        assert_eq!(
            run(format!("sql(\"select id, {} from input\")", each(&over, in_sql))),
            expected
        );
        let derive = format!("derive({}) | drop(day, x, y, bits)", each(&over, in_step));
        assert_eq!(run(derive), expected);
    }
}

#[test]
fn a_query_keeps_tied_rows_in_order() {
    let folder = folder_with(&[("one.csv", "a\n1\n")]);
    let run = |ties: &str| {
        let queries = [
            format!("select id, lag(id) over (order by day{ties}) as w from input"),
            format!(
                "select id, day as w from (select * from input order by kind{ties} limit 9000)"
            ),
        ];
        queries.map(|query| {
            let pipeline = format!("{TABLE} | sql(\"{query}\") | aggregate(all: sum(id * w))");
            sheaf(folder.path(), &["run", "-"], &pipeline).ok()
        })
    };
    assert_eq!(run(""), run(", id"));
}
