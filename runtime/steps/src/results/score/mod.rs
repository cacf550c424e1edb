//! `score`: a row for each variant, best first.

pub mod contests;
mod exhibits;
mod halving;
pub mod ranking;
mod refine;
pub mod trials;

use arrow::datatypes::DataType;
use itertools::Itertools;
use serde::Deserialize;
use sheaf_compiler::lower::{Assignment, Column, Score, Upstream, Variant, Variants, Wanted};
use sheaf_compiler::plan::SweepId;
use sheaf_compiler::value::Value;
use sheaf_compiler::{Diagnostic, Lowered, Lowering, NodeId, Param, Step, Type, types};

use self::contests::Lead;
use self::ranking::{Ranking, Tried};
use crate::metrics::{METRICS, Metric};
use crate::tables::axes::Axes;
use crate::{model, saved};

pub const STEP: Step = Step {
    collect: Some(collect),
    ..Step::new(
        "score",
        "Gives a row for each variant, best first, with each metric's mean and deviation over the folds.",
        &[
            Param::required(
                "metric",
                Type::Names,
                "one or more, such as `accuracy`; the first ranks",
            ),
            Param::optional(
                "search",
                Type::Choice(&["grid", "random", "halving", "refine"]),
                "\"grid\"",
                "which variants are tried",
            ),
            Param::optional(
                "budget",
                Type::Integer(1),
                "null",
                "the most variants that a search tries; 10 for \"random\"",
            ),
            Param::optional("per_fold", Type::Bool, "false", "gives a row for each fold"),
            Param::optional(
                "by",
                Type::Column,
                "null",
                "gives a row for each value of this column",
            ),
        ],
        lower,
    )
};

const RANDOM_BUDGET: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Search {
    Grid,
    Random,
    Halving,
    Refine,
}

/// One variant's states for `by`: its keys, then each metric for each key.
struct ByGroup(Column, Vec<NodeId>);

/// What a table of scores leaves for `best`.
pub struct Candidates {
    pub sweep: SweepId,
    /// Each row's index into `variants`.
    pub index: Column,
    pub variants: Vec<Assignment>,
    pub upstream: Upstream,
}

fn lower(cx: &mut Lowering) -> Lowered {
    saved::predict::prepare_scoring(cx)?;
    cx.frame.model.scores = metrics(cx)?;
    let by: Value = cx.arg("by")?;
    if let Some(name) = by.text() {
        // A step may since have encoded the column, but the groups are its values as they came.
        let mut input = cx.frame.clone();
        input.columns = input.model.input.clone().unwrap_or(input.columns);
        let column = input.find(name, by.span).or_else(|_| cx.frame.find(name, by.span))?.clone();
        let column = model::plain_keys(cx, vec![column]).remove(0);
        let keys = model::group_by(cx, std::slice::from_ref(&column))?;
        let states =
            [keys].into_iter().chain(metrics(cx)?.iter().map(|score| score.state)).collect();
        cx.frame.attach(ByGroup(column, states));
    }
    Ok(())
}

fn metrics(cx: &mut Lowering) -> Lowered<Vec<Score>> {
    let named = |value: Value| {
        let name = value.text().unwrap_or_default();
        METRICS.iter().find(|metric| metric.name == name).ok_or_else(|| {
            let known = METRICS.iter().map(|metric| metric.name);
            Diagnostic::unknown(value.span, "metric", name, known)
                .advised(crate::advice::metric(name))
        })
    };
    let metrics: Vec<_> = cx.arg::<Vec<Value>>("metric")?.into_iter().map(named).try_collect()?;
    let fitted = super::fitted(cx)?;
    let score = |metric: &Metric| {
        let (state, higher_is_better) = ((metric.lower)(cx, &fitted)?, metric.higher_is_better);
        Ok(Score { name: metric.name, state, higher_is_better })
    };
    metrics.into_iter().unique_by(|metric| metric.name).map(score).collect()
}

