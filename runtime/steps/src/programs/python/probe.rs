//! Tries a function out, to see what it reads and what it gives.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::model::Traits;
use super::records::Loaded;
use super::worker::{Miss, Outcome, Reply, Worker};
use super::{Function, batches};
use crate::operator::{Error, Result};

#[derive(Clone, Serialize, Deserialize)]
pub struct Probe {
    pub function: Function,
    pub columns: Vec<(String, DataType)>,
    pub extra: Value,
    pub may_start: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Finding {
    /// It would take a program to say.
    Unknown,
    NeedsRows,
    NeedsValue(String),
    /// Something has been learned, so the steps before this one must be lowered again.
    Outdated(String),
    /// A variant that fails is given what another one gave, if there is one, and fails in the run.
    Done {
        reads: BTreeSet<String>,
        gives: Result<Gives, String>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Gives {
    /// With `adds`, they join the columns that it was given, and otherwise replace them.
    Columns {
        adds: bool,
        columns: Vec<Given>,
    },
    Model(Traits),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Given {
    pub name: String,
    pub data_type: DataType,
    /// On the sample, it was the column of that name that went in.
    pub is_unchanged: bool,
}

/// Runs the function, with the values of the parameters that are not swept and of those that it has
/// asked for so far.
pub fn try_out(probe: &Probe, loaded: &Loaded, sample: Option<&RecordBatch>) -> Result<Finding> {
    if loaded.is_map && sample.is_none() {
        return Ok(Finding::NeedsRows);
    }
    let names = probe.columns.iter().map(|(name, _)| name.clone()).collect_vec();
    let rows = sample.map(|rows| batches::write([batches::batch(&names, rows.columns().iter())]));
    let rows = rows.transpose()?;
    let parts = [loaded.code.as_bytes()].into_iter().chain(rows.as_deref()).collect_vec();
    let mut request = probe.extra.clone();
    request["verb"] = if loaded.is_map { "map" } else { "describe" }.into();
    request["is_probe"] = true.into();

    let function = &probe.function;
    let reply = match Worker::start(function, Vec::new())?.ask::<Value>(function, request, &parts) {
        Ok(Reply { outcome: Outcome::Missed(Miss::Param(name)), .. }) => {
            return Ok(Finding::NeedsValue(name));
        }
        Ok(reply) => reply,
        // It crashed or hung, and so could not say what it had read.
        Err(error) => {
            let reads = function.params.keys().cloned().collect();
            return Ok(Finding::Done { reads, gives: Err(error.to_string()) });
        }
    };
    let reads = reply.reads.iter().cloned().collect();
    let gives = match (function.done(reply), sample) {
        (Err(error), _) if error.missed().is_some() => return Err(error),
        (Err(error), _) => Err(error.to_string()),
        (Ok((Value::Null, _)), _) => return Ok(Finding::NeedsRows),
        (Ok((Value::Bool(adds), parts)), Some(sample)) => {
            let table = batches::read(parts.first().map_or(&[], Vec::as_slice))?;
            let given = |(field, array): (&Arc<Field>, _)| {
                let old =
                    names.iter().position(|name| name == field.name()).map(|at| sample.column(at));
                let is_unchanged = old
                    .is_some_and(|old| cast(array, old.data_type()).is_ok_and(|new| *new == **old));
                Given {
                    name: field.name().clone(),
                    data_type: batches::settled(field.data_type()),
                    is_unchanged,
                }
            };
            let columns =
                table.schema_ref().fields().iter().zip(table.columns().iter().map(AsRef::as_ref));
            Ok(Gives::Columns { adds, columns: columns.map(given).collect() })
        }
        (Ok((traits, _)), _) => Ok(Gives::Model(Traits::deserialize(traits).map_err(Error::new)?)),
    };
    Ok(Finding::Done { reads, gives })
}
