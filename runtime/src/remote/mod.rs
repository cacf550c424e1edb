//! Runs on a cluster. The driver stays in the client, and each stage is one Ballista job.
//!
//! A message holds only tasks and a [`Ticket`]. All else goes through the run's folder in the
//! store: the [`Brief`], each stage, each partition's reports, and the parcels.

mod client;
mod host;
mod space;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sheaf_compiler::Plan;
use sheaf_steps::operator::{Error, Result};

pub use self::client::Cluster;
pub use self::host::work;
use self::space::Address;
use crate::exec::Codec;

/// Where a worker finds what a job's tasks have in common.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ticket {
    address: Address,
    /// The scheduler's number for the run.
    run: u64,
    /// Counted over the run.
    stage: usize,
}

/// What a worker needs once for a run.
#[derive(Serialize, Deserialize)]
struct Brief {
    plan: Plan,
    /// The client's current folder, where the plan's relative paths start.
    folder: PathBuf,
    fail_fast: bool,
    is_cached: bool,
}

impl Brief {
    const NAME: &str = "plan.json";
}

impl Ticket {
    fn stage_name(&self) -> String {
        format!("stages/{}.json", self.stage)
    }

    fn report_name(&self, partition: usize) -> String {
        format!("stages/{}-{partition}.json", self.stage)
    }
}

/// Runs a scheduler until the process ends. `listening` is given its address.
pub fn schedule(address: SocketAddr, listening: &dyn Fn(SocketAddr)) -> Result<()> {
    sheaf_cluster::schedule(address, Arc::new(Codec), listening).map_err(Error::new)
}
