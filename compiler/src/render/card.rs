//! What one box of a picture says.

use itertools::Itertools;

use super::measure::shortened;
use super::outline::Outline;
use super::sections::Section;
use super::stack::Stack;
use super::words::{self, common_label, counted, number, some_of};
use crate::diagnostic::printable;
use crate::plan::{Output, Plan, Unit, UnitId, UnitKind};

/// The most columns that a label, and a name, may take on a card.
const LABEL: usize = 72;
const NAME: usize = 24;

/// A box: a stack of units, an output or a decision.
#[derive(Clone, Default)]
pub struct Card {
    /// Unique in the picture.
    pub name: String,
    pub shape: Shape,
    pub units: Vec<UnitId>,
    pub step: String,
    pub label: String,
    /// Its kind and id.
    pub tag: String,
    /// Under its title, side by side if there is room.
    pub notes: Vec<String>,
    /// What its shuffles chose.
    pub choice: Option<String>,
    pub marks: Vec<Mark>,
    /// Once there is a winner, the axes are here and not among the marks.
    pub values: Vec<Value>,
    pub failure: Option<String>,
    pub is_stack: bool,
    pub is_cached: bool,
    pub is_winning: bool,
    /// Its share of the time that was measured.
    pub time: Option<f64>,
    pub tooltip: String,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Shape {
    Units(Sharing),
    #[default]
    Output,
    Decision,
}

/// An axis that parts variants at a card, and the winner's value on it if the winner comes this way.
#[derive(Clone)]
pub struct Value {
    pub axis: String,
    pub won: Option<String>,
}

#[derive(Clone)]
pub enum Mark {
    /// A swept parameter that parts variants here.
    Axis(String),
    Rule(&'static str),
    Loop,
}

impl Mark {
    pub fn axis(name: &str) -> Self {
        Mark::Axis(shortened(name, NAME))
    }

    pub fn text(&self) -> &str {
        match self {
            Mark::Axis(name) => name,
            Mark::Rule(name) => name,
            Mark::Loop => "loop",
        }
    }
}

/// How widely a unit is shared, which is all that a box's colour means.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sharing {
    All,
    Some,
    Fused,
    None,
}

impl Sharing {
    fn of(unit: &Unit, plan: &Plan) -> Self {
        // A shuffle has no results of its own: it passes on as many as it is given.
        let given = unit.inputs.iter().filter(|_| unit.kind == UnitKind::Shuffle);
        let width = given.map(|input| plan[*input].width).fold(unit.width, usize::max);
        match unit.variants {
            ..=1 => Self::None,
            variants if width >= variants => Self::Fused,
            variants if width > 1 || variants < plan.leg_of(unit.id).variants => Self::Some,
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
}

impl Card {
    pub fn of_stack(outline: &Outline, section: &Section, stack: &Stack, all_seconds: f64) -> Self {
        let won = outline.won_through(stack);
        let value = |axis: String| {
            let mut values = won.iter().flat_map(|standing| &standing.values);
            let won =
                values.find(|(name, _)| printable(name) == axis).map(|(_, v)| words::setting(v));
            Value { axis, won }
        };
        let mut marks = Vec::from_iter(stack.loops().then_some(Mark::Loop));
        marks.extend(stack.rules().into_iter().map(Mark::Rule));
        // After the choice, a parameter has one value and parts nothing.
        let axes = if section.is_sequel { Vec::new() } else { stack.axes() };
        let mut values = Vec::new();
        match outline.has_winner() {
            true => values.extend(axes.into_iter().map(value)),
            false => marks.extend(axes.iter().map(|axis| Mark::axis(axis))),
        }
        let is_swept = !section.is_sequel && outline.plan.variants > 1;
        let notes = [is_swept.then(|| stack.service()), stack.measured()];
        let sharing = stack.units.iter().map(|unit| Sharing::of(unit, outline.plan)).max();
        let (is_stack, kind) = (stack.units.len() > 1, stack.kind());
        let kind = if kind.contains('/') || (is_stack && !is_swept) {
            counted(stack.units.len(), "unit")
        } else {
            kind
        };
        Card {
            name: format!("unit_{}", stack.id().0),
            shape: Shape::Units(sharing.filter(|_| is_swept).unwrap_or(Sharing::None)),
            units: stack.units.iter().map(|unit| unit.id).collect(),
            step: shortened(&stack.step(), NAME),
            label: shortened(&stack.label(), LABEL),
            tag: format!("{kind} #{}{}", stack.id().0, if is_stack { "…" } else { "" }),
            notes: notes.into_iter().flatten().collect(),
            choice: stack.choice().filter(|_| !section.is_sequel),
            marks,
            values,
            failure: outline.failure(stack),
            is_stack,
            is_cached: stack.cached() == stack.units.len(),
            is_winning: won.is_some(),
            time: (all_seconds > 0.0).then(|| stack.seconds() / all_seconds),
            tooltip: tooltip(outline, stack),
        }
    }

    /// Outputs that the same stacks make. Either all are decisions, or none is.
    pub fn of_outputs(index: usize, outputs: &[&Output], is_winning: bool) -> Self {
        let names = outputs.iter().map(|output| words::destination(output)).unique().collect_vec();
        let mut card = Card {
            name: format!("output_{index}"),
            step: shortened(&common_label(names.iter().copied()), 32),
            is_stack: names.len() > 1,
            is_winning,
            tooltip: some_of(names.iter().map(|name| printable(name)), 12),
            ..Card::default()
        };
        if words::is_decision(outputs[0]) {
            (card.shape, card.is_stack) = (Shape::Decision, false);
            card.notes.push(match outputs.len() / names.len() {
                1 => "decides what is planned next".into(),
                times => format!("decided after each of {times} plans"),
            });
        }
        card
    }

    /// The same card in the plan where nothing is shared.
    pub fn unshared(&self, stack: Option<&Stack>) -> Card {
        let name = format!("unshared_{}", self.name);
        let Some(stack) = stack else { return Card { name, is_winning: false, ..self.clone() } };
        let (copies, kind) = (stack.copies(), stack.kind());
        Card {
            name,
            shape: Shape::Units(Sharing::None),
            step: self.step.clone(),
            tooltip: format!(
                "{}: {}, merged into {}",
                self.label,
                counted(copies, "unit"),
                self.tag
            ),
            notes: vec![counted(copies, if kind.contains('/') { "unit" } else { &kind })],
            is_stack: copies > 1,
            ..Card::default()
        }
    }
}

fn tooltip(outline: &Outline, stack: &Stack) -> String {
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
    let runs = stack.units.iter().map(|unit| Some(unit.stats.as_ref()?.runs as usize));
    lines.extend(runs.sum::<Option<usize>>().map(|runs| counted(runs, "run")));
    lines.extend([stack.choice(), stack.measured(), outline.failure(stack)].into_iter().flatten());
    lines.join("\n")
}
