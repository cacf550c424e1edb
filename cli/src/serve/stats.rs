//! What one client may know of the plans that it shared: the units that served it, without the
//! labels, settings and parameters that others wrote.

use std::collections::HashSet;

use serde_json::{Value, json};
use sheaf_compiler::Plan;
use sheaf_compiler::merge::Audience;
use sheaf_compiler::plan::{Unit, UnitId, UnitKind};

#[derive(Default)]
pub struct Stats {
    /// The client's own.
    pub params: HashSet<String>,
    submissions: usize,
    variants: usize,
    /// The units of earlier plans, after which this one's are numbered.
    first: usize,
    units: Vec<Value>,
}

impl Stats {
    pub fn add(&mut self, plan: &Plan, audiences: &[Audience], run: usize, submissions: usize) {
        let of_nodes = |unit: &Unit| unit.nodes().fold(0, |all, id| all | audiences[id.0]);
        let mut served: Vec<Audience> = plan.units.iter().map(of_nodes).collect();
        // A shuffle has no nodes: it serves whom its reduce serves.
        for unit in &plan.units {
            for input in unit.inputs.iter().filter(|id| plan[**id].kind == UnitKind::Shuffle) {
                served[input.0] |= served[unit.id.0];
            }
        }
        let is_own = |id: &UnitId| served[id.0] >> run & 1 == 1;
        for unit in plan.units.iter().filter(|unit| is_own(&unit.id)) {
            let inputs = unit.inputs.iter().filter(|id| is_own(id)).map(|id| self.first + id.0);
            let params = unit.params.iter().filter(|name| self.params.contains(*name));
            let mut shown = json!({
                "id": self.first + unit.id.0,
                "kind": unit.kind,
                "step": unit.step,
                "inputs": inputs.collect::<Vec<_>>(),
                "params": params.collect::<Vec<_>>(),
                "variants": unit.variants,
                "submissions": served[unit.id.0].count_ones(),
            });
            for figures in [json!(unit.choice), json!(unit.stats)] {
                for (name, figure) in figures.as_object().into_iter().flatten() {
                    shown[name] = figure.clone();
                }
            }
            self.units.push(shown);
        }
        self.submissions = self.submissions.max(submissions);
        self.variants += plan.variants;
        self.first += plan.units.len();
    }

    pub fn into_json(self) -> Value {
        json!({ "submissions": self.submissions, "variants": self.variants, "units": self.units })
    }
}
