//! What a picture of a plan says, whoever lays it out.

use itertools::Itertools;
use petgraph::adj::UnweightedList;
use petgraph::algo::tred::dag_transitive_reduction_closure;
use petgraph::visit::IntoNeighbors;

use super::headline;
use super::measure::shortened;
use super::outline::{Outline, Stack, job_title};
use super::words::{self, common_label, counted, number, some_of};
use crate::diagnostic::printable;
use crate::plan::{Plan, Unit, UnitId};

/// The most columns that a label, and a list of names, may take on a card.
const LABEL: usize = 44;
const NAMES: usize = 30;

pub struct Picture {
    pub headline: String,
    /// The merged plan, after the unshared one if they are compared. All have the same shape.
    pub panels: Vec<Panel>,
    /// From card to card. An edge that a longer path implies is left out.
    pub edges: Vec<(usize, usize)>,
    /// The cards, in order, in runs of one job.
    pub bands: Vec<Band>,
}

pub struct Panel {
    pub caption: Option<String>,
    /// Each after those that it reads.
    pub cards: Vec<Card>,
}

pub struct Band {
    pub name: String,
    pub kind: String,
    pub cards: std::ops::Range<usize>,
}

/// A box: a stack of units, or an output.
#[derive(Clone, Default)]
pub struct Card {
    /// Unique in the picture.
    pub name: String,
    pub units: Vec<UnitId>,
    pub step: String,
    pub label: String,
    /// Its kind and id.
    pub tag: String,
    /// The lines under its title.
    pub notes: Vec<String>,
    pub marks: Vec<Mark>,
    /// An output has none.
    pub sharing: Option<Sharing>,
    pub is_stack: bool,
    /// Its share of the time that was measured.
    pub time: Option<f64>,
    pub tooltip: String,
}

#[derive(Clone)]
pub enum Mark {
    /// The swept parameters that part variants here.
    Axes(String),
    Rule(&'static str),
    Loop,
}

impl Mark {
    pub fn text(&self) -> &str {
        match self {
            Mark::Axes(names) => names,
            Mark::Rule(name) => name,
            Mark::Loop => "loop",
        }
    }
}

/// How widely a unit is shared, which is all that colour means.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sharing {
    All,
    Some,
    Fused,
    None,
}

impl Sharing {
    fn of(unit: &Unit, plan: &Plan) -> Self {
        match unit.variants {
            ..=1 => Self::None,
            variants if unit.width >= variants => Self::Fused,
            variants if unit.width > 1 || variants < plan.variants => Self::Some,
            _ => Self::All,
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::All => "one result for all variants",
            Self::Some => "one result for several",
            Self::Fused => "one pass, a result each",
            Self::None => "not shared",
        }
    }

    /// The fill and the ink. Fills are one hue and differ in lightness, so they read in grey.
    pub fn colours(self) -> (&'static str, &'static str) {
        match self {
            Self::All => ("#1f4e8c", "#ffffff"),
            Self::Some => ("#86b4e6", "#0c1f38"),
            Self::Fused => ("#d5e6f8", "#0c1f38"),
            Self::None => ("#ffffff", "#0c1f38"),
        }
    }
}

impl Picture {
    pub fn new(outline: &Outline, compare: bool) -> Self {
        let plan = outline.plan;
        let seconds = plan.units.iter().flat_map(|unit| &unit.stats).map(|s| s.seconds).sum();
        let mut cards: Vec<Card> = outline.stacks.iter().map(|s| card(plan, s, seconds)).collect();
        let mut inputs: Vec<_> = outline.stacks.iter().map(|stack| outline.inputs(stack)).collect();
        let mut bands: Vec<Band> = Vec::new();
        for stacks in outline.stacks.chunk_by(|a, b| a.job == b.job) {
            let (name, kind) = job_title(stacks);
            let start = bands.last().map_or(0, |band| band.cards.end);
            bands.push(Band { name, kind, cards: start..start + stacks.len() });
        }

        let outputs = plan.outputs.iter().map(|o| (outline.sources(o), words::destination(o)));
        for (sources, paths) in outputs.into_group_map().into_iter().sorted() {
            cards.push(output_card(cards.len() - outline.stacks.len(), &paths));
            inputs.push(sources);
        }
        if cards.len() > outline.stacks.len() {
            let cards = outline.stacks.len()..cards.len();
            bands.push(Band { name: "output".into(), kind: String::new(), cards });
        }

        let mut panels = Vec::new();
        let caption =
            |what: &str, units| compare.then(|| format!("{what}: {}", counted(units, "unit")));
        if compare {
            let cards = cards.iter().enumerate().map(|(at, c)| unshared(c, outline.stacks.get(at)));
            let caption = caption("Every variant and fold alone", plan.unshared_units());
            panels.push(Panel { caption, cards: cards.collect() });
        }
        panels.push(Panel { caption: caption("Merged", plan.units.len()), cards });
        Self { headline: headline(plan), panels, edges: direct_edges(&inputs), bands }
    }
}

