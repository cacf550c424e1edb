//! Operators with their types forgotten, as the runtime holds them.

use std::any::Any;
use std::sync::Arc;

use arrow::array::ArrayRef;
use sheaf_compiler::{Cost, Shape};

use super::{
    Batch, Block, Derive, Error, Gather, Map, Outputs, Query, QueryInput, Result, Rows, Runnable,
    Sink, State, Sum, Task, Variant,
};

/// One node's operator.
pub type Settings = Arc<dyn Any + Send + Sync>;

/// One variant of a batch.
#[derive(Clone)]
pub struct Member<'a> {
    pub settings: &'a Settings,
    pub states: Vec<State>,
    pub inputs: &'a [usize],
    pub family: usize,
}

/// The functions of one operator. Those of another kind than its own give an error.
#[derive(Clone, Copy)]
pub struct Runner {
    pub name: &'static str,
    pub parse: fn(&serde_json::Value) -> Result<Settings>,
    /// A map, or a sum's partial state.
    pub block: fn(&[Member], &Block, &Task) -> Outputs,
    pub merge: fn(&Settings, &[State]) -> Result<ArrayRef>,
    /// A gather, or a whole sum.
    pub gather: fn(&[Member], &dyn Rows, &Task) -> Outputs,
    pub need: fn(&Settings, Shape) -> Cost,
    pub derive: fn(&[Member], &Task) -> Outputs,
    pub query: fn(&Settings, &QueryInput, &mut dyn Sink) -> Result<()>,
    /// It is given columns that failed.
    pub takes_failures: bool,
}

impl Runner {
    fn of<O: Runnable>() -> Self {
        Self {
            name: O::NAME,
            parse: |settings| Ok(Arc::new(O::deserialize(settings).map_err(Error::new)?)),
            block: |_, _, _| Err(mismatch()),
            merge: |_, _| Err(mismatch()),
            gather: |_, _, _| Err(mismatch()),
            need: |_, _| Cost::default(),
            derive: |_, _| Err(mismatch()),
            query: |_, _, _| Err(mismatch()),
            takes_failures: O::PROPERTIES.sliced_by.or(O::PROPERTIES.selected_by).is_some(),
        }
    }

    pub fn map<O: Map>() -> Self {
        Self {
            block: |members, block, task| O::map(&batch(members, task)?, block),
            ..Self::of::<O>()
        }
    }

    pub fn sum<O: Sum>() -> Self {
        Self {
            block: |members, block, task| O::partial(&batch(members, task)?, block),
            merge: |settings, partials| typed::<O>(settings)?.merge(partials),
            gather: |members, rows, task| whole_sum::<O>(&batch(members, task)?, rows),
            ..Self::of::<O>()
        }
    }

    pub fn gather<O: Gather>() -> Self {
        Self {
            gather: |members, rows, task| O::gather(&batch(members, task)?, rows),
            need: |settings, shape| {
                typed::<O>(settings).map(|op| op.need(shape)).unwrap_or_default()
            },
            ..Self::of::<O>()
        }
    }

    pub fn derive<O: Derive>() -> Self {
        Self { derive: |members, task| O::derive(&batch(members, task)?), ..Self::of::<O>() }
    }

    pub fn query<O: Query>() -> Self {
        Self {
            query: |settings, input, out| typed::<O>(settings)?.query(input, out),
            ..Self::of::<O>()
        }
    }
}

fn mismatch() -> Error {
    Error::new("the plan uses an operator as another kind than it is")
}

fn typed<O: Runnable>(settings: &Settings) -> Result<&O> {
    settings.downcast_ref().ok_or_else(mismatch)
}

fn batch<'a, O: Runnable>(members: &'a [Member], task: &'a Task) -> Result<Batch<'a, O>> {
    let variant = |member: &'a Member| {
        let Member { settings, states, inputs, family } = member;
        Ok(Variant { op: typed(settings)?, states, inputs, family: *family })
    };
    Ok(Batch { variants: members.iter().map(variant).collect::<Result<_>>()?, task })
}

fn whole_sum<O: Sum>(batch: &Batch<O>, rows: &dyn Rows) -> Outputs {
    let partials: Vec<_> = rows.iter().map(|b| O::partial(batch, &b?)).collect::<Result<_>>()?;
    let merged = batch.variants.iter().enumerate().map(|(at, variant)| {
        let states = partials.iter().map(|block| block[at].clone().map(State::new));
        variant.op.merge(&states.collect::<Result<Vec<_>>>()?)
    });
    Ok(merged.collect())
}
