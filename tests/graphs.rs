//! The graph steps, through the binary: on seeded graphs of many blocks, and on other people's.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;
use sheaf_kernels::random::Random;
use tempfile::TempDir;

use crate::harness::{folder_with_lines, json_file, outside, rows, sheaf};

/// `edges.csv`, with `u`, `v` and `w`.
fn edge_list(edges: impl Iterator<Item = (String, String, usize)>) -> TempDir {
    folder_with_lines("edges.csv", "u,v,w", edges.map(|(u, v, w)| format!("{u},{v},{w}")))
}

/// Vertex 0 has more arcs than a block has rows.
fn seeded(seed: u64, name: impl Fn(usize) -> String) -> TempDir {
    let mut random = Random::new(seed);
    edge_list((0..24_000).map(|edge| {
        let from = if edge < 9000 { 0 } else { random.below(12_000) };
        (name(from), name(random.below(12_000)), random.below(20))
    }))
}

fn column(rows: &[Value], name: &str) -> Vec<Value> {
    rows.iter().map(|row| row[name].clone()).collect()
}

#[test]
fn pregel_and_the_built_in_algorithms_agree() {
    let names: [fn(usize) -> String; 2] =
        [|n| (n as i64 * -77_777_777_777).to_string(), |n| format!("the vertex called {n}")];
    for (seed, (name, source)) in (0..).zip(names.into_iter().zip(["0", "'the vertex called 0'"])) {
        let folder = seeded(seed, name);
        let run = |directed: bool, step: &str, name: &str| {
            let graph = format!("graph(from: u, to: v, weight: w, directed: {directed})");
            column(&rows(folder.path(), &format!("read('edges.csv') | {graph} | {step}")), name)
        };
        let least = "merge: 'min', update: least(value, message)";
        let paths = format!(
            "pregel(init: case when vertex = {source} then 0 end, send: value + weight, {least})"
        );
        let distances = run(true, &format!("shortest_paths({source})"), "distance");
        assert!(distances.iter().any(Value::is_null));
        assert_eq!(run(true, &paths, "value"), distances);
        let labels = format!("pregel(init: vertex, send: value, {least})");
        assert_eq!(run(false, &labels, "value"), run(true, "components", "component"));
    }
}

#[test]
fn pregel_equals_a_plain_loop_over_all_vertices() {
    let mut random = Random::new(7);
    let edges: Vec<[usize; 3]> = (0..600).map(|_| [200, 200, 9].map(|n| random.below(n))).collect();
    let folder = edge_list(edges.iter().map(|[u, v, w]| (u.to_string(), v.to_string(), *w)));
    let mut vertices: Vec<usize> = edges.iter().flat_map(|[u, v, _]| [*u, *v]).collect();
    vertices.sort_unstable();
    vertices.dedup();
    let degree = |vertex| edges.iter().filter(|[u, ..]| *u == vertex).count();
    for merge in ["min", "max", "sum"] {
        let mut values: Vec<usize> = (0..200).map(|vertex| vertex % 5 + degree(vertex)).collect();
        let (mut is_active, mut last) = (vec![true; 200], vec![None; 200]);
        for _ in 0..6 {
            let mut inboxes = vec![Vec::new(); 200];
            for &[u, v, w] in edges.iter().filter(|[u, _, w]| is_active[*u] && *w != 3) {
                inboxes[v].push(values[u] * w + last[u].unwrap_or(u));
            }
            for (vertex, inbox) in inboxes.into_iter().enumerate() {
                last[vertex] = inbox.into_iter().reduce(|a, b| match merge {
                    "min" => a.min(b),
                    "max" => a.max(b),
                    _ => a + b,
                });
                let new = last[vertex].map_or(values[vertex], |sum| (values[vertex] + sum) % 4);
                is_active[vertex] = std::mem::replace(&mut values[vertex], new) != new;
            }
        }
        let pipeline = format!(
            "read('edges.csv') | graph(from: u, to: v, weight: w) | pregel(
               init: vertex % 5 + degree,
               send: value * nullif(weight, 3) + coalesce(message, vertex),
               merge: '{merge}', update: (value + message) % 4, max_steps: 6)"
        );
        let expected: Vec<Value> = vertices.iter().map(|vertex| values[*vertex].into()).collect();
        assert_eq!(column(&rows(folder.path(), &pipeline), "value"), expected, "{merge}");
    }
}

#[test]
fn sums_of_floats_are_the_same_bytes_however_they_are_run() {
    let folder = seeded(3, |n| n.to_string());
    let pipeline = "g = read('edges.csv') | graph(from: u, to: v, weight: w)
        g | pagerank(damping: sweep(0.3, 0.9), weighted: sweep(true, false))
        g | pregel(init: 0.1, send: value / degree, merge: 'sum', update: message, max_steps: 2)";
    let run = |options: &[&str]| {
        sheaf(folder.path(), &[&["run", "-", "--no-cache"], options].concat(), pipeline).ok()
    };
    assert!(run(&["--threads", "3"]) == run(&["--threads", "1", "--share", "none"]));
}

