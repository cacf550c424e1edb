//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use sheaf_compiler::render::Format;
use sheaf_compiler::{Rule, Share};
use sheaf_runtime::Config;

use crate::{cluster, serve};

/// More would only exhaust the machine.
const MAX_THREADS: i64 = 1024;

/// Runs a whole hyperparameter sweep as one plan.
#[derive(Parser)]
#[command(name = "sheaf", version, disable_help_subcommand = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print a first pipeline for a file
    Init(crate::init::Init),
    /// Compile and run. Several files become one plan
    Run(Run),
    /// Show the plan, without running it
    Plan(Plan),
    /// Show which unit reads which parameter
    Deps(Compile),
    /// Report every error, without running
    Check(Check),
    /// Add a saved model's predictions to a table
    Predict(Predict),
    /// Show or delete the results that runs have kept
    #[command(subcommand)]
    Cache(crate::cache::Action),
    /// Hand out the tasks of `run --cluster` to workers
    Scheduler(cluster::Scheduler),
    /// Run tasks for a scheduler
    Worker(cluster::Worker),
    /// Run the files that are submitted within one window as one plan
    Serve(serve::Serve),
    /// Have a server run files, together with those of others
    Submit(serve::Submit),
    /// Describe a step or a command, or list them
    Help {
        #[arg(value_name = "STEP_OR_COMMAND")]
        topic: Vec<String>,
    },
    /// Print a script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
}

/// What is compiled.
#[derive(Args, Clone, Default)]
pub struct Pipelines {
    /// Pipeline files; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Override a `param`
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    pub set: Vec<String>,
    /// Override `param`s with the values of a JSON object
    #[arg(long, value_name = "FILE.json")]
    pub params: Option<PathBuf>,
    /// Name a table, in place of any pipeline with that name
    #[arg(long, value_name = "NAME=PATH", value_parser = setting)]
    pub table: Vec<String>,
}

#[derive(Args, Clone, Default)]
pub struct Compile {
    #[command(flatten)]
    pub pipelines: Pipelines,
    /// How much variants share
    #[arg(long, default_value = "auto", value_parser = one_of(&Share::ALL, Share::name))]
    pub share: Share,
    /// Turn a rule off
    #[arg(long, value_name = "RULE", value_delimiter = ',', value_parser = one_of(&Rule::ALL, Rule::name))]
    pub disable: Vec<Rule>,
    #[command(flatten)]
    pub resources: Resources,
    /// What the steps' random choices derive from. SQL's `random()` takes no seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Compute everything afresh, and keep nothing for later runs
    #[arg(long)]
    pub no_cache: bool,
    /// Let programs start: a loaded model's in `run`, and any in `plan` and `deps`
    #[arg(long)]
    pub allow_programs: bool,
    /// Print only results and errors
    #[arg(long, short)]
    pub quiet: bool,
}

/// It neither plans nor starts a program, so it has no options for those.
#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    pub pipelines: Pipelines,
    /// CPU threads for looking at the inputs [default: all cores]
    #[arg(long, value_name = "N", value_parser = threads())]
    pub threads: Option<u16>,
    /// Picks the variants of a random search
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Look at the inputs afresh, and keep nothing for later runs
    #[arg(long)]
    pub no_cache: bool,
    /// Print only errors
    #[arg(long, short)]
    pub quiet: bool,
}

#[derive(Args, Default)]
pub struct Run {
    #[command(flatten)]
    pub compile: Compile,
    /// For standard output [default: a table on a terminal, else CSV]
    #[arg(long)]
    pub format: Option<TableFormat>,
    /// Draw the plan that ran, as .svg, .dot, .json or .txt
    #[arg(long, value_name = "OUT", value_parser = drawing)]
    pub plan: Option<(PathBuf, Format)>,
    /// Write a report of the run, as one HTML file
    #[arg(long, value_name = "OUT.html", value_parser = page)]
    pub report: Option<PathBuf>,
    /// Write what each unit did, as JSON
    #[arg(long, value_name = "OUT.json")]
    pub stats: Option<PathBuf>,
    /// Stop at the first variant that fails
    #[arg(long)]
    pub fail_fast: bool,
    #[command(flatten)]
    pub remote: Remote,
}

