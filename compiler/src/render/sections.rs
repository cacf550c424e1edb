//! A run that waited for decisions was several plans. Each is shown as a section of its own, but
//! the rounds of one search have one shape, and share a section.

use std::ops::Range;

use itertools::Itertools;

use super::words::{self, some_of};
use crate::diagnostic::printable;
use crate::plan::{Destination, Leg, Output, Plan, Unit};

pub struct Section {
    pub units: Range<usize>,
    outputs: Range<usize>,
    /// Its plans, among those of the run.
    legs: Range<usize>,
    is_search: bool,
    /// It follows another, and has no sweep of its own.
    pub is_sequel: bool,
}

pub fn sections(plan: &Plan) -> Vec<Section> {
    let sweeps = |leg: &Leg| plan.sweeps[leg.sweeps.clone()].iter();
    let searches = |leg: &Leg| sweeps(leg).filter(|sweep| sweep.is_round).map(|sweep| sweep.id);
    let is_next_round = |a: &Leg, b: &Leg| searches(a).any(|id| searches(b).contains(&id));
    let mut sections: Vec<Section> = Vec::new();
    for legs in plan.legs().chunk_by(is_next_round) {
        let (first, last) = (&legs[0], &legs[legs.len() - 1]);
        let start = sections.last().map_or(0, |section| section.legs.end);
        let is_swept = legs.iter().flat_map(sweeps).any(|sweep| sweep.members.len() > 1);
        sections.push(Section {
            units: first.units.start..last.units.end,
            outputs: first.outputs.start..last.outputs.end,
            legs: start..start + legs.len(),
            is_search: searches(first).next().is_some(),
            is_sequel: start > 0 && !is_swept,
        });
    }
    sections
}

pub fn section_of(sections: &[Section], unit: &Unit) -> usize {
    sections.partition_point(|section| section.units.end <= unit.id.0)
}

impl Section {
    /// What is only worked out to be shown is not shown as part of the plan.
    pub fn outputs<'a>(&self, plan: &'a Plan) -> impl Iterator<Item = &'a Output> + use<'a> {
        let outputs = plan.outputs[self.outputs.clone()].iter();
        outputs.filter(|output| !matches!(output.to, Destination::Exhibit(..)))
    }
}

/// Which plans a section holds, and why they are apart from the rest. A run of one plan has none.
pub fn heading(plan: &Plan, sections: &[Section], at: usize) -> Option<(String, String)> {
    let (section, plans) = (&sections[at], sections.last()?.legs.end);
    let name = match section.legs.len() {
        _ if plans == 1 => return None,
        1 => format!("Plan {} of {plans}", section.legs.end),
        _ => format!("Plans {} to {} of {plans}", section.legs.start + 1, section.legs.end),
    };
    let why = match at.checked_sub(1).map(|before| &sections[before]) {
        _ if section.is_search => "the search, a plan for each round".into(),
        None => String::new(),
        Some(before) if before.is_search => "made once the search was over".into(),
        Some(before) => {
            let (decisions, others): (Vec<_>, Vec<_>) =
                before.outputs(plan).partition(|output| words::is_decision(output));
            let files = others.into_iter().filter(|output| output.to != Destination::Print);
            let awaited = if decisions.is_empty() { files.collect() } else { decisions };
            let names = awaited.into_iter().map(words::destination).unique().collect_vec();
            format!("made with {}", some_of(names.into_iter().map(printable), 2))
        }
    };
    Some((name, why))
}
