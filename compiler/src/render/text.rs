//! The plan as a list: a line for each unit, under its job.

use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use super::headline;
use super::outline::Outline;
use super::sections::heading;
use super::stack::{Stack, job_title};
use super::words::{self, counted, titled};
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

    let mut lines = vec![headline(plan)];
    lines.extend(outline.winners().iter().map(|winner| format!("* the winner, {winner}")));
    for (at, section) in outline.sections.iter().enumerate() {
        lines.push(String::new());
        lines.extend(heading(plan, &outline.sections, at).map(|(name, why)| titled(&name, &why)));
        for stacks in outline.stacks[outline.within(at)].chunk_by(|a, b| a.job == b.job) {
            let (name, kind) = job_title(stacks);
            lines.push(format!("{name}: {kind}"));
            for (stack, head) in stacks.iter().zip(&mut heads) {
                let head = match outline.won_through(stack) {
                    Some(_) => format!("*{}", head.strip_prefix(' ').unwrap_or(&head)),
                    None => head,
                };
                lines.push(format!("{head}  {}", facts(stack, compare)));
                let notes = [stack.choice(), stack.measured(), outline.failure(stack)];
                lines.extend(notes.iter().flatten().map(|note| format!("{:14}{note}", "")));
            }
        }
        let outputs = section.outputs(plan).map(|output| {
            let to = printable(words::destination(output));
            format!("output: {to}{}", arrow(outline.sources(output)))
        });
        lines.extend(outputs);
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
    let title = titled(&stack.step(), &stack.label());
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
