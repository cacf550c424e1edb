//! The training rows as a state, for the models that measure new rows against them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sheaf_compiler::{Cost, Operator, Properties, Shape};
use sheaf_kernels::layout::Layout;
use sheaf_kernels::matrix::Matrix;

use super::matrices::{self, Loader, check_norms, layout_array, layout_of, matrix_of, with_matrix};
use crate::operator::{Batch, Gather, LOADS, Outputs, Record, Result, Rows, State, Variant};

/// It reads no setting of the model, so all its variants share one copy.
#[derive(Serialize, Deserialize)]
pub struct Keep {
    pub is_centred: bool,
    /// Keeps two models' copies apart, since a failure is told under one step's name.
    pub model: String,
}

impl Operator for Keep {
    const NAME: &'static str = "training rows";
    const PROPERTIES: Properties = Properties { mixes_inputs: true, ..LOADS };

    fn label(&self) -> String {
        "keep the training rows".into()
    }

    fn cost(&self, shape: Shape) -> Cost {
        // Predicting holds the rows as a state and as a matrix, and twice more to index them.
        let numbers = shape.rows * shape.width;
        let bytes_each = 2.0 * matrices::bytes(shape) + 8.0 * numbers;
        Cost { each: 1e-9 * numbers, bytes_each, spreads: true, ..Cost::default() }
    }
}

impl Gather for Keep {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let variants = &batch.variants;
        let begin =
            |variant: &Variant<Self>| Ok(Loader::new(rows.at_most(), variant.op.is_centred));
        let mut loaders: Vec<Result<Loader>> = variants.iter().map(begin).collect();
        rows.for_each(|block| {
            for (loader, variant) in loaders.iter_mut().zip(variants) {
                if let Ok(Err(error)) =
                    loader.as_mut().map(|loader| loader.push(block.list(variant.inputs[0])))
                {
                    *loader = Err(error);
                }
            }
            Ok(())
        })?;
        let keep = |loader: Result<Loader>| {
            let (layout, matrix) = loader?.finish()?;
            check_norms(&matrix.squared_norms())?;
            Ok(with_matrix(Record::new().field("layout", layout_array(&layout)), matrix).finish())
        };
        Ok(loaders.into_iter().map(keep).collect())
    }
}

/// The rows in a state of [`Keep`].
pub struct Kept {
    pub layout: Layout,
    pub matrix: Arc<Matrix>,
}

impl Kept {
    pub fn of(state: &State) -> Result<Arc<Self>> {
        state.prepared(|state| {
            let layout = layout_of(state)?;
            Ok(Self { matrix: Arc::new(matrix_of(state, &layout)?), layout })
        })
    }
}