#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    pub compile: Compile,
    /// Write it to a .svg, .dot, .json or .txt file
    #[arg(long, short, value_name = "OUT", value_parser = drawing)]
    pub output: Option<(PathBuf, Format)>,
    /// Draw every unit, instead of folding siblings into one box
    #[arg(long)]
    pub expand: bool,
    /// Add the plan in which nothing is shared
    #[arg(long)]
    pub compare: bool,
    /// Plan for this many slots [default: the threads]
    #[arg(long, value_name = "N")]
    pub slots: Option<NonZeroUsize>,
    /// Plan for a cluster, whose tasks fetch their rows over a network
    #[arg(long)]
    pub for_cluster: bool,
}

#[derive(Args)]
pub struct Predict {
    /// A file that `save` wrote
    pub model: String,
    /// The rows. `-` is standard input; with `--format jsonl` or `arrow`, each line or stream is answered as it comes
    pub data: String,
    /// Write them to a file, in the format that its extension names
    #[arg(long, short, value_name = "OUT", conflicts_with = "format")]
    pub output: Option<String>,
    /// For standard output [default: a table on a terminal, else CSV]
    #[arg(long)]
    pub format: Option<TableFormat>,
    /// Goes before the new columns' names
    #[arg(long, value_name = "TEXT")]
    pub prefix: Option<String>,
    #[command(flatten)]
    pub resources: Resources,
    /// Let the model start the programs and the Python code that it holds
    #[arg(long)]
    pub allow_programs: bool,
    /// Print only results and errors
    #[arg(long, short)]
    pub quiet: bool,
}

#[derive(Args, Clone, Copy, Default)]
pub struct Resources {
    /// CPU threads [default: all cores]
    #[arg(long, value_name = "N", value_parser = threads())]
    pub threads: Option<u16>,
    /// Memory to stay within, such as 2GB [default: 70% of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory: Option<usize>,
}

#[derive(Args, Default)]
pub struct Remote {
    /// Run on the workers of this scheduler
    #[arg(long, value_name = "URL", requires = "store")]
    cluster: Option<String>,
    /// A folder or s3:// URL that every worker reaches, for what jobs pass on
    #[arg(long, value_name = "FOLDER_OR_S3", requires = "cluster", value_parser = NonEmptyStringValueParser::new())]
    store: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum TableFormat {
    Table,
    Csv,
    Jsonl,
    Arrow,
}

impl Resources {
    pub fn config(self) -> Config {
        let default = Config::default();
        let threads = self.threads.map_or(default.threads, usize::from);
        Config { threads, memory: self.memory.unwrap_or(default.memory), ..default }
    }
}

impl Remote {
    /// The scheduler's URL and the store, if the work is for a cluster.
    pub fn addresses(&self) -> Option<(&str, &str)> {
        self.cluster.as_deref().zip(self.store.as_deref())
    }
}

fn one_of<T: Copy + Send + Sync>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let find = move |text: String| {
        all.iter().copied().find(|one| name(*one) == text).ok_or("unknown value")
    };
    PossibleValuesParser::new(all.iter().map(|one| name(*one))).try_map(find)
}

pub fn threads() -> impl TypedValueParser<Value = u16> {
    clap::value_parser!(u16).range(1..=MAX_THREADS)
}

pub fn setting(text: &str) -> Result<String, &'static str> {
    text.contains('=').then(|| text.into()).ok_or("write NAME=VALUE")
}

pub fn size(text: &str) -> Result<usize, String> {
    match parse_size::parse_size(text) {
        Ok(bytes @ 1_000_000..) => Ok(bytes as usize),
        _ => Err("write a size of at least 1MB, such as 500MB or 2GB".into()),
    }
}

fn page(text: &str) -> Result<PathBuf, &'static str> {
    let is_html = [".html", ".htm"].iter().any(|end| text.to_ascii_lowercase().ends_with(end));
    is_html.then(|| text.into()).ok_or("it must end in .html")
}

fn drawing(text: &str) -> Result<(PathBuf, Format), &'static str> {
    let path = PathBuf::from(text);
    let format = Format::from_path(&path).ok_or("it must end in .svg, .dot, .json or .txt")?;
    Ok((path, format))
}
