//! Writes a run's report, once its results are out.

use std::path::Path;
use std::time::Duration;

use sheaf_compiler::Plan;
use sheaf_compiler::lower::Exhibits;
use sheaf_runtime::{Files, Outcome};

use super::Findings;
use crate::describe::save;
use crate::failure::{Failure, say};
use crate::session::Session;

/// A run that has ended.
pub struct Account<'a> {
    pub plan: &'a Plan,
    pub took: Duration,
    pub errors: &'a [String],
    /// What waited for one of its plans did not compile.
    pub is_cut_short: bool,
}

/// The winners' predictions and features take one more plan, which `run` runs. It is no part of the
/// run: whatever goes wrong in it only leaves a gap in the report.
pub fn write(
    path: &Path,
    (account, mut findings): (Account, Findings),
    (mut session, files): (Session, &Files),
    run: impl FnOnce(&Session, Plan, &mut Findings) -> Result<Outcome, Failure>,
) -> Result<(), Failure> {
    let winners = account.plan.standings.iter().map(|standing| (standing.sweep, standing.winner));
    session.options.exhibits = Exhibits::Winners(winners.collect());
    session.colour = false;
    let mut missing = Vec::new();
    if !account.plan.standings.is_empty() {
        let plan = session.compile(files);
        missing = match plan.and_then(|plan| run(&session, plan, &mut findings)) {
            Ok(ran) => ran.errors.iter().map(ToString::to_string).collect(),
            Err(Failure::Run(reasons) | Failure::Compile(reasons)) => reasons,
            Err(other) => return Err(other),
        };
    }
    for reason in &missing {
        say("note", &format!("the report lacks some of a winner's details: {reason}"));
    }
    save(path, &findings.page(&account, &session.input, &missing)?)
}
