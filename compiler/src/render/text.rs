//! A plan as lines of text.

use itertools::Itertools;

use crate::plan::Plan;

pub fn headline(plan: &Plan) -> String {
    format!(
        "{} variants: {} units merged into {}",
        plan.variants,
        plan.unshared_units(),
        plan.units.len()
    )
}

pub fn text(plan: &Plan) -> String {
    let units = plan.units.iter().map(|u| {
        let inputs = u.inputs.iter().map(|input| input.0).join(",");
        format!(
            "job {} u{} {:?} {} ({}) <- {inputs} {:?} x{} {:?} {:?}\n",
            u.job.0, u.id.0, u.kind, u.step, u.label, u.params, u.variants, u.rules, u.choice
        )
    });
    format!("{}\n{}", headline(plan), units.format(""))
}

pub fn deps(plan: &Plan) -> String {
    text(plan)
}
