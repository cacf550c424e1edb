//! Plans of awkward shapes, made by hand, and read back from what is drawn.

use std::collections::BTreeSet;

use graphviz_rust::dot_structures::{Graph, Stmt};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use roxmltree::{Document, Node};
use serde_json::json;
use sheaf_compiler::plan::{JobId, Plan, Stats, UnitId};
use sheaf_compiler::render::{Format, View, deps, headline, render};

const EXPAND: View = View { expand: true, compare: false };

fn empty(variants: usize) -> Plan {
    let job = json!({
        "kind": "query", "units": [], "keeps": [], "derives": [], "frees_blocks": [],
        "frees_states": [],
    });
    let plan = json!({
        "variants": variants, "folds": 0, "axes": ["limit"], "share": "auto", "slots": 1,
        "units": [], "jobs": vec![job; 8], "outputs": [], "nodes": [], "waiting": [],
    });
    serde_json::from_value(plan).unwrap()
}

/// Adds a map that serves one variant, and gives its id.
fn add(plan: &mut Plan, step: &str, label: &str, inputs: &[usize]) -> usize {
    let id = plan.units.len();
    let unit = json!({
        "id": id, "kind": "map", "step": step, "label": label, "inputs": inputs, "params": [],
        "variants": 1, "width": 1, "per_fold": false, "loops": false, "rules": [], "job": 0,
        "families": [],
    });
    plan.units.push(serde_json::from_value(unit).unwrap());
    id
}

/// Each variant has its own filter, and so its own chain.
fn filters(variants: usize) -> Plan {
    let mut plan = empty(variants);
    let read = add(&mut plan, "read", "sales.csv", &[]);
    plan.units[read].variants = variants;
    for limit in 0..variants {
        let filter = add(&mut plan, "filter", &format!("price < {limit}"), &[read]);
        plan.units[filter].params.push("limit".into());
        add(&mut plan, "aggregate", "total", &[read, filter]);
    }
    plan
}

fn of_class<'a>(svg: &'a Document, class: &str) -> Vec<Node<'a, 'a>> {
    svg.descendants().filter(|node| node.attribute("class") == Some(class)).collect()
}

/// The units in each box.
fn boxes(plan: &Plan, view: View) -> Vec<Vec<usize>> {
    let svg = render(plan, Format::Svg, view);
    let svg = Document::parse(&svg).unwrap();
    let ids = |card: &Node| {
        card.attribute("data-units").unwrap().split_whitespace().flat_map(str::parse).collect()
    };
    of_class(&svg, "card").iter().map(ids).collect()
}

fn assert_each_unit_once(plan: &Plan, boxes: &[Vec<usize>]) {
    let mut ids = boxes.concat();
    ids.sort();
    assert_eq!(ids, Vec::from_iter(0..plan.units.len()));
}

/// The names of a DOT graph's nodes, and its number of edges.
fn parse_dot(dot: &str) -> (BTreeSet<String>, usize) {
    let Graph::DiGraph { mut stmts, .. } = graphviz_rust::parse(dot).unwrap() else { panic!() };
    let (mut names, mut edges) = (BTreeSet::new(), 0);
    while let Some(stmt) = stmts.pop() {
        match stmt {
            Stmt::Node(node) => assert!(names.insert(node.id.0.to_string())),
            Stmt::Edge(_) => edges += 1,
            Stmt::Subgraph(inner) => stmts.extend(inner.stmts),
            _ => {}
        }
    }
    (names, edges)
}

#[test]
fn ten_thousand_chains_fold_into_one() {
    let plan = filters(10_000);
    let boxes = boxes(&plan, View::default());
    assert_eq!(boxes.len(), 3);
    assert_each_unit_once(&plan, &boxes);
    assert_eq!(headline(&plan), "10,000 variants: 30,000 units merged into 20,001");
    let text = render(&plan, Format::Text, View::default());
    assert!(text.contains("filter: price < … <- 0"), "{text}");
    assert!(text.contains("10,000 units of 1 variant; reads limit"), "{text}");
}

