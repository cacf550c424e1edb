//! A plan as people and tools read it: text, JSON, DOT and SVG.
//!
//! `outline` has the units in `sections`, and by `folding` in stacks. `text` lists those; `picture`
//! turns each into a `card`. `dot` hands the cards to Graphviz. For `svg`, `face` sets each card's
//! text, and `layout` and `columns` place the cards.

mod card;
mod columns;
mod deps;
mod dot;
mod face;
mod folding;
mod layout;
mod legend;
mod measure;
mod outline;
mod pen;
mod picture;
mod sections;
mod stack;
mod svg;
mod text;
mod words;

use std::path::Path;

use serde::Serialize;

pub use self::deps::deps;
use self::outline::Outline;
pub use self::pen::escaped;
use self::picture::Picture;
use self::stack::Stack;
pub use self::words::counted;
use self::words::number;
use crate::plan::{Plan, UnitId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
    Dot,
    Svg,
}

impl Format {
    pub fn from_path(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "txt" => Some(Self::Text),
            "json" => Some(Self::Json),
            "dot" => Some(Self::Dot),
            "svg" => Some(Self::Svg),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct View {
    /// Shows every unit, where siblings would be folded. JSON always does.
    pub expand: bool,
    /// Adds the plan in which every variant and fold runs alone. That is the same units, each
    /// repeated for those that it serves, so it needs no second compilation.
    pub compare: bool,
}

pub fn render(plan: &Plan, format: Format, view: View) -> String {
    /// A list stays readable for longer than a picture does.
    const LISTED_UNITS: usize = 60;
    let picture = || Picture::new(&Outline::new(plan, view.expand), view.compare);
    match format {
        Format::Text => {
            let expand = view.expand || plan.units.len() <= LISTED_UNITS;
            text::list(&Outline::new(plan, expand), view.compare)
        }
        Format::Json => json(plan, view.compare),
        Format::Dot => dot::print(&picture()),
        Format::Svg => svg::draw(&picture()),
    }
}

/// What was saved: `24 variants x 5 folds: 1,080 units merged into 31`.
pub fn headline(plan: &Plan) -> String {
    let mut sweep = counted(plan.variants, "variant");
    if plan.folds > 1 {
        sweep += &format!(" x {}", counted(plan.folds, "fold"));
    }
    let (alone, merged) = (plan.unshared_units(), plan.units.len());
    match alone > merged {
        true => format!("{sweep}: {} merged into {}", counted(alone, "unit"), number(merged)),
        false => format!("{sweep}: {}", counted(merged, "unit")),
    }
}

/// The time that one box of a run's picture took, summed over tasks.
#[derive(Serialize)]
pub struct Spent {
    /// The box's first unit.
    unit: UnitId,
    step: String,
    label: String,
    seconds: f64,
    is_cached: bool,
}

pub fn spent(plan: &Plan) -> Vec<Spent> {
    let spent = |stack: &Stack| Spent {
        unit: stack.id(),
        step: stack.step(),
        label: stack.label(),
        seconds: stack.seconds(),
        is_cached: stack.cached() == stack.units.len(),
    };
    Outline::new(plan, false).stacks.iter().map(spent).collect()
}

fn json(plan: &Plan, compare: bool) -> String {
    #[derive(Serialize)]
    struct Document<'a> {
        #[serde(flatten)]
        plan: &'a Plan,
        #[serde(skip_serializing_if = "Option::is_none")]
        unshared: Option<Vec<usize>>,
    }
    let unshared = compare.then(|| plan.units.iter().map(|unit| plan.copies(unit)).collect());
    serde_json::to_string(&Document { plan, unshared }).expect("a plan is plain data") + "\n"
}
