//! The sheaf compiler. A file's journey, a module at a time:
//!
//! ```text
//! text -syntax-> tree -check-> steps -lower-> graph of nodes -rules-> graph -plan-> plan -render->
//! ```
//!
//! It knows no step by name, and does no I/O: it is handed a [`Language`] and a [`Catalog`].

pub mod bundles;
pub mod catalog;
mod check;
pub mod diagnostic;
mod graph;
mod input;
pub mod lower;
pub mod merge;
pub mod operator;
pub mod plan;
mod recovery;
pub mod render;
pub mod rules;
pub mod signature;
mod sweep;
pub mod syntax;
pub mod types;
pub mod value;

use std::collections::{HashMap, HashSet};

use arrow::array::RecordBatch;
use itertools::Itertools;

pub use self::catalog::Catalog;
pub use self::check::MAX_FILE_BYTES;
pub use self::diagnostic::{Diagnostic, Source};
pub use self::input::Input;
use self::lower::{Compiler, Exhibits};
pub use self::lower::{Lowered, Lowering, Programs};
use self::merge::Unplanned;
pub use self::operator::{Cost, Operator, Properties, Shape};
pub use self::plan::{NodeId, Over, Plan, Share};
pub use self::rules::Rule;
pub use self::signature::{Param, Step, Type};

/// The steps that there are.
#[derive(Clone)]
pub struct Language {
    pub steps: Vec<Step>,
    /// Ends a pipeline that has no name and no output.
    pub print: Step,
    /// Makes the one fold in which steps learn when there is no split.
    pub split_nothing: fn(&mut Lowering) -> Lowered,
    /// What to write instead of an unknown step, or of a step's unknown argument.
    pub advice: fn(&str, Option<&str>) -> Option<&'static str>,
}

impl Language {
    pub fn step(&self, name: &str) -> Option<&Step> {
        self.steps.iter().find(|step| step.name == name)
    }
}

#[derive(Clone, Debug)]
pub struct Options {
    pub share: Share,
    pub disabled: Vec<Rule>,
    pub seed: u64,
    pub programs: Programs,
    /// Whether the plan's nodes get keys, by which a run finds them in the cache.
    pub is_cached: bool,
    pub machine: bundles::Machine,
    /// The statements whose outputs an earlier plan has written; see [`Plan::waiting`].
    pub written: HashSet<usize>,
    /// The tables that earlier plans gave for decisions, by their keys.
    pub answers: HashMap<String, RecordBatch>,
    pub rehearsal: Option<Rehearsal>,
    pub exhibits: Exhibits,
}

/// Which variant stands in for a winner that is not known yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rehearsal {
    First,
    Last,
}

impl Options {
    pub fn new(machine: bundles::Machine) -> Self {
        let (written, answers) = (HashSet::new(), HashMap::new());
        Self {
            share: Share::Auto,
            disabled: Vec::new(),
            seed: 0,
            programs: Programs::default(),
            is_cached: false,
            machine,
            written,
            answers,
            rehearsal: None,
            exhibits: Exhibits::None,
        }
    }
}

/// The errors in what waits for a decision, found before the run that makes it. An error that only
/// some winners would meet is left until the winner is known.
pub fn rehearse(
    input: &Input,
    language: &Language,
    catalog: &dyn Catalog,
    options: &Options,
) -> Vec<Diagnostic> {
    let errors = |rehearsal| {
        let options = Options { rehearsal: Some(rehearsal), share: Share::Auto, ..options.clone() };
        lower(input, language, catalog, &options).err().unwrap_or_default()
    };
    let mut found = errors(Rehearsal::First);
    if !found.is_empty() {
        let others = errors(Rehearsal::Last);
        found.retain(|error| others.iter().any(|other| other.span == error.span));
    }
    found
}

/// Compiles files into one plan, or gives every error found, in the order of the text.
pub fn compile(
    input: &Input,
    language: &Language,
    catalog: &dyn Catalog,
    options: &Options,
) -> Result<Plan, Vec<Diagnostic>> {
    Ok(lower(input, language, catalog, options)?.plan(options))
}

/// The first half of [`compile`], after which the nodes of other runs can still be merged in.
pub fn lower(
    input: &Input,
    language: &Language,
    catalog: &dyn Catalog,
    options: &Options,
) -> Result<Unplanned, Vec<Diagnostic>> {
    let attempt = |input: &Input| attempt(input, language, catalog, options);
    let errors_in = |input: &Input| attempt(input).err().unwrap_or_default();
    attempt(input).map_err(|first| recovery::all_errors(input, first, errors_in))
}

/// Gives at most the first error that lowering meets in each statement.
fn attempt(
    input: &Input,
    language: &Language,
    catalog: &dyn Catalog,
    options: &Options,
) -> Result<Unplanned, Vec<Diagnostic>> {
    let (program, mut errors) = check::check(input, language);
    errors.extend(program.written_twice(catalog));
    let (compiler, waiting, failed) = Compiler::statements(&program, language, catalog, options);
    errors.extend(failed);
    let Compiler { graph, mut outputs, exhibits, sweeps, .. } = compiler;
    outputs.retain(|output| {
        let is_left =
            options.written.contains(&output.statement) || waiting.contains(&output.statement);
        !is_left || matches!(output.to, plan::Destination::Decision { .. })
    });
    let outputs = options.exhibits.among(outputs, exhibits, &graph);
    // A rehearsal asks for nothing, so it may well wait with nothing to run.
    let is_stuck = outputs.is_empty() && errors.is_empty() && options.rehearsal.is_none();
    if let Some(index) = waiting.first().filter(|_| is_stuck) {
        let message = "this reads a file that cannot be written before it";
        let help = "statements must not read each other's outputs in a circle";
        errors.push(Diagnostic::new(program.statements[*index].chain.span, message, help));
    }
    if !errors.is_empty() {
        errors.sort_by_key(|error| error.span);
        errors.dedup();
        return Err(errors);
    }
    let rooted = rules::Rooted { graph, outputs, sweeps };
    let axes = program.axes.iter().map(|axis| axis.name.clone()).unique().collect();
    let unwritten = program.writers.iter().filter(|w| !options.written.contains(&w.statement));
    Ok(Unplanned { rooted, axes, waiting, writes: unwritten.map(|w| w.path.clone()).collect() })
}

/// A name as it is compared when no column has it exactly.
pub fn loosely(name: &str) -> String {
    name.trim().to_lowercase()
}

/// `name`, or else the first of `name_2`, `name_3` and so on that is not taken.
pub fn unique_name(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut unique = name.to_string();
    for repeat in 2.. {
        if !is_taken(&unique) {
            break;
        }
        unique = format!("{name}_{repeat}");
    }
    unique
}

fn hash_to_number(text: &str) -> u64 {
    blake3::hash(text.as_bytes()).as_bytes()[..8]
        .iter()
        .fold(0, |number, byte| number << 8 | u64::from(*byte))
}
