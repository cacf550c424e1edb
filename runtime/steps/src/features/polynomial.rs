//! `polynomial`: the products of features, up to a degree.
//!
//! Plain numbers give a named column for each term, so that a sweep of degrees shares the lower
//! ones. Vectors, and more terms than suit a column each, give one vector in the same order.

use std::collections::HashSet;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Column, Lowered, Lowering};
use sheaf_compiler::plan::{NodeId, Over};
use sheaf_compiler::{Operator, Param, Properties, Step, Type, types, unique_name};
use sheaf_kernels::block::Values;
use sheaf_kernels::features::polynomial::Polynomial;
use sheaf_kernels::features::rowwise::product;

use super::numeric::{Numeric, floats_or_nulls};
use super::summary::SumExtents;
use super::{begin_replacing, picked_numbers};
use crate::fail;
use crate::load;
use crate::operator::{Batch, Block, Map, Outputs, Result, State};

pub const STEP: Step = Step::new(
    "polynomial",
    "Replaces features by all their products up to a degree. Sparse vectors give a sparse vector.",
    &[
        Param::optional("cols", Type::Columns, "numeric()", "the numbers and vectors to multiply"),
        Param::optional("degree", Type::Integer(1), "2", "the most factors in a term"),
        Param::optional(
            "interaction_only",
            Type::Bool,
            "false",
            "leave out squares and higher powers",
        ),
        Param::optional("include_bias", Type::Bool, "true", "start with a term that is always 1"),
    ],
    lower,
);

const MOST_COLUMNS: f64 = 2_000.0;
const MOST_DENSE_TERMS: f64 = 50_000.0;
const MOST_DEGREE: usize = 100;
const FEWER: &str = "use a lower degree or fewer features, or `pca` or `select_best` first";

fn lower(cx: &mut Lowering) -> Lowered {
    let columns = picked_numbers(cx)?;
    if columns.is_empty() {
        return Ok(());
    }
    let expand = Expand::read(cx)?;
    if expand.degree > MOST_DEGREE {
        let message = format!("a degree of {} is too high", expand.degree);
        return Err(cx.error_at("degree", message, format!("the most is {MOST_DEGREE}")));
    }
    let least_width = columns.iter().map(|column| match column.data_type {
        DataType::FixedSizeList(_, width) => width as usize,
        _ => 1,
    });
    let is_sparse = columns.iter().any(|column| types::is_sparse_vector(&column.data_type));
    let terms = expand
        .terms(least_width.sum(), is_sparse)
        .map_err(|message| cx.error_at("degree", message, FEWER))?;
    begin_replacing(cx, &columns);
    let mut made = match columns.iter().any(|column| column.data_type.is_nested()) {
        false if terms <= MOST_COLUMNS => column_for_each_term(cx, expand, &columns)?,
        _ => vec![one_vector(cx, &columns, is_sparse)?],
    };
    let mut taken: HashSet<_> = cx.frame.columns.iter().map(|column| column.name.clone()).collect();
    for column in &columns {
        taken.remove(&column.name);
    }
    for column in &mut made {
        column.name = unique_name(&column.name, |name| taken.contains(name)).into();
        taken.insert(column.name.clone());
    }
    cx.frame.replace(&columns, made);
    Ok(())
}

fn column_for_each_term(
    cx: &mut Lowering,
    expand: Expand,
    columns: &[Column],
) -> Lowered<Vec<Column>> {
    let term = |factors: Vec<usize>| {
        // The constant is any column to the power 0.
        let mut powers = factors.into_iter().dedup_with_count().collect_vec();
        powers.extend(powers.is_empty().then_some((0, 0)));
        let name = powers.iter().map(|&(power, at)| match power {
            0 => "1".into(),
            1 => columns[at].name.to_string(),
            _ => format!("{}^{power}", columns[at].name),
        });
        let inputs = powers.iter().map(|(_, at)| columns[*at].node).collect_vec();
        let term = Term { powers: powers.iter().map(|(power, _)| *power as u32).collect() };
        cx.map(term, &inputs, &[], (&name.collect_vec().join(" "), DataType::Float64))
    };
    Ok(expand.kernel().factors(columns.len()).into_iter().map(term).collect())
}

