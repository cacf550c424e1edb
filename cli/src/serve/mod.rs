//! `sheaf serve` and `sheaf submit`: files submitted within one window run as one plan.
//!
//! One thread takes requests (`http`), and another runs them a batch at a time (`batch`). It never
//! waits for a client: what a run prints goes to a spool, which is sent once the run has ended.

mod batch;
mod client;
mod http;
mod spool;
mod stats;
mod submit;
mod wire;

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use clap::Args;
use sheaf_files::Root;
use sheaf_runtime::Cluster;

use self::batch::Runner;
use self::http::Event;
pub use self::submit::{Submit, submit};
use crate::arguments::{Compile, Remote, Resources, size};
use crate::failure::Failure;

const LONGEST_WINDOW: Duration = Duration::from_secs(3600);

#[derive(Args)]
pub struct Serve {
    /// The port to listen on; 0 takes a free one
    #[arg(long, value_name = "P", default_value_t = 50060)]
    port: u16,
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    bind: IpAddr,
    /// The only folder that submitted files may read and write
    #[arg(long, value_name = "FOLDER")]
    root: PathBuf,
    /// How long the first submission waits for others, such as 500ms or 2s
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = window)]
    window: Duration,
    /// The most submissions that are waiting, running or being answered
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..))]
    queue: u16,
    /// The most that one submission may print
    #[arg(long, value_name = "SIZE", default_value = "1GB", value_parser = size)]
    max_output: usize,
    #[command(flatten)]
    resources: Resources,
    /// Compute everything afresh
    #[arg(long)]
    no_cache: bool,
    /// Let submitted files start programs and run Python code, which `--root` does not confine
    #[arg(long)]
    allow_programs: bool,
    #[command(flatten)]
    remote: Remote,
}

pub fn serve(arguments: &Serve) -> Result<(), Failure> {
    let Serve { resources, no_cache, allow_programs, .. } = *arguments;
    let root = Root::new(&arguments.root).map_err(|error| Failure::Usage(error.to_string()))?;
    let cluster = arguments.remote.addresses();
    let compile = Compile { resources, no_cache, allow_programs, ..Compile::default() };
    let runner = Runner {
        cluster: cluster.map(|(url, store)| Cluster::for_server(url, store)).transpose()?,
        cache: crate::cache::wanted(&compile),
        compile,
        max_output: arguments.max_output as u64,
        root,
    };
    let events = http::listen(SocketAddr::new(arguments.bind, arguments.port), arguments.queue)?;
    let mut window = arguments.window;
    while let Some(batch) = next_batch(&events, &mut window, arguments.queue.into()) {
        runner.run(batch);
    }
    Ok(())
}

/// The first submission, and those that come within its window. There is no more waiting once the
/// queue is full, or the server is stopping.
fn next_batch(
    events: &mpsc::Receiver<Event>,
    window: &mut Duration,
    queue: usize,
) -> Option<Vec<http::Submission>> {
    let mut batch: Vec<http::Submission> = Vec::new();
    loop {
        let left = |first: Instant| (first + *window).saturating_duration_since(Instant::now());
        let event = match batch.first() {
            _ if batch.len() == queue => None,
            Some(first) => events.recv_timeout(left(first.arrived)).ok(),
            None => Some(events.recv().ok()?),
        };
        match event {
            Some(Event::Submitted(submission)) => batch.push(submission),
            Some(Event::Stopping) => *window = Duration::ZERO,
            None => return Some(batch),
        }
    }
}

fn window(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(text).ok().filter(|time| *time <= LONGEST_WINDOW);
    time.ok_or("write a time of at most 1h, such as 500ms or 2s")
}