#[test]
fn each_edge_gets_its_own_flow() {
    let folder = seeded(5, |n| n.to_string());
    let flow = "read('edges.csv') | filter(w <> 7)
        | graph(from: u, to: v, weight: w, directed: false) | max_flow(0, sink: 1";
    let total = rows(folder.path(), &format!("{flow})"))[0]["flow"].as_i64().unwrap();
    let mut gains: HashMap<i64, i64> = HashMap::new();
    for row in rows(folder.path(), &format!("{flow}, edges: true)")) {
        let [u, v, w, flow] = ["u", "v", "w", "flow"].map(|name| row[name].as_i64().unwrap());
        assert!(flow.abs() <= w);
        *gains.entry(u).or_default() -= flow;
        *gains.entry(v).or_default() += flow;
    }
    gains.retain(|_, gain| *gain != 0);
    assert_eq!(gains, HashMap::from([(0, -total), (1, total)]));
}

/// The units of a step in a pipeline's plan.
fn units(folder: &Path, pipeline: &str, step: &str) -> Vec<Value> {
    sheaf(folder, &["plan", "-", "--slots", "2", "-o", "plan.json"], pipeline).ok();
    let plan = json_file(folder.join("plan.json"));
    plan["units"].as_array().unwrap().iter().filter(|unit| unit["step"] == step).cloned().collect()
}

#[test]
fn a_round_for_each_vertex_is_one_unit() {
    let folder = edge_list((0..12_000).map(|at| (at.to_string(), (at + 1).to_string(), 2)));
    let pipeline = "read('edges.csv') | graph(from: u, to: v, weight: w)
        | pregel(init: case when vertex = 0 then 0 end,
                 send: value + weight, merge: 'min', update: message)
        | aggregate(exact: sum(value = 2 * vertex))";
    assert_eq!(rows(folder.path(), pipeline)[0]["exact"], 12_001);
    assert_eq!(units(folder.path(), pipeline, "pregel").len(), 1);
}

#[test]
fn a_long_sweep_of_sources_runs_in_waves_over_one_index() {
    let folder =
        edge_list((0..200_000).map(|at| ((at % 9).to_string(), (at % 400).to_string(), 1)));
    let pipeline = "read('edges.csv') | graph(from: u, to: v)
        | shortest_paths(range(0, 399, 1)) | aggregate(reached: count(distance))";
    let jobs = |step| column(&units(folder.path(), pipeline, step), "job");
    let (waves, sums) = (jobs("shortest_paths"), jobs("aggregate"));
    assert_eq!((jobs("graph").len(), waves.len()), (1, 3));
    assert!(sums[0].as_u64() < waves[1].as_u64());
}

fn table(folder: &Path, file: &str) -> Vec<Value> {
    let found = rows(folder, &format!("read('{file}')"));
    assert!(!found.is_empty());
    found
}

#[test]
#[ignore = "needs the shared folder"]
fn outside_graphalytics() {
    let folder = outside("graphalytics");
    for (name, source) in [("directed", 1), ("undirected", 2)] {
        let expected = table(&folder, &format!("{name}-expected.csv"));
        let directed = name == "directed";
        let graph =
            format!("read('{name}-edges.csv') | graph(from: u, to: v, directed: {directed}");
        for (rest, ours, theirs) in [
            (format!(") | shortest_paths({source})"), "distance", "hops"),
            (format!(", weight: w) | shortest_paths({source})"), "distance", "distance"),
            (") | pagerank(iterations: 2)".into(), "rank", "rank"),
            (") | components".into(), "component", "component"),
        ] {
            let found = rows(&folder, &format!("{graph}{rest}"));
            assert_eq!(column(&found, "vertex"), column(&expected, "vertex"));
            for (found, expected) in column(&found, ours).iter().zip(column(&expected, theirs)) {
                let [a, b] = [found, &expected].map(|cell| cell.as_f64().unwrap_or(-1.0));
                assert!((a - b).abs() < 1e-12, "{name} {theirs}: {found}, not {expected}");
            }
        }
    }
}

#[test]
#[ignore = "needs the shared folder"]
fn outside_max_flows() {
    let folder = outside("maxflow");
    for case in table(&folder, "expected.csv") {
        let [file, source, sink] = ["file", "source", "sink"].map(|name| &case[name]);
        let pipeline = format!(
            "read({file}) | graph(from: u, to: v, weight: capacity) | max_flow({source}, sink: {sink})"
        );
        assert_eq!(rows(&folder, &pipeline)[0]["flow"], case["flow"], "{file}");
    }
}
