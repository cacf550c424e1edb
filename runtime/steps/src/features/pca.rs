//! `pca`: principal components. One decomposition, and one projection, serve all their numbers.

use std::ops::Bound::Excluded;

use serde::{Deserialize, Serialize};
use sheaf_compiler::{
    Cost, Lowered, Lowering, Operator, Over, Param, Properties, Shape, Step, Type, types,
    unique_name,
};
use sheaf_kernels::design::Predictor;
use sheaf_kernels::gram::Gram;
use sheaf_kernels::pca::{Wanted, from_gram, from_rows};

use super::picked_numbers;
use crate::linear::functions::{self, Functions};
use crate::linear::gram;
use crate::linear::training::by_gram_or_rows;
use crate::load::{self, Loaded, Nulls};
use crate::operator::{Batch, Block, Gather, LOADS, Map, Outputs, Rows};

pub const STEP: Step = Step::new(
    "pca",
    "Replaces features by one vector, `pca`, of their principal components.",
    &[
        Param::optional("cols", Type::Columns, "numeric()", "the numbers and vectors to project"),
        Param::optional(
            "n_components",
            Type::Either(&[Type::Integer(1), Type::Number(Excluded(0.0), Excluded(1.0))]),
            "null",
            "how many to keep, or the share of the variance that they must explain; null keeps all",
        ),
    ],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    let columns = picked_numbers(cx)?;
    if columns.is_empty() {
        return Ok(());
    }
    let list = cx.list(&columns);
    let gram = gram::lower(cx, &[list])?;
    let n_components: Option<f64> = cx.arg("n_components")?;
    let components =
        cx.gather(Decompose { n_components }, Over::Training, &[list], gram.as_slice())?;

    let is_taken = |name: &str| {
        let has_it =
            |all: &[sheaf_compiler::lower::Column]| all.iter().any(|column| &*column.name == name);
        has_it(&cx.frame.columns) && !has_it(&columns)
    };
    let name = unique_name("pca", is_taken);
    let projected = cx.map(Project, &[list], &[components], (&name, types::dense_vector()));
    cx.set_size(
        projected.node,
        n_components.filter(|count| *count >= 1.0).unwrap_or(cx.size(list)),
    );
    cx.frame.replace(&columns, vec![projected]);
    Ok(())
}

/// Its state has a function for each component.
#[derive(Serialize, Deserialize)]
pub struct Decompose {
    n_components: Option<f64>,
}

impl Operator for Decompose {
    const NAME: &'static str = "pca";
    const PROPERTIES: Properties =
        Properties { nests: &["n_components"], takes_affine: true, ..Properties::NONE };

    fn label(&self) -> String {
        "find the components".into()
    }

    fn cost(&self, shape: Shape) -> Cost {
        Cost { spreads: false, ..gram::solver_cost(shape, 2e-5 + 1e-10 * shape.width.powi(3)) }
    }
}

impl Gather for Decompose {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let wanted = batch.variants.iter().map(|variant| match variant.op.n_components {
            None => Wanted::All,
            Some(share) if share < 1.0 => Wanted::Share(share),
            Some(count) => Wanted::Count(count as usize),
        });
        let wanted: Vec<_> = wanted.collect();
        let (found, compaction) = by_gram_or_rows(
            (batch, rows),
            Gram::is_tall,
            |gram| from_gram(gram, &wanted),
            |design, _| from_rows(design, &wanted, batch.task.memory),
        )?;
        Ok(found.into_iter().map(|one| Ok(functions::record(one?, &compaction).finish())).collect())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Project;

operator!(Project, "project", "project on the components", LOADS);

impl Map for Project {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let loaded = Loaded::new(block.list(0), Nulls::Refuse)?;
        let features = loaded.block()?;
        let all = batch.variants.iter().map(|variant| Functions::read(&variant.states[0]));
        let all: Vec<_> = all.collect::<Result<_, _>>()?;
        let mut order: Vec<_> = (0..all.len()).collect();
        order.sort_by_key(|&at| std::cmp::Reverse(all[at].lanes().len()));

        // Fewer of the same components are cut from the projection on the most of them.
        let (mut outputs, mut done) = (Vec::new(), Vec::<(&Functions, Vec<f64>)>::new());
        for at in order {
            let own = &all[at];
            let source =
                done.iter().position(|(more, _)| more.starts_with(own)).unwrap_or(done.len());
            if source == done.len() {
                done.push((own, own.apply((&features, block.list(0)), Predictor::by_row)?));
            }
            let (rows, count) =
                (done[source].1.chunks_exact(done[source].0.lanes().len()), own.lanes().len());
            let values = rows.map(|row| &row[..count]).collect::<Vec<_>>().concat();
            outputs.push((at, load::dense_column(values, block.rows)));
        }
        outputs.sort_by_key(|output| output.0);
        Ok(outputs.into_iter().map(|output| output.1).collect())
    }
}
