//! What a picture of a plan says, whoever lays it out.

use itertools::Itertools;
use petgraph::adj::UnweightedList;
use petgraph::algo::tred::dag_transitive_reduction_closure;
use petgraph::visit::IntoNeighbors;

use super::card::Card;
use super::headline;
use super::outline::Outline;
use super::sections::heading;
use super::stack::{MIXED, Stack, job_title};
use super::words::{counted, is_decision};

pub struct Picture {
    pub headline: String,
    pub winners: Vec<String>,
    /// One for each section, from top to bottom.
    pub parts: Vec<Part>,
}

pub struct Part {
    pub heading: Option<(String, String)>,
    /// The merged plan, after the unshared one if they are compared. All have the same shape.
    pub panels: Vec<Panel>,
    /// From card to card, in order of their sources. One that a longer path implies is left out.
    pub edges: Vec<(usize, usize)>,
    /// The cards, in order, in runs of one job.
    pub bands: Vec<Band>,
}

pub struct Panel {
    pub caption: Option<String>,
    /// Each after those that it reads. Outputs and decisions come last.
    pub cards: Vec<Card>,
}

pub struct Band {
    pub name: String,
    pub kind: String,
    pub cards: std::ops::Range<usize>,
}

impl Picture {
    pub fn new(outline: &Outline, compare: bool) -> Self {
        let mut outputs = 0;
        let part = |at| Part::new(outline, at, compare, &mut outputs);
        let parts = (0..outline.sections.len()).map(part).collect();
        Self { headline: headline(outline.plan), winners: outline.winners(), parts }
    }

    pub fn cards(&self) -> impl Iterator<Item = &Card> {
        self.parts.iter().flat_map(|part| &part.panels).flat_map(|panel| &panel.cards)
    }
}

impl Part {
    /// `outputs` counts the output cards so far.
    fn new(outline: &Outline, at: usize, compare: bool, outputs: &mut usize) -> Self {
        let (plan, section, places) = (outline.plan, &outline.sections[at], outline.within(at));
        let stacks = &outline.stacks[places.clone()];
        let own = |found: Vec<usize>| found.into_iter().map(|at| at - places.start).collect_vec();

        let seconds = outline.stacks.iter().map(Stack::seconds).sum();
        let card = |stack| Card::of_stack(outline, section, stack, seconds);
        let mut cards = stacks.iter().map(card).collect_vec();
        let mut inputs = stacks.iter().map(|stack| own(outline.inputs(stack))).collect_vec();
        let mut bands: Vec<Band> = Vec::new();
        // A box for a whole step runs in several jobs, so such boxes share one band.
        let is_by_step = stacks.iter().any(|stack| section.is_sequel && stack.units.len() > 1);
        for stacks in stacks.chunk_by(|a, b| is_by_step || a.job == b.job) {
            let (name, kind) = job_title(stacks);
            let kind = if kind == MIXED { String::new() } else { kind };
            let start = bands.last().map_or(0, |band| band.cards.end);
            bands.push(Band { name, kind, cards: start..start + stacks.len() });
        }

        let ends = section.outputs(plan).map(|o| ((is_decision(o), own(outline.sources(o))), o));
        for ((_, sources), ends) in
            ends.into_group_map().into_iter().sorted_by(|a, b| a.0.cmp(&b.0))
        {
            let is_winning = sources.iter().any(|source| cards[*source].is_winning);
            cards.push(Card::of_outputs(*outputs, &ends, is_winning));
            inputs.push(sources);
            *outputs += 1;
        }
        if cards.len() > stacks.len() {
            let cards = stacks.len()..cards.len();
            bands.push(Band { name: "output".into(), kind: String::new(), cards });
        }

        let mut panels = Vec::new();
        let caption =
            |what: &str, units| compare.then(|| format!("{what}: {}", counted(units, "unit")));
        if compare {
            let cards = cards.iter().enumerate().map(|(at, card)| card.unshared(stacks.get(at)));
            let alone = stacks.iter().map(Stack::copies).sum();
            let caption = caption("Every variant and fold alone", alone);
            panels.push(Panel { caption, cards: cards.collect() });
        }
        panels.push(Panel { caption: caption("Merged", section.units.len()), cards });
        let heading = heading(plan, &outline.sections, at);
        Self { heading, panels, edges: direct_edges(&inputs), bands }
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