#[test]
fn chains_that_all_differ_stay_under_forty_boxes() {
    for in_any_order in [false, true] {
        let mut plan = empty(1024);
        let read = add(&mut plan, "read", "", &[]);
        for variant in 0..1024 {
            let mut steps: Vec<_> = (0..10).filter(|step| variant >> step & 1 == 1).collect();
            if in_any_order && variant % 3 == 0 {
                steps.reverse();
            }
            steps.iter().fold(read, |last, n| add(&mut plan, &format!("step{n}"), "", &[last]));
        }
        let boxes = boxes(&plan, View::default());
        assert_eq!(boxes.len(), 11);
        assert_each_unit_once(&plan, &boxes);
        let has_one_step =
            |ids: &Vec<usize>| ids.iter().all(|id| plan.units[*id].step == plan.units[ids[0]].step);
        assert_eq!(boxes.iter().all(has_one_step), !in_any_order);
    }
}

#[test]
fn long_branches_fold_again_where_they_run_the_same_steps() {
    let mut plan = empty(2);
    let read = add(&mut plan, "read", "", &[]);
    for method in ["mean", "median"] {
        let start = add(&mut plan, "impute", method, &[read]);
        (0..12).fold(start, |last, _| add(&mut plan, "derive", "", &[last]));
    }
    let sizes: Vec<usize> = boxes(&plan, View::default()).iter().map(Vec::len).collect();
    assert_eq!(sizes, [&[1; 3][..], &[2; 12]].concat());
}

#[test]
fn units_that_no_sweep_made_stay_apart() {
    let mut plan = empty(1);
    add(&mut plan, "read", "train.csv", &[]);
    add(&mut plan, "read", "test.csv", &[]);
    assert_eq!(boxes(&plan, View::default()), [[0], [1]]);
}

#[test]
fn a_unit_has_one_id_in_every_format() {
    let plan = filters(3);
    let [text, json, dot, svg] =
        [Format::Text, Format::Json, Format::Dot, Format::Svg].map(|f| render(&plan, f, EXPAND));
    let svg = Document::parse(&svg).unwrap();
    let read_back: Plan = serde_json::from_str(&json).unwrap();
    let (names, edges) = parse_dot(&dot);
    // The aggregates' edges from the read are implied.
    assert_eq!((read_back.units.len(), names.len(), edges), (7, 7, 6));
    for unit in &read_back.units {
        let (id, name) = (unit.id.0.to_string(), format!("unit_{}", unit.id.0));
        let line = text.lines().skip(1).find(|line| line.split_whitespace().next() == Some(&id));
        assert!(line.unwrap().contains(&unit.label));
        let node = dot.lines().find(|line| line.trim().starts_with(&format!("{name}[")));
        assert!(node.unwrap().contains(&unit.label.replace('<', "&lt;")));
        let card = svg.descendants().find(|node| node.attribute("id") == Some(&name)).unwrap();
        assert!(card.descendants().any(|node| node.text() == Some(&unit.label)));
    }
}

#[test]
fn hostile_names_stay_text() {
    let long = "とても長い列の名前".repeat(50);
    let names =
        ["<script>alert(1)</script>", "\"]; a -> b; \\", "]]>&lt;\u{1b}[2J\n\u{ffff}", &long];
    for name in names {
        let mut plan = filters(1);
        plan.axes = vec![name.into()];
        plan.units[1].params = vec![name.into()];
        plan.units[1].label = name.into();

        let svg = render(&plan, Format::Svg, View::default());
        let svg = Document::parse(&svg).unwrap();
        let drawn = ["", "svg", "style", "g", "title", "rect", "path", "text", "tspan"];
        assert!(svg.descendants().all(|node| drawn.contains(&node.tag_name().name())));
        let start: String = name.chars().take(7).collect();
        let shown =
            |node: &Node| node.has_tag_name("tspan") && node.text().unwrap().starts_with(&start);
        let label = svg.descendants().find(shown).unwrap().text().unwrap();
        assert!(label.chars().count() < 80, "{label}");

        let (nodes, edges) = parse_dot(&render(&plan, Format::Dot, View::default()));
        assert_eq!((nodes.len(), edges), (3, 2));
        for text in [render(&plan, Format::Text, View::default()), deps(&plan)] {
            assert!(text.chars().all(|c| c == '\n' || !c.is_control()), "{text:?}");
        }
    }
}