fn card(plan: &Plan, stack: &Stack, total_seconds: f64) -> Card {
    let (axes, stats) = (stack.axes(), stack.stats());
    let axes = (!axes.is_empty()).then(|| Mark::Axes(shortened(&axes.join(", "), NAMES)));
    let rules = stack.rules().into_iter().map(Mark::Rule);
    let measured = stats.as_ref().map(words::measured);
    let more = if stack.units.len() > 1 { "…" } else { "" };
    Card {
        name: format!("unit_{}", stack.id().0),
        units: stack.units.iter().map(|unit| unit.id).collect(),
        step: stack.step(),
        label: shortened(&stack.label(), LABEL),
        tag: format!("{} #{}{more}", stack.kind(), stack.id().0),
        notes: [stack.service()].into_iter().chain(stack.choice()).chain(measured).collect(),
        marks: stack.loops().then_some(Mark::Loop).into_iter().chain(rules).chain(axes).collect(),
        sharing: stack.units.iter().map(|unit| Sharing::of(unit, plan)).max(),
        is_stack: stack.units.len() > 1,
        time: stats.filter(|_| total_seconds > 0.0).map(|stats| stats.seconds / total_seconds),
        tooltip: tooltip(stack),
    }
}

fn tooltip(stack: &Stack) -> String {
    const LISTED: usize = 12;
    let describe = |unit: &&Unit| {
        let (kind, label) = (words::unit_kind(unit.kind), shortened(&printable(&unit.label), 400));
        let inputs = some_of(unit.inputs.iter().map(|input| format!("#{}", input.0)), LISTED);
        let from = if inputs.is_empty() { inputs } else { format!(", from {inputs}") };
        format!("#{} {kind} in job {}{from}: {label}", unit.id.0, unit.job.0)
    };
    let mut lines: Vec<String> = stack.units.iter().take(LISTED).map(describe).collect();
    if stack.units.len() > LISTED {
        lines.push(format!("and {} more", number(stack.units.len() - LISTED)));
    }
    let params = stack.params();
    let params = if params.is_empty() { "no parameter".into() } else { params.join(", ") };
    lines.push(format!("reads {params}"));
    lines.push(format!("stands for {}", counted(stack.copies(), "unshared unit")));
    lines.extend(stack.stats().map(|stats| counted(stats.runs as usize, "run")));
    lines.join("\n")
}

fn output_card(index: usize, paths: &[&str]) -> Card {
    Card {
        name: format!("output_{index}"),
        step: shortened(&common_label(paths.iter().copied()), LABEL),
        is_stack: paths.len() > 1,
        tooltip: some_of(paths.iter().map(|path| printable(path)), 12),
        ..Card::default()
    }
}

/// The same card in the plan where nothing is shared.
fn unshared(card: &Card, stack: Option<&Stack>) -> Card {
    let name = format!("unshared_{}", card.name);
    let Some(stack) = stack else { return Card { name, ..card.clone() } };
    let copies = counted(stack.copies(), "unit");
    Card {
        name,
        step: card.step.clone(),
        label: card.label.clone(),
        tooltip: format!("{copies}, merged into {}", card.tag),
        notes: vec![counted(stack.copies(), &stack.kind())],
        sharing: Some(Sharing::None),
        is_stack: stack.copies() > 1,
        ..Card::default()
    }
}

/// The transitive reduction. Nearly every unit reads the split, and saying so would hide the rest.
fn direct_edges(inputs: &[Vec<usize>]) -> Vec<(usize, usize)> {
    let mut readers = UnweightedList::<u32>::new();
    for sources in inputs {
        let reader = readers.add_node();
        for source in sources {
            readers.add_edge(*source as u32, reader, ());
        }
    }
    let (direct, _) = dag_transitive_reduction_closure(&readers);
    let edges_from = |from: u32| direct.neighbors(from).map(move |to| (from as usize, to as usize));
    direct.node_indices().flat_map(edges_from).collect()
}
