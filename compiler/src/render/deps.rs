//! Which unit reads which parameter, as the recorder saw it.

use itertools::Itertools;

use super::outline::Outline;
use super::stack::Stack;
use super::text::{aligned, head};
use super::words::unit_kind;
use crate::diagnostic::printable;
use crate::plan::Plan;

/// For each parameter the units that read it, then the units that read none. Siblings are folded.
pub fn deps(plan: &Plan) -> String {
    let outline = Outline::new(plan, false);
    let heads = aligned(outline.stacks.iter().map(head).collect());
    let lines = |picks: &dyn Fn(&Stack) -> bool| -> String {
        let picked = outline.stacks.iter().zip(&heads).filter(|(stack, _)| picks(stack));
        picked.map(|(stack, head)| format!("{head}  {}\n", stack.service())).collect()
    };

    let reads = plan.units.iter().flat_map(|unit| unit.params.iter().map(move |p| (p, unit)));
    let mut sections = Vec::new();
    for (param, first) in reads.unique_by(|(param, _)| *param) {
        let (name, kind) = (printable(param), unit_kind(first.kind));
        let swept = if plan.axes.contains(param) { " (swept)" } else { "" };
        let readers = lines(&|stack| stack.units.iter().any(|unit| unit.params.contains(param)));
        sections.push(format!("{name}{swept}: first read in a {kind}\n{readers}"));
    }
    let rest = lines(&|stack| stack.params().is_empty());
    if !rest.is_empty() {
        sections.push(format!("no parameter\n{rest}"));
    }
    sections.join("\n")
}
