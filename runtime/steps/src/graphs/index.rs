//! The state that `graph` makes.

use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray};
use arrow::datatypes::DataType;
use sheaf_kernels::graphs::{Graph, Lists, Weights};

use crate::operator::{QueryInput, Record, Result, Sink, State, batch_of};

pub struct Index<'a> {
    pub state: &'a State,
    /// The vertices as users know them, sorted. A vertex's number is its place here.
    pub names: ArrayRef,
    pub graph: Graph<'a>,
}

impl<'a> Index<'a> {
    /// `weights` has an Int64 or a Float64 for each arc.
    pub fn state(
        names: ArrayRef,
        lists: Lists,
        weights: Option<ArrayRef>,
        is_directed: bool,
    ) -> ArrayRef {
        Record::new()
            .field("names", names)
            .numbers("starts", lists.starts)
            .numbers("heads", lists.heads)
            .numbers("origins", lists.origins)
            .field("weights", weights.unwrap_or_else(|| Arc::new(NullArray::new(0))))
            .number("directed", u8::from(is_directed))
            .finish()
    }

    pub fn new(state: &'a State) -> Result<Self> {
        let weights = match state.field("weights")?.data_type() {
            DataType::Null => Weights::Ones,
            DataType::Int64 => Weights::Whole(state.numbers("weights")?),
            _ => Weights::Real(state.numbers("weights")?),
        };
        let graph = Graph {
            starts: state.numbers("starts")?,
            heads: state.numbers("heads")?,
            origins: state.numbers("origins")?,
            weights,
            is_directed: state.number::<u8>("directed")? == 1,
        };
        Ok(Self { state, names: state.field("names")?, graph })
    }

    /// The index is an algorithm's first state.
    pub fn of(input: &'a QueryInput) -> Result<Self> {
        Self::new(input.states[0][0].as_ref().map_err(Clone::clone)?)
    }

    /// Gives the table of the vertices and their values.
    pub fn give(&self, values: ArrayRef, out: &mut dyn Sink) -> Result<()> {
        out.push(batch_of(vec![self.names.clone(), values], self.names.len())?)
    }
}
