//! Why a command did not simply succeed, and the exit status for it.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use serde::{Deserialize, Serialize};
use sheaf_compiler::diagnostic::printable;
use sheaf_compiler::render::counted;
use sheaf_compiler::{Diagnostic, Input};

/// Past this many, errors and failed variants are only counted.
pub const MAX_LISTED: usize = 20;

#[derive(Serialize, Deserialize)]
pub enum Failure {
    Run(Vec<String>),
    Usage(String),
    /// Compile errors, rendered.
    Compile(Vec<String>),
    /// The run finished, but this many variants failed.
    Variants(usize),
    /// Ctrl-C stopped a run on a cluster.
    Cancelled,
}

impl Failure {
    pub fn run(message: impl Display) -> Self {
        Failure::Run(vec![message.to_string()])
    }

    pub fn compile(errors: &[Diagnostic], input: &Input, colour: bool) -> Self {
        if errors.iter().all(|error| error.is_failure) {
            return Failure::Run(errors.iter().map(|error| error.message.clone()).collect());
        }
        let mut shown: Vec<_> =
            errors.iter().take(MAX_LISTED).map(|e| e.render(input.sources(), colour)).collect();
        if errors.len() > MAX_LISTED {
            shown.push(format!("and {} more errors", errors.len() - MAX_LISTED));
        }
        Failure::Compile(shown)
    }

    pub fn report(self) -> ExitCode {
        let error = |message: &String| say("error", message);
        ExitCode::from(match &self {
            Failure::Run(messages) => {
                messages.iter().for_each(error);
                1
            }
            Failure::Usage(message) => {
                error(message);
                2
            }
            Failure::Compile(errors) => {
                writeln!(std::io::stderr(), "{}", errors.join("\n").trim_end()).ok();
                2
            }
            Failure::Variants(count) => {
                error(&format!("{} failed", counted(*count, "variant")));
                3
            }
            Failure::Cancelled => {
                say("error", "cancelled");
                sheaf_runtime::Cluster::INTERRUPTED
            }
        })
    }
}

impl From<sheaf_runtime::Error> for Failure {
    fn from(error: sheaf_runtime::Error) -> Self {
        Failure::run(error)
    }
}

pub fn wants_colour() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|v| v.is_empty())
}

/// One line on standard error. There is nowhere to report that it could not be written.
pub fn say(kind: &str, message: &str) {
    writeln!(std::io::stderr(), "{kind}: {}", printable(message)).ok();
}
