//! The `sheaf` binary.

mod arguments;
mod cache;
mod cluster;
mod describe;
mod failure;
mod help;
mod init;
mod predict;
mod print;
mod progress;
mod receiver;
mod report;
mod run;
mod serve;
mod session;
mod sources;
mod table;
mod values;

use std::process::ExitCode;

use clap::Parser;

use self::arguments::{Cli, Command};
use self::failure::Failure;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let command = Cli::parse().command;
    // A kernel's panic fails one variant, whose row tells of it.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let thread = std::thread::Builder::new().stack_size(sheaf_runtime::STACK_BYTES);
    let work = move || {
        sheaf_runtime::guarded(|| {
            Ok(match command {
                Command::Run(arguments) => run::run(&arguments),
                Command::Predict(arguments) => predict::predict(&arguments),
                Command::Plan(arguments) => describe::plan(&arguments),
                Command::Deps(arguments) => describe::deps(&arguments),
                Command::Check(arguments) => describe::check(&arguments),
                Command::Cache(action) => cache::run(&action),
                Command::Init(arguments) => init::init(&arguments),
                Command::Help { topic } => help::help(&topic),
                Command::Completions { shell } => help::completions(shell),
                Command::Scheduler(arguments) => cluster::scheduler(&arguments),
                Command::Serve(arguments) => serve::serve(&arguments),
                Command::Submit(arguments) => serve::submit(&arguments),
                Command::Worker(arguments) => cluster::worker(&arguments),
            })
        })?
    };
    let outcome = thread
        .spawn(work)
        .map_err(Failure::run)
        .and_then(|thread| thread.join().unwrap_or_else(|_| Err(Failure::run("internal error"))));
    let outcome = outcome.and(sheaf_programs::shut_down().map_err(Failure::run));
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
