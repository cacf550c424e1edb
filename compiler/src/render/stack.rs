//! What is said of a stack. Users' text comes out printable.

use indexmap::IndexMap;
use itertools::Itertools;

use super::folding::operator;
use super::words::{self, common_label, counted, number};
use crate::bundles::Choice;
use crate::diagnostic::printable;
use crate::plan::{JobId, Kind, Plan, Stats, Unit, UnitId, UnitKind};

/// One unit, or several that are shown as one.
pub struct Stack<'a> {
    pub plan: &'a Plan,
    pub units: Vec<&'a Unit>,
    /// The job that it is shown under: its units' first, unless an input is shown later. Each plan of
    /// a run counts from 0, so that a search's rounds line up.
    pub job: JobId,
}

impl Stack<'_> {
    pub fn id(&self) -> UnitId {
        self.units[0].id
    }

    pub fn kind(&self) -> String {
        self.units.iter().map(|unit| unit.kind).unique().map(words::unit_kind).join("/")
    }

    pub fn step(&self) -> String {
        common_label(self.units.iter().map(|unit| unit.step.as_str()))
    }

    /// Empty if it would only repeat the step.
    pub fn label(&self) -> String {
        // Of a whole step's units: the one that a shuffle feeds, or else the last with a story.
        let is_fed =
            |unit: &&&Unit| unit.inputs.iter().any(|id| self.plan[*id].kind == UnitKind::Shuffle);
        let tells = |unit: &&&Unit| unit.nodes().any(|node| self.plan[node].kind != Kind::Filter);
        let chief = self.units.iter().find(is_fed).or(self.units.iter().rfind(tells));
        let chief = operator(self.plan, chief.unwrap_or(&self.units[0]));
        let alike = self.units.iter().filter(|unit| operator(self.plan, unit) == chief);
        let label = common_label(alike.map(|unit| unit.label.as_str()));
        if label == self.step() { String::new() } else { label }
    }

    pub fn params(&self) -> Vec<String> {
        self.units.iter().flat_map(|unit| &unit.params).unique().map(|p| printable(p)).collect()
    }

    /// The swept parameters that it reads: variants that differ in them part here.
    pub fn axes(&self) -> Vec<String> {
        let params = self.units.iter().flat_map(|unit| &unit.params).unique();
        params.filter(|param| self.plan.axes.contains(param)).map(|p| printable(p)).collect()
    }

    pub fn rules(&self) -> Vec<&'static str> {
        self.units.iter().flat_map(|unit| &unit.rules).map(|rule| rule.name()).unique().collect()
    }

    pub fn loops(&self) -> bool {
        self.units.iter().any(|unit| unit.loops)
    }

    /// How many units it would be if every variant and fold ran alone.
    pub fn copies(&self) -> usize {
        self.units.iter().map(|unit| self.plan.copies(unit)).sum()
    }

    /// `20 variants, 2 results, per fold`, or `20 units of 1 variant`.
    pub fn service(&self) -> String {
        let mut service = self.span(|unit| unit.variants, "variant");
        if self.units.len() > 1 {
            service = format!("{} of {service}", counted(self.units.len(), "unit"));
        }
        if self.units.iter().any(|unit| unit.width > 1) {
            service += &format!(", {}", self.span(|unit| unit.width, "result"));
        }
        if self.plan.folds_around(self.id()) > 1 && self.units.iter().any(|unit| unit.per_fold) {
            service += ", per fold";
        }
        service
    }

    fn span(&self, count: fn(&Unit) -> usize, noun: &str) -> String {
        let counts = self.units.iter().map(|unit| count(unit));
        match counts.minmax().into_option().unwrap_or_default() {
            (least, most) if least == most => counted(most, noun),
            (least, most) => format!("{} to {}", number(least), counted(most, noun)),
        }
    }

    /// What its shuffles chose: of several choices, the dearest.
    pub fn choice(&self) -> Option<String> {
        // One that the cache stood in for never counted its groups, and chose nothing.
        let is_run = |unit: &&&Unit| unit.stats.as_ref().is_none_or(|stats| !stats.cached);
        let choices = || self.units.iter().filter(is_run).filter_map(|unit| unit.choice.as_ref());
        let dearest = choices().max_by(|a, b| a.estimates.chosen.total_cmp(&b.estimates.chosen))?;
        let which = match choices().all_equal() {
            _ if self.units.len() == 1 => "",
            true => "each ",
            false => "up to ",
        };
        Some(format!("{which}{}", words::choice(dearest)))
    }

    pub fn seconds(&self) -> f64 {
        self.units.iter().flat_map(|unit| &unit.stats).map(|stats| stats.seconds).sum()
    }

    /// How many of its units the cache stood in for.
    pub fn cached(&self) -> usize {
        self.units.iter().flat_map(|unit| &unit.stats).filter(|stats| stats.cached).count()
    }

    /// After a run: `60,000 rows (est. 58,000), 47 MB, 1.2 s`, over the units that did run.
    pub fn measured(&self) -> Option<String> {
        self.units[0].stats.as_ref()?;
        let all = self.units.iter().filter_map(|unit| Some((*unit, unit.stats.as_ref()?)));
        let ran = all.filter(|(_, stats)| !stats.cached).collect_vec();
        let total = |of: fn(&Stats) -> f64| ran.iter().map(|(_, stats)| of(stats)).sum();
        let measured = [total(|s| s.rows as f64), total(|s| s.bytes as f64), total(|s| s.seconds)];
        let expected =
            [0, 1, 2].map(|at| ran.iter().map(|(unit, _)| self.expected(unit)[at]).sum());
        let figures = words::measured(measured, expected);
        let spared: usize = ran.iter().map(|(_, stats)| stats.spared).sum();
        Some(match self.cached() {
            0 if spared > 0 => format!("{figures}; {} from the cache", counted(spared, "result")),
            0 => figures,
            _ if ran.is_empty() => "from the cache".into(),
            cached => format!("{figures}; {} from the cache", counted(cached, "unit")),
        })
    }

    /// The rows, bytes and seconds that the planner expected, where it had a view.
    fn expected(&self, unit: &Unit) -> [Option<f64>; 3] {
        let tasks = |choice: Choice| choice.groups * choice.bundles;
        let rows = unit.expected.map(|size| size.rows * unit.choice.map_or(1, tasks) as f64);
        let bytes =
            rows.zip(unit.expected.and_then(|size| size.row_bytes)).map(|(n, each)| n * each);
        // A shuffle's estimate is of its reduce, from start to end; a measurement adds up the tasks.
        let seconds =
            unit.inputs.first().and_then(|input| self.plan[*input].choice).map(|choice| {
                let waves = tasks(choice).div_ceil(self.plan.slots.max(1)).max(1);
                choice.estimates.chosen * tasks(choice) as f64 / waves as f64
            });
        [rows, bytes, seconds]
    }
}

pub const MIXED: &str = "mixed";

/// The name and the kind of the jobs that some stacks are shown under: `job 3` or `20 jobs`.
pub fn job_title(stacks: &[Stack]) -> (String, String) {
    let jobs: IndexMap<JobId, &str> = stacks
        .iter()
        .flat_map(|stack| stack.units.iter().map(|unit| (unit.job, stack.plan)))
        .map(|(job, plan)| (job, words::job_kind(plan.jobs[job.0].kind)))
        .collect();
    let name = match jobs.keys().sorted().collect_vec()[..] {
        [job] => format!("job {}", job.0),
        [first, second] => format!("jobs {}, {}", first.0, second.0),
        _ => counted(jobs.len(), "job"),
    };
    (name, jobs.values().all_equal_value().map_or(MIXED, |kind| kind).into())
}
