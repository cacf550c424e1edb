//! `select_best`: keeps the features that each say most about the target.
//!
//! The features are ranked once, and every `k` cuts that ranking.

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Column, Target, Task};
use sheaf_compiler::{Lowered, Lowering, NodeId, Param, Properties, Step, Type, types};
use sheaf_kernels::select::{self, Selection};

use crate::load;
use crate::operator::{Batch, Block, Derive, Map, Outputs, Runner};
use crate::tally::{self, Measure};

pub const STEP: Step = Step::new(
    "select_best",
    "Replaces the features with one vector, `selected`, of the k that score best by themselves.",
    &[
        Param::optional("k", Type::Integer(1), "10", "how many to keep; all, if there are fewer"),
        Param::optional(
            "score",
            Type::Choice(&["f", "chi2"]),
            "\"f\"",
            "the F statistic, for classes or numbers; or chi-squared, for classes and counts",
        ),
    ],
    lower,
);

pub fn operators() -> [Runner; 4] {
    [
        Runner::map::<Centre>(),
        Runner::derive::<Rank>(),
        Runner::derive::<Cut>(),
        Runner::map::<Select>(),
    ]
}

const OUTPUT: &str = "selected";

fn lower(cx: &mut Lowering) -> Lowered {
    let is_chi2 = cx.arg::<String>("score")? == "chi2";
    let target = if is_chi2 { cx.target_for(Task::Classification, "chi2")? } else { cx.target()? };
    keep_chosen(cx, |cx, features| {
        let ranking = rank(cx, features, &target, is_chi2)?;
        Ok(cx.derive(Cut { k: cx.arg("k")? }, &[ranking]))
    })
}

/// Replaces the features with some of them. `choose` is given their list, and gives the state of the
/// keys to keep.
pub(super) fn keep_chosen(
    cx: &mut Lowering,
    choose: impl FnOnce(&mut Lowering, NodeId) -> Lowered<NodeId>,
) -> Lowered {
    let step = cx.step();
    // What is not a number passes by: it may be a `by:` key, or be encoded later.
    let others = cx.frame.columns.iter().filter(|column| !types::is_feature(&column.data_type));
    let features = cx.features(&others.cloned().collect::<Vec<_>>());
    if features.columns.is_empty() {
        let help = "encode text first, with `one_hot` or `tfidf`";
        return Err(cx.error(format!("`{step}` has no numbers to choose among"), help));
    }
    let kept = choose(cx, features.list)?;

    let is_sparse =
        features.columns.iter().any(|column| types::is_sparse_vector(&column.data_type));
    let data_type = if is_sparse { types::sparse_vector() } else { types::dense_vector() };
    let selected = cx.map(Select { is_sparse }, &[features.list], &[kept], (OUTPUT, data_type));
    let is_encoded = features.columns.iter().all(|column| column.is_encoded);
    let names = Some(super::select_names::lower(cx, &features, kept)?);
    cx.frame.replace(&features.columns, vec![Column { is_encoded, names, ..selected }]);
    if cx.frame.columns.iter().filter(|column| &*column.name == OUTPUT).count() > 1 {
        let message = format!("`{step}` makes `{OUTPUT}`, but a column already has that name");
        return Err(cx.error(message, "`derive` it under another name, and `drop` it"));
    }
    Ok(())
}

fn rank(cx: &mut Lowering, features: NodeId, target: &Target, is_chi2: bool) -> Lowered<NodeId> {
    if target.task == Task::Classification {
        let (measure, op) = if is_chi2 {
            (Measure::Count, Rank::ChiSquared)
        } else {
            (Measure::Moments, Rank::Classes)
        };
        let table = tally::tabulate(cx, measure, features, Some(target.values), None)?;
        return Ok(cx.derive(op, &[table]));
    }
    let moments = tally::tabulate(cx, Measure::Moments, features, None, None)?;
    let total = tally::add_up(cx, Measure::Sum, target.values, None, None)?;
    let centred = cx.map(Centre, &[target.values], &[total], ("target", DataType::Float64));
    let products = tally::tabulate(cx, Measure::Sum, features, None, Some(centred.node))?;
    Ok(cx.derive(Rank::Values, &[moments, products]))
}

/// The target less its mean, so that its products with a feature far from zero do not cancel.
#[derive(Serialize, Deserialize)]
struct Centre;

operator!(Centre, "centre target", "centre the target");

impl Map for Centre {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        batch.each(|variant| {
            let total = tally::tally_of(&variant.states[0])?;
            let mean = total.cells.iter().sum::<f64>() / total.weights.iter().sum::<f64>();
            Ok(load::float_column(load::floats(block.array(0)).iter().map(|y| y - mean).collect()))
        })
    }
}

#[derive(Serialize, Deserialize)]
enum Rank {
    ChiSquared,
    Classes,
    Values,
}

operator!(Rank, "rank features", "rank the features");

impl Derive for Rank {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each_in_parallel(|variant| {
            let table = tally::table_of(&variant.states[0])?;
            let ranked = match variant.op {
                Rank::ChiSquared => select::chi_squared(&table),
                Rank::Classes => select::f_of_classes(&table),
                Rank::Values => select::f_of_values(&table, &tally::table_of(&variant.states[1])?),
            };
            Ok(tally::with_space(table.space).numbers("keys", ranked).finish())
        })
    }
}

#[derive(Serialize, Deserialize)]
struct Cut {
    k: usize,
}

operator!(Cut, "best features", "keep the best", Properties::FUSES);

impl Derive for Cut {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| {
            let (ranking, space) = (&variant.states[0], tally::space_of(&variant.states[0])?);
            let kept = select::best(ranking.numbers("keys")?, &space, variant.op.k);
            Ok(tally::with_space(space).numbers("keys", kept).finish())
        })
    }
}

#[derive(Serialize, Deserialize)]
struct Select {
    is_sparse: bool,
}

operator!(Select, "select features", "take the best features", Properties::FUSES);

impl Map for Select {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        tally::map_entries(block, |entries| {
            batch.each(|variant| {
                let kept = &variant.states[0];
                tally::check_width(entries, &tally::space_of(kept)?)?;
                let selection = kept.prepared(|kept| Ok(Selection::new(kept.numbers("keys")?)))?;
                if !variant.op.is_sparse {
                    return load::dense_column(selection.dense(entries), entries.rows());
                }
                let rows = selection.sparse(entries);
                load::sparse_column(rows.offsets, rows.indices, rows.values)
            })
        })
    }
}
