//! Ballista's scheduler and executor, behind a token, and a client for them.
//!
//! This crate carries physical plans without looking inside them, and knows nothing of steps, so a
//! new step does not recompile it. Its functions block, and its errors are sentences for the user.
//!
//! Only the scheduler listens. Workers pull their tasks from it, and leave all that they make in
//! the store.

mod client;
mod connection;
mod credentials;
mod engine;
mod members;
mod scheduler;
mod worker;

use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion_proto::physical_plan::{ComposedPhysicalExtensionCodec, PhysicalExtensionCodec};
use tokio::runtime::{Builder, Runtime};

pub use self::client::{Client, Lease};
pub use self::credentials::{Credentials, executable};
pub use self::members::{Capacity, Roster};
pub use self::scheduler::schedule;
pub use self::worker::{Host, work};

pub type Result<T> = std::result::Result<T, String>;

/// A DataFusion physical plan. Each of its partitions is one of Ballista's tasks.
pub type Job = Arc<dyn datafusion::physical_plan::ExecutionPlan>;

/// Writes and reads the caller's own operators.
pub type Codec = Arc<dyn PhysicalExtensionCodec>;

/// Messages hold lists of tasks and never rows, so this is far more than any needs.
const MESSAGE_BYTES: usize = 1 << 30;

fn with_ballista(codec: Codec) -> Codec {
    let own = Arc::new(BallistaPhysicalExtensionCodec::default());
    Arc::new(ComposedPhysicalExtensionCodec::new(vec![codec, own]))
}

/// A thread for the network. It is never shut down, as that would wait for tasks to finish.
fn network() -> Result<&'static Runtime> {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
    Ok(Box::leak(Box::new(runtime.map_err(|error| error.to_string())?)))
}