fn one_vector(cx: &mut Lowering, columns: &[Column], is_sparse: bool) -> Lowered<Column> {
    // A sparse vector declares no width, so it is taken to end where its training rows do.
    let sparse = columns.iter().filter(|column| types::is_sparse_vector(&column.data_type));
    let extents = sparse.map(|column| cx.sum(SumExtents, Over::Training, &[column.node], &[]));
    let extents: Vec<NodeId> = extents.collect::<Lowered<_>>()?;
    let (list, expand) = (cx.list(columns), Expand::read(cx)?);
    let data_type = if is_sparse { types::sparse_vector() } else { types::dense_vector() };
    let vector = cx.map(expand, &[list], &extents, ("polynomial", data_type));
    cx.set_size(vector.node, expand.kernel().terms(cx.size(list) as usize).min(MOST_DENSE_TERMS));
    Ok(vector)
}

/// The product of its inputs, each to its power.
#[derive(Serialize, Deserialize)]
pub struct Term {
    powers: Vec<u32>,
}

impl Operator for Term {
    const NAME: &'static str = "polynomial term";
    const PROPERTIES: Properties = Properties { multiplies: true, ..Properties::NONE };

    fn label(&self) -> String {
        format!("terms of degree {}", self.powers.iter().sum::<u32>())
    }
}

impl Map for Term {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let columns = block.inputs.iter().map(|input| Numeric::load(&input[0]));
        let columns: Vec<_> = columns.collect::<Result<_>>()?;
        batch.each(|variant| {
            let factors = columns.iter().zip(&variant.op.powers);
            let factors = factors.filter_map(|(column, &power)| match column.values() {
                Values::Dense { numbers, .. } => Some((numbers, power)),
                Values::Sparse { .. } => None,
            });
            Ok(floats_or_nulls(product(&factors.collect_vec(), block.rows)))
        })
    }
}

/// All the terms as one vector. Its states are the extents of the sparse columns.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Expand {
    degree: usize,
    interaction_only: bool,
    include_bias: bool,
}

operator!(Expand, "polynomial", "all terms", Term::PROPERTIES);

impl Map for Expand {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let columns: Vec<_> = block.list(0).iter().map(Numeric::load).collect::<Result<_>>()?;
        batch.each(|variant| {
            variant.op.apply(&columns, variant.states, block.rows, batch.task.memory)
        })
    }
}

impl Expand {
    fn read(cx: &Lowering) -> Lowered<Self> {
        Ok(Self {
            degree: cx.arg("degree")?,
            interaction_only: cx.arg("interaction_only")?,
            include_bias: cx.arg("include_bias")?,
        })
    }

    fn kernel(self) -> Polynomial {
        let Self { degree, interaction_only, include_bias } = self;
        Polynomial { degree, interaction_only, include_bias }
    }

    /// How many terms there are, or that they are too many.
    fn terms(self, width: usize, is_sparse: bool) -> Result<f64, String> {
        let most = if is_sparse { f64::from(u32::MAX - 1) } else { MOST_DENSE_TERMS };
        match self.kernel().terms(width) {
            terms if terms <= most => Ok(terms),
            terms => {
                let terms = if terms < 1e15 { terms.to_string() } else { format!("{terms:.1e}") };
                let degree = self.degree;
                Err(format!(
                    "{width} features give {terms} terms at degree {degree}; the most is {most}"
                ))
            }
        }
    }

    fn apply(
        self,
        columns: &[Numeric],
        extents: &[State],
        rows: usize,
        memory: usize,
    ) -> Result<ArrayRef> {
        let mut ends = Vec::new();
        for state in extents {
            ends.push(
                state.numbers::<u32>("indices")?.iter().max().map_or(0, |&at| at as usize + 1),
            );
        }
        let mut ends = ends.into_iter();
        let with_width = |values| match values {
            Values::Dense { width, .. } => (values, width),
            Values::Sparse { .. } => (values, ends.next().unwrap_or(0)),
        };
        let columns = columns.iter().map(Numeric::values).map(with_width).collect_vec();
        let is_sparse = !extents.is_empty();
        let terms = self.terms(columns.iter().map(|column| column.1).sum(), is_sparse);
        let terms = terms.or_else(|message| fail!("{message}: {FEWER}"))?;
        let kernel = self.kernel();
        let numbers = if is_sparse { kernel.entries(&columns, rows) } else { terms * rows as f64 };
        if numbers > f64::from(i32::MAX) || 12.0 * numbers > memory as f64 {
            fail!("{rows} rows give {numbers} terms, which do not fit in memory: {FEWER}");
        }
        if !is_sparse {
            return load::dense_column(kernel.dense(&columns, rows), rows);
        }
        let entries = kernel.sparse(&columns, rows);
        load::sparse_column(entries.offsets, entries.indices, entries.values)
    }
}
