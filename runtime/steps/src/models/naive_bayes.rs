//! `naive_bayes`: sums by class that read no parameter, then a smoothing that costs next to nothing.

mod counts;
mod figures;
mod gaussian;

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Figure, Fitted, Task};
use sheaf_compiler::{Lowered, Lowering, Operator, Over, Param, Properties, Step, Type, types};
use sheaf_kernels::tally::Table;

use self::counts::Kind;
use self::figures::Figures;
use crate::operator::{Batch, Block, Map, Outputs, Result, Runner, State, Variant};
use crate::tally::{self, Measure};
use crate::{fail, load, model};

pub const STEP: Step = Step::new(
    "naive_bayes",
    "A classifier that takes the features to be independent within each class.",
    &[
        Param::optional(
            "alpha",
            Type::POSITIVE,
            "1.0",
            "added to every count; not for \"gaussian\"",
        ),
        Param::optional(
            "kind",
            Type::Choice(&["multinomial", "complement", "bernoulli", "gaussian"]),
            "\"multinomial\"",
            "the features are counts (the first two), present when above zero, or measurements",
        ),
        Param::optional(
            "fit_prior",
            Type::Bool,
            "true",
            "favours the classes with more rows; for \"multinomial\" and \"bernoulli\"",
        ),
        Param::optional(
            "var_smoothing",
            Type::POSITIVE,
            "1e-9",
            "this share of the largest variance is added to every variance; for \"gaussian\"",
        ),
        model::BY,
    ],
    lower,
);

pub fn operators() -> [Runner; 4] {
    [
        Runner::derive::<counts::Smooth>(),
        Runner::derive::<gaussian::Smooth>(),
        Runner::map::<Predict>(),
        Runner::derive::<Figures>(),
    ]
}

fn lower(cx: &mut Lowering) -> Lowered {
    let target = cx.target_for(Task::Classification, "naive_bayes")?;
    let features = model::begin(cx)?;
    let tabulate = |cx: &mut Lowering, measure, weights| {
        tally::tabulate(cx, measure, features.list, Some(target.values), weights)
    };
    let (table, smoothed) = match kind(cx)? {
        Some(kind) => {
            let measure = if kind == Kind::Bernoulli { Measure::Presence } else { Measure::Count };
            let table = tabulate(cx, measure, target.weight)?;
            let fit_prior =
                cx.choice::<Kind>("kind")? != Kind::Complement && cx.arg("fit_prior")?;
            let op = counts::Smooth { kind, alpha: cx.arg("alpha")?, fit_prior };
            (table, cx.derive(op, &[table]))
        }
        None => {
            let table = tabulate(cx, Measure::Moments, target.weight)?;
            let unweighted = tabulate(cx, Measure::Moments, None)?;
            let op = gaussian::Smooth { share: cx.arg("var_smoothing")? };
            (table, cx.derive(op, &[table, unweighted]))
        }
    };

    let (inputs, mut states) = ([features.list], vec![table, smoothed]);
    let op = Predict { kind: kind(cx)?, gives_probabilities: false };
    let prediction = cx.map(op, &inputs, &states, ("prediction", DataType::UInt32));
    states.extend(target.classes);
    let op = Predict { kind: kind(cx)?, gives_probabilities: true };
    let probabilities =
        Some(cx.map(op, &inputs, &states, ("probability", types::dense_vector())).node);
    let widths = cx.sum(tally::Widths, Over::Training, &inputs, &[])?;
    let kind = kind(cx)?;
    let figure = if kind.is_some() { Figure::Coefficient } else { Figure::Centre };
    let figures = Some((figure, cx.derive(Figures(kind), &[table, smoothed, widths])));
    model::finish(cx, Fitted { probabilities, figures, ..model::fitted(cx, &features, prediction) })
}

/// `None` for the Gaussian kind, which does not count.
fn kind(cx: &Lowering) -> Lowered<Option<Kind>> {
    if cx.arg::<String>("kind")? == "gaussian" { Ok(None) } else { cx.choice("kind").map(Some) }
}

/// The table in a state, unless its rows all weigh nothing.
fn trained(state: &State) -> Result<Table<'_>> {
    let table = tally::table_of(state)?;
    if !table.weights.iter().any(|weight| *weight > 0.0) {
        fail!("the training rows' weights are all zero");
    }
    Ok(table)
}

/// Its states are the table, a smoothing of it and, for probabilities, the classes.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Predict {
    kind: Option<Kind>,
    gives_probabilities: bool,
}

impl Operator for Predict {
    const NAME: &'static str = "naive Bayes";
    const PROPERTIES: Properties = Properties::FUSES;

    fn label(&self) -> String {
        if self.gives_probabilities { "probabilities" } else { "predict" }.into()
    }
}

impl Map for Predict {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let alike =
            |a: &Variant<Self>, b: &Variant<Self>| a.op == b.op && a.states[0].is(&b.states[0]);
        tally::map_entries(block, |entries| {
            let column = |answer| match answer {
                Answer::Classes(classes) => Ok(load::index_column(classes)),
                Answer::Probabilities(rows) => load::dense_column(rows, entries.rows()),
            };
            batch.by_groups(alike, |group| {
                let Variant { op, states, .. } = group[0];
                let smoothings: Vec<_> = group.iter().map(|variant| &variant.states[1]).collect();
                let table = tally::table_of(&states[0])?;
                tally::check_width(entries, &table.space)?;
                let classes = states.get(2).map(|classes| classes.array().len());
                let answers = match op.kind {
                    Some(kind) => counts::predict(kind, &table, &smoothings, entries, classes)?,
                    None => gaussian::predict(&table, &smoothings, entries, classes)?,
                };
                Ok(answers.into_iter().map(column).collect())
            })
        })
    }
}

enum Answer {
    Classes(Vec<u32>),
    Probabilities(Vec<f64>),
}
