//! The plan as a list: a line for each unit, under its job.

use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use super::headline;
use super::outline::{Outline, Stack, job_title};
use super::words::{self, counted};
use crate::diagnostic::printable;

pub fn list(outline: &Outline, compare: bool) -> String {
    let plan = outline.plan;
    let arrow = |places: Vec<usize>| match places.is_empty() {
        true => String::new(),
        false => {
            format!(" <- {}", places.iter().map(|at| outline.stacks[*at].id().0).sorted().join(" "))
        }
    };
    let heads = outline.stacks.iter().map(|stack| head(stack) + &arrow(outline.inputs(stack)));
    let mut heads = aligned(heads.collect()).into_iter();

    let mut lines = vec![headline(plan), String::new()];
    for stacks in outline.stacks.chunk_by(|a, b| a.job == b.job) {
        let (name, kind) = job_title(stacks);
        lines.push(format!("{name}: {kind}"));
        for (stack, head) in stacks.iter().zip(&mut heads) {
            lines.push(format!("{head}  {}", facts(stack, compare)));
            let measured = stack.stats().map(|stats| words::measured(&stats));
            lines.extend(
                stack.choice().into_iter().chain(measured).map(|n| format!("{:14}{n}", "")),
            );
        }
    }
    for output in &plan.outputs {
        let to = printable(words::destination(output));
        lines.push(format!("output: {to}{}", arrow(outline.sources(output))));
    }
    if !plan.waiting.is_empty() {
        lines.push(
            "then: the statements that wait for these outputs, planned once they are there".into(),
        );
    }
    lines.join("\n") + "\n"
}

/// `   7 reduce   svm: Pegasos`.
pub fn head(stack: &Stack) -> String {
    let title = [stack.step(), stack.label()].iter().filter(|part| !part.is_empty()).join(": ");
    format!("{:>4}  {:<7} {title}", stack.id().0, stack.kind())
}

/// Pads cells to one width. A long one sticks out, rather than pushing all the others aside.
pub fn aligned(cells: Vec<String>) -> Vec<String> {
    const WIDEST: usize = 60;
    let widths = cells.iter().map(|cell| cell.width());
    let width = widths.filter(|width| *width <= WIDEST).max().unwrap_or(0);
    let pad = |cell: String| format!("{cell}{}", " ".repeat(width.saturating_sub(cell.width())));
    cells.into_iter().map(pad).collect()
}

fn facts(stack: &Stack, compare: bool) -> String {
    let mut facts = vec![stack.service()];
    if stack.loops() {
        facts.push("loop".into());
    }
    let (params, rules) = (stack.params(), stack.rules());
    if !params.is_empty() {
        facts.push(format!("reads {}", params.join(", ")));
    }
    if !rules.is_empty() {
        facts.push(format!("[{}]", rules.join(", ")));
    }
    if compare {
        facts.push(format!("unshared: {}", counted(stack.copies(), "unit")));
    }
    facts.join("; ")
}