#[test]
fn compare_adds_the_unshared_plan() {
    let plan = Plan { folds: 5, ..filters(4) };
    let view = View { expand: false, compare: true };
    assert_eq!(boxes(&plan, view).len(), 6);
    assert_eq!(parse_dot(&render(&plan, Format::Dot, view)).0.len(), 6);
    assert!(render(&plan, Format::Svg, view).contains("alone: 60 units"));
    assert!(render(&plan, Format::Text, view).contains("4 variants; unshared: 20 units"));
    let json: serde_json::Value = serde_json::from_str(&render(&plan, Format::Json, view)).unwrap();
    assert_eq!(json["unshared"], json!([20, 5, 5, 5, 5, 5, 5, 5, 5]));
}

#[test]
fn a_stack_adds_up_what_was_measured() {
    let mut plan = filters(4);
    for unit in &mut plan.units[1..] {
        unit.stats =
            Some(Stats { runs: 1, rows: 500, bytes: 4_000, seconds: 0.3, ..Stats::default() });
    }
    assert!(render(&plan, Format::Svg, View::default()).contains("2,000 rows, 16 kB, 1.2 s"));
}

#[test]
fn what_was_cached_and_what_failed_are_marked() {
    let mut plan = filters(1);
    let stats = [
        Stats { cached: true, ..Stats::default() },
        Stats { runs: 1, failed: true, ..Stats::default() },
        Stats { runs: 1, ..Stats::default() },
    ];
    plan.units.iter_mut().zip(stats).for_each(|(unit, stats)| unit.stats = Some(stats));
    let svg = render(&plan, Format::Svg, View::default());
    let svg = Document::parse(&svg).unwrap();
    let saying = |words: &str| -> Vec<bool> {
        let says = |node: Node| node.has_tag_name("text") && node.text() == Some(words);
        of_class(&svg, "card").iter().map(|card| card.descendants().any(says)).collect()
    };
    assert_eq!(saying("from the cache"), [true, false, false]);
    assert_eq!(saying("failed"), [false, true, false]);
}

/// A card's left, top, right and bottom.
fn bounds(card: &Node) -> [f64; 4] {
    let rect = card.children().find(|node| node.has_tag_name("rect")).unwrap();
    let [x, y, width, height] =
        ["x", "y", "width", "height"].map(|name| rect.attribute(name).unwrap().parse().unwrap());
    [x, y, x + width, y + height]
}

/// The boxes that hold an edge's pieces. A curve stays within its control points.
fn pieces(edge: &Node) -> Vec<[f64; 4]> {
    let line = edge.first_element_child().unwrap();
    let numbers = line.attribute("d").unwrap().split(['M', 'V', 'C', ' ']).flat_map(str::parse);
    let n: Vec<f64> = numbers.collect();
    let (mut x, mut y) = (n[0], n[2]);
    let mut pieces = vec![[x, n[1], x, y]];
    for curve in n[3..].chunks(7) {
        pieces.push([x.min(curve[4]), y, x.max(curve[4]), curve[5]]);
        (x, y) = (curve[4], curve[6]);
        pieces.push([x, curve[5], x, y]);
    }
    pieces
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn nothing_crosses_a_box(
        units in prop::collection::vec((any::<u32>(), any::<u32>(), 0..8_usize, 0..40_usize), 0..24),
    ) {
        let mut plan = empty(1);
        for (id, (a, b, job, length)) in units.into_iter().enumerate() {
            add(&mut plan, "derive", &"x".repeat(length), &[]);
            plan.units[id].inputs = (0..id).filter(|at| (a & b) >> at & 1 == 1).map(UnitId).collect();
            plan.units[id].job = JobId(job);
        }
        let svg = render(&plan, Format::Svg, EXPAND);
        let svg = Document::parse(&svg).unwrap();
        let cards: Vec<_> = of_class(&svg, "card").iter().map(bounds).collect();
        let pieces: Vec<_> = of_class(&svg, "edge").iter().flat_map(pieces).collect();
        prop_assert_eq!(cards.len(), plan.units.len());
        for (at, a) in cards.iter().enumerate() {
            for b in cards[..at].iter().chain(&pieces) {
                let is_apart = a[2] <= b[0] || b[2] <= a[0] || a[3] <= b[1] || b[3] <= a[1];
                prop_assert!(is_apart, "{a:?} meets {b:?}");
            }
        }
    }
}
