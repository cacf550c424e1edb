//! `sheaf run`. What waits for a file or a decision is compiled once that is there, so one run may
//! be several plans.

use std::collections::HashSet;
use std::time::Instant;

use sheaf_compiler::lower::Exhibits;
use sheaf_compiler::render::{self, Format, View};
use sheaf_compiler::{Plan, Programs};
use sheaf_runtime::{Cluster, Config, Files, Note, Printer};

use crate::arguments::Run;
use crate::describe::{require_unused, save};
use crate::failure::{Failure, MAX_LISTED, say};
use crate::print::StandardOutput;
use crate::progress::Display;
use crate::receiver::Receiver;
use crate::report::{Account, Findings};
use crate::session::Session;

pub fn run(arguments: &Run) -> Result<(), Failure> {
    execute(Session::new(&arguments.compile)?.or_allowing(Programs::Named), arguments)
}

pub fn execute(mut session: Session, arguments: &Run) -> Result<(), Failure> {
    let config = Config { fail_fast: arguments.fail_fast, ..session.config };
    let files = Files::default().with_cache(session.cache.clone());
    let cluster = arguments.remote.addresses();
    let cluster = cluster.map(|(url, store)| Cluster::new(url, store)).transpose()?;
    session.options.machine.is_cluster = cluster.is_some();
    let mut receiver = Receiver::new(StandardOutput::new(arguments.format));
    receiver.out.display = Display::start(&session.registry, arguments.compile.quiet);
    let (mut plans, mut notes, mut errors) = (Vec::new(), Vec::new(), Vec::new());
    if arguments.plan.is_some() || arguments.report.is_some() {
        session.options.exhibits = Exhibits::Scores;
    }
    let start = Instant::now();
    let run = |session: &Session, plan, config, printer: &mut dyn Printer| {
        let ran = match &cluster {
            Some(cluster) => cluster.run(plan, &session.registry, config, printer),
            None => sheaf_runtime::run(plan, &session.registry, config, printer),
        };
        match cluster.as_ref().is_some_and(Cluster::is_interrupted) {
            true => Err(Failure::Cancelled),
            false => Ok(ran),
        }
    };
    let mut next = Some(session.checked(&files)?.plan(&session.options));
    let plan = arguments.plan.as_ref().map(|(path, _)| path);
    let described = plan.into_iter().chain(&arguments.stats).chain(&arguments.report);
    require_unused(described, &arguments.compile.pipelines, &files)?;
    let mut outcome = Ok(());
    while let Some(plan) = next.take() {
        notes.extend(receiver.expect(&plan.outputs, &plan.waiting, &mut session.options)?);
        let ran = match run(&session, plan, config, &mut receiver)? {
            Err(error) if files.programs.learn(&error) => {
                receiver.retract(&mut session.options);
                next = Some(session.compile(&files)?);
                continue;
            }
            ran => ran?,
        };
        notes.extend(ran.notes);
        errors.extend(ran.errors.iter().map(ToString::to_string));
        session.options.answers.extend(receiver.answers.drain());
        if errors.is_empty() && !ran.plan.waiting.is_empty() {
            outcome = session.compile(&files).map(|plan| next = Some(plan));
        }
        plans.push(ran.plan);
    }
    receiver.finish()?;
    let took = start.elapsed();
    if let Some(display) = receiver.out.display.take() {
        display.sum_up(&plans);
    }

    let failed = show_notes(notes, arguments.compile.quiet);
    let stats = arguments.stats.clone().map(|path| (path, Format::Json));
    if let Some(mut plan) = plans.into_iter().reduce(Plan::followed_by) {
        plan.standings = receiver.findings.standings()?;
        for (path, format) in arguments.plan.iter().chain(&stats) {
            save(path, &render::render(&plan, *format, View::default()))?;
        }
        if let Some(path) = &arguments.report {
            let account =
                Account { plan: &plan, took, errors: &errors, is_cut_short: outcome.is_err() };
            let config = Config { fail_fast: false, ..config };
            let run =
                |session: &Session, plan, out: &mut Findings| Ok(run(session, plan, config, out)??);
            crate::report::write(path, (account, receiver.findings), (session, &files), run)?;
        }
    }
    outcome?;
    verdict(errors, failed)
}

/// How a run ends that could not make some outputs, or had some variants fail.
pub fn verdict(errors: Vec<String>, failed: usize) -> Result<(), Failure> {
    match failed {
        _ if !errors.is_empty() => Err(Failure::Run(errors)),
        0 => Ok(()),
        _ => Err(Failure::Variants(failed)),
    }
}

/// Gives the number of variants that failed.
pub fn show_notes(mut notes: Vec<Note>, quiet: bool) -> usize {
    let mut seen = HashSet::new();
    notes.retain(|note| seen.insert(note.clone()));
    notes.sort_by_key(
        |note| if let Note::Count(text, _) = note { Some(text.clone()) } else { None },
    );
    let mut failed = 0;
    for note in notes {
        match note {
            // A server hands each run its own notes, unwrapped.
            Note::For(..) => {}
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
