//! What the probes of users' programs need of the runtime: rows to try them on, and the cache.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use sheaf_compiler::catalog::Sample;
use sheaf_compiler::plan::Output;
use sheaf_steps::Registry;
use sheaf_steps::programs::Shelf;

use crate::{Batches, Cache, Config, Error, Printer, Result};

/// The one output of a plan, which runs on this machine.
pub fn sample(Sample(plan, machine): Sample) -> Result<RecordBatch> {
    let threads = rayon::current_num_threads();
    let memory = (2.0 * machine.task_memory * machine.slots as f64) as usize;
    let (config, mut sample) = (Config { threads, memory, ..Config::default() }, Kept(None));
    let mut ran = crate::run(plan, &Registry::standard(), config, &mut sample)?;
    sample.0.ok_or_else(|| ran.errors.pop().unwrap_or_else(|| Error::new("there is no sample")))
}

struct Kept(Option<RecordBatch>);

impl Printer for Kept {
    fn take(&mut self, _: &Output, schema: SchemaRef, batches: Batches) -> Result<()> {
        self.0 = Some(concat_batches(&schema, &batches.collect::<Result<Vec<_>>>()?)?);
        Ok(())
    }
}

impl Shelf for Cache {
    fn get(&self, key: &str) -> Option<Vec<u8>> {
        Cache::get(self, key.as_bytes())
    }

    fn put(&self, key: &str, about: &str, bytes: &[u8]) {
        Cache::put(self, key.as_bytes(), about, bytes);
    }
}
