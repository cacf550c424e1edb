//! The two commands that make a cluster.

use std::net::{IpAddr, SocketAddr};

use clap::Args;
use sheaf_steps::Registry;

use crate::arguments::{Resources, size, threads};
use crate::failure::{Failure, say};

#[derive(Args)]
pub struct Scheduler {
    /// The port to listen on; 0 takes a free one
    #[arg(long, value_name = "P", default_value_t = 50050)]
    port: u16,
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    bind: IpAddr,
}

#[derive(Args)]
pub struct Worker {
    /// Such as http://127.0.0.1:50050
    #[arg(long, value_name = "URL")]
    scheduler: String,
    /// Tasks to run at once, and so CPU threads [default: all cores]
    #[arg(long, value_name = "N", value_parser = threads())]
    slots: Option<u16>,
    /// Memory to stay within, such as 2GB [default: 70% of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory: Option<usize>,
    /// Let the tasks that it is given start programs and run Python code
    #[arg(long)]
    allow_programs: bool,
}

pub fn scheduler(arguments: &Scheduler) -> Result<(), Failure> {
    let listening = |address| say("scheduler", &format!("listening on http://{address}"));
    Ok(sheaf_runtime::schedule(SocketAddr::new(arguments.bind, arguments.port), &listening)?)
}

pub fn worker(arguments: &Worker) -> Result<(), Failure> {
    let url = &arguments.scheduler;
    let config = Resources { threads: arguments.slots, memory: arguments.memory }.config();
    let joined = |name: &str| say("worker", &format!("joined {url} as {name}"));
    let all = Registry::standard();
    let registry = if arguments.allow_programs { all } else { all.refusing_programs() };
    Ok(sheaf_runtime::work(url, registry, config, &joined)?)
}
