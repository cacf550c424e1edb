//! Order statistics of a column. They need all of a group's rows at once, so they are gathers.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sheaf_compiler::{Cost, Operator, Shape};
use sheaf_kernels::block::{Number, Numbers, Values};
use sheaf_kernels::features::ranks::Ranked;
use sheaf_kernels::features::rowwise::entries;
use sheaf_kernels::with_numbers;

use super::numeric::{Numeric, places};
use crate::fail;
use crate::load::float_column;
use crate::operator::{Batch, Block, Gather, Outputs, Record, Result, Rows, Task};

/// Its state has a figure for each place, which is NaN where there are no values. That of
/// `Quartiles` is a record of the `range` between the outer ones and, for a dense column, `median`.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ranks {
    Median,
    Mode,
    Quartiles,
}

impl Operator for Ranks {
    const NAME: &'static str = "ranks";

    fn label(&self) -> String {
        match self {
            Ranks::Median => "median".into(),
            Ranks::Mode => "most frequent".into(),
            Ranks::Quartiles => "quartiles".into(),
        }
    }

    fn cost(&self, shape: Shape) -> Cost {
        cost(shape)
    }
}

pub(super) fn cost(shape: Shape) -> Cost {
    let numbers = shape.rows * shape.width;
    Cost { each: 2e-9 * numbers, bytes: 16.0 * numbers, ..Cost::default() }
}

impl Gather for Ranks {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let column = Gathered::new(rows)?;
        let each =
            |figure: fn(&Ranked) -> f64| column.each_place(batch.task, 1, figure).map(float_column);
        batch.each(|variant| match variant.op {
            Ranks::Median => each(|ranked| ranked.quantile(0.5)),
            Ranks::Mode => each(|ranked| ranked.mode()),
            Ranks::Quartiles => {
                let (mut medians, ranges): (Vec<f64>, Vec<f64>) = column
                    .each_place(batch.task, 3, |ranked| {
                        (ranked.quantile(0.5), ranked.quantile(0.75) - ranked.quantile(0.25))
                    })?
                    .into_iter()
                    .unzip();
                if column.is_sparse() {
                    medians = Vec::new();
                }
                Ok(Record::new().numbers("median", medians).numbers("range", ranges).finish())
            }
        })
    }
}

/// All of a group's rows of its one column.
pub(super) struct Gathered {
    /// How many are not null.
    rows: usize,
    columns: Vec<Numeric>,
}

impl Gathered {
    pub fn new(rows: &dyn Rows) -> Result<Self> {
        let blocks: Vec<Block> = rows.iter().collect::<Result<_>>()?;
        let rows = blocks.iter().map(|block| block.rows - block.array(0).null_count()).sum();
        let columns = blocks.iter().map(|block| Numeric::load(block.column(0)));
        Ok(Self { columns: columns.collect::<Result<_>>()?, rows })
    }

    fn is_sparse(&self) -> bool {
        matches!(self.columns[0].values(), Values::Sparse { .. })
    }

    /// `figure` of the numbers at each place, for which it asks for about `lookups` ranks.
    pub fn each_place<T: Send>(
        &self,
        task: &Task,
        lookups: usize,
        figure: impl Fn(&Ranked) -> T + Sync,
    ) -> Result<Vec<T>> {
        let of = |pieces: &[Numbers], zeros: usize| figure(&Ranked::new(pieces, zeros, lookups));
        if self.is_sparse() {
            let (indices, values) = self.entries_by_index();
            let start = |place: usize| indices.partition_point(|&index| (index as usize) < place);
            let place = |place: usize| {
                let listed = &values[start(place)..start(place + 1)];
                of(&[Numbers::F64(listed)], self.rows.saturating_sub(listed.len()))
            };
            return Ok((0..places(&indices, task)?).into_par_iter().map(place).collect());
        }
        let (pieces, width) = self.dense_pieces()?;
        if width == 1 {
            return Ok(vec![of(&pieces, 0)]);
        }
        let place = |place: usize| {
            let mut numbers = Vec::new();
            for &piece in &pieces {
                with_numbers!(piece, values => {
                    numbers.extend(values.chunks_exact(width).map(|row| row[place].widen()));
                });
            }
            of(&[Numbers::F64(&numbers)], 0)
        };
        Ok((0..width).into_par_iter().map(place).collect())
    }

    fn dense_pieces(&self) -> Result<(Vec<Numbers<'_>>, usize)> {
        let (mut pieces, mut known) = (Vec::new(), 0);
        for column in &self.columns {
            if let Values::Dense { numbers, width: width @ 1.. } = column.values() {
                if known != 0 && known != width {
                    fail!("some vectors hold {known} numbers, and some {width}");
                }
                known = width;
                pieces.push(numbers);
            }
        }
        Ok((pieces, known))
    }

    fn entries_by_index(&self) -> (Vec<u32>, Vec<f64>) {
        let blocks = self.columns.iter().map(|column| entries(column.values()));
        let mut all: Vec<(u32, f64)> = blocks
            .flat_map(|(indices, values)| indices.iter().copied().zip(values.iter().copied()))
            .collect();
        all.sort_unstable_by_key(|entry| entry.0);
        all.into_iter().unzip()
    }
}
