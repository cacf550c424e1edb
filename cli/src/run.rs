//! `sheaf run`. What waits for a file or a decision is compiled once that is there, so one run may
//! be several plans.

use std::collections::{BTreeMap, HashMap, HashSet};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use sheaf_compiler::Plan;
use sheaf_compiler::plan::{Destination, Output};
use sheaf_compiler::render::{self, Format, View};
use sheaf_runtime::{Batches, Cluster, Config, Files, Note, Printer, Result};

use crate::arguments::Run;
use crate::commands::{Session, save};
use crate::failure::{Failure, MAX_LISTED, say};
use crate::print::StandardOutput;

pub fn run(arguments: &Run) -> Result<(), Failure> {
    execute(Session::new(&arguments.compile)?, arguments)
}

pub fn execute(mut session: Session, arguments: &Run) -> Result<(), Failure> {
    let (config, files) =
        (Config { fail_fast: arguments.fail_fast, ..session.config }, Files::default());
    let cluster = arguments.cluster.as_ref().zip(arguments.store.as_ref());
    let cluster = cluster.map(|(url, store)| Cluster::new(url, store)).transpose()?;
    session.options.machine.is_cluster = cluster.is_some();
    let mut receiver = Receiver::new(StandardOutput::new(arguments.format));
    let (mut plans, mut notes, mut errors) = (Vec::new(), Vec::new(), Vec::new());
    let mut next = Some(session.checked(&files)?);
    let mut outcome = Ok(());
    while let Some(plan) = next.take() {
        if plan.outputs.is_empty() {
            let text = "there is nothing to run: no pipeline is printed, written or saved";
            notes.push(Note::Count(text.into(), 1));
        }
        receiver.release(plan.waiting.first().copied(), &plan)?;
        let is_final = |output: &&Output| !matches!(output.to, Destination::Decision { .. });
        session.options.written.extend(plan.outputs.iter().filter(is_final).map(|o| o.statement));
        let ran = match &cluster {
            Some(cluster) => cluster.run(plan, &session.registry, config, &mut receiver),
            None => sheaf_runtime::run(plan, &session.registry, config, &mut receiver),
        };
        if cluster.as_ref().is_some_and(Cluster::is_interrupted) {
            return Err(Failure::Cancelled);
        }
        let ran = ran?;
        notes.extend(ran.notes);
        errors.extend(ran.errors.iter().map(ToString::to_string));
        session.options.answers.extend(receiver.answers.drain());
        if errors.is_empty() && !ran.plan.waiting.is_empty() {
            outcome = session.compile(&files).map(|plan| next = Some(plan));
        }
        plans.push(ran.plan);
    }
    receiver.print_before(usize::MAX)?;

    let failed = report(notes, arguments.compile.quiet);
    let stats = arguments.stats.clone().map(|path| (path, Format::Json));
    if let Some(plan) = plans.into_iter().reduce(Plan::followed_by) {
        for (path, format) in arguments.plan.iter().chain(&stats) {
            save(path, &render::render(&plan, *format, View::default()))?;
        }
    }
    outcome?;
    match failed {
        _ if !errors.is_empty() => Err(Failure::Run(errors)),
        0 => Ok(()),
        _ => Err(Failure::Variants(failed)),
    }
}

/// Takes the tables that go to no file.
struct Receiver {
    out: StandardOutput,
    answers: HashMap<String, RecordBatch>,
    /// Tables are printed in the order of their statements, so those after this one are held.
    first_waiting: usize,
    held: BTreeMap<usize, RecordBatch>,
}

impl Receiver {
    fn new(out: StandardOutput) -> Self {
        Self { out, answers: HashMap::new(), first_waiting: usize::MAX, held: BTreeMap::new() }
    }

    /// Prints what no statement of this plan, or of a later one, comes before.
    fn release(&mut self, first_waiting: Option<usize>, plan: &Plan) -> Result<()> {
        self.first_waiting = first_waiting.unwrap_or(usize::MAX);
        let printed = plan.outputs.iter().filter(|output| output.to == Destination::Print);
        self.print_before(
            printed.map(|output| output.statement).fold(self.first_waiting, usize::min),
        )
    }

    fn print_before(&mut self, statement: usize) -> Result<()> {
        let later = self.held.split_off(&statement);
        for table in std::mem::replace(&mut self.held, later).into_values() {
            self.out.print(table.schema(), &mut std::iter::once(Ok(table)))?;
        }
        Ok(())
    }
}

impl Printer for Receiver {
    fn take(&mut self, output: &Output, schema: SchemaRef, batches: Batches) -> Result<()> {
        if output.to == Destination::Print && output.statement < self.first_waiting {
            self.print_before(output.statement)?;
            return self.out.print(schema, batches);
        }
        let table = concat_batches(&schema, &batches.collect::<Result<Vec<_>>>()?)?;
        match &output.to {
            Destination::Decision { key, .. } => self.answers.insert(key.clone(), table),
            _ => self.held.insert(output.statement, table),
        };
        Ok(())
    }
}

/// Shows the notes, and gives the number of variants that failed.
fn report(mut notes: Vec<Note>, quiet: bool) -> usize {
    let mut seen = HashSet::new();
    notes.retain(|note| seen.insert(note.clone()));
    notes.sort_by_key(
        |note| if let Note::Count(text, _) = note { Some(text.clone()) } else { None },
    );
    let mut failed = 0;
    for note in notes {
        match note {
            Note::Count(..) if quiet => {}
            Note::Count(text, count) => say("note", &text.replace("{}", &count.to_string())),
            Note::Failed(variant, error) => {
                failed += 1;
                if failed <= MAX_LISTED {
                    say("failed", &format!("{variant}: {error}"));
                }
            }
        }
    }
    failed
}