fn collect(cx: &mut Lowering, upstream: &Upstream) -> Lowered {
    let (search, budget) = (cx.choice("search")?, cx.arg::<Option<usize>>("budget")?);
    let wanted = match (search, budget) {
        (Search::Grid, Some(_)) => {
            let help = "add `search: \"random\"`, `\"halving\"` or `\"refine\"`";
            return Err(cx.error_at("budget", "a grid search tries every variant", help));
        }
        (Search::Random, _) => {
            Wanted::Sample { count: budget.unwrap_or(RANDOM_BUDGET), seed: cx.seed() }
        }
        (Search::Halving, Some(count)) => Wanted::Sample { count, seed: cx.seed() },
        // A third is kept for the finer rounds.
        (Search::Refine, Some(count)) => {
            Wanted::Sample { count: count - count / 3, seed: cx.seed() }
        }
        (_, None) => Wanted::All,
    };
    let variants = cx.variants(upstream, wanted)?;
    let names = |variant: &Variant| variant.frame.model.scores.iter().map(|s| s.name).collect_vec();
    if cx.frame.model.scores.is_empty() || !variants.all.iter().map(names).all_equal() {
        let help = "list them instead of sweeping them: `score(accuracy, f1)`";
        return Err(cx.error_at("metric", "every variant needs the same metrics", help));
    }
    let is_adaptive = matches!(search, Search::Halving | Search::Refine);
    let (per_fold, is_grouped) = (cx.arg("per_fold")?, cx.arg::<Option<String>>("by")?.is_some());
    if is_adaptive && (per_fold || is_grouped) {
        let help = "score the winner's values again, with a grid search";
        return Err(cx.error_at("search", "this search gives one row for each variant", help));
    }
    let (variants, tried) = match search {
        _ if !is_adaptive || cx.rehearsal().is_some() => (variants, Vec::new()),
        Search::Halving => halving::search(cx, upstream, variants)?,
        _ => refine::search(cx, upstream, variants, budget)?,
    };
    exhibits::offer_winner(cx, upstream, &variants);
    table(cx, upstream, &variants, tried, (per_fold, is_grouped))
}

/// Moves the frame to the table of scores: of those that were `tried`, or else of those to come.
fn table(
    cx: &mut Lowering,
    upstream: &Upstream,
    variants: &Variants,
    tried: Vec<Tried>,
    (per_fold, is_grouped): (bool, bool),
) -> Lowered {
    let first = variants.all[0].frame.clone();
    let mut fields: Vec<(String, DataType)> = Vec::new();
    let frames = || variants.all.iter().map(|variant| &variant.frame);
    let groups = || frames().filter_map(|frame| frame.attached::<ByGroup>()).filter(|_| is_grouped);
    let group_type = label_type(groups().map(|group| group.0.data_type.clone()));
    fields.extend(groups().next().map(|group| group.0.name.to_string()).zip(group_type));
    let splits = frames().filter_map(|frame| frame.model.split.as_ref()).filter(|_| per_fold);
    let fold_type = label_type(splits.map(|split| split.fold.data_type.clone()));
    fields.extend(fold_type.map(|data_type| ("fold".into(), data_type)));
    for score in &first.model.scores {
        fields.push((score.name.into(), DataType::Float64));
        fields.extend((!per_fold).then(|| (format!("{}_std", score.name), DataType::Float64)));
    }
    fields.extend([("rank".into(), DataType::Int64), ("error".into(), types::TEXT)]);
    if let Some(name) = fields.iter().map(|(name, _)| name).duplicates().next() {
        let message = format!("the scores already have a column `{name}`");
        return Err(cx.error_at("by", message, "`derive` the groups under another name"));
    }
    let axes = Axes::of(variants);
    let leading = axes.fields(&fields.iter().map(|(name, _)| name.as_str()).collect_vec());

    let mut states = Vec::new();
    for frame in frames().filter(|_| tried.is_empty()) {
        states.extend(frame.model.scores.iter().map(|score| score.state));
        states.extend(frame.model.split.as_ref().filter(|_| per_fold).map(|split| split.folds));
        states.extend(
            frame.attached::<ByGroup>().filter(|_| is_grouped).iter().flat_map(|group| &group.1),
        );
    }
    let (metrics, lead) = (first.model.scores.len(), Lead::of(&first.model.scores[0]));
    let labels = fields[..usize::from(per_fold) + usize::from(is_grouped)]
        .iter()
        .map(|field| field.1.clone())
        .collect();
    let op = Ranking { axes, metrics, lead, per_fold, is_grouped, labels, tried };
    let query = cx.query(op, &[], &states);
    cx.set_size(query, variants.all.len() as f64);
    cx.joins(query, if states.is_empty() { 0 } else { variants.all.len() });

    let fields = leading.into_iter().chain(fields).enumerate();
    let columns =
        fields.map(|(at, (name, data_type))| cx.field(query, at, &name, data_type)).collect_vec();
    let index = cx.field(query, columns.len(), "variant", DataType::UInt32);
    cx.enter(query, columns);
    cx.frame.model.learned_early = None;
    exhibits::offer_scores(cx, variants.axes.len(), &index, &first.model.scores);
    let variants = variants.all.iter().map(|variant| variant.assignment.clone()).collect();
    cx.frame.attach(Candidates {
        sweep: cx.span().into(),
        index,
        variants,
        upstream: upstream.clone(),
    });
    Ok(())
}

/// The type of a column that names every variant's folds or groups: text, if theirs differ.
fn label_type(each: impl Iterator<Item = DataType>) -> Option<DataType> {
    each.reduce(|a, b| if a == b { a } else { types::TEXT })
}
