//! The steps that prepare features.
//!
//! A step that treats columns one by one emits its nodes for each column. So variants with different
//! columns share the ones that they have in common, and a bad column fails only its readers.

mod best_subset;
mod bin;
mod categories;
mod impute;
mod normalize;
mod numeric;
mod one_hot;
mod pca;
mod polynomial;
mod ranks;
mod scale;
mod select_best;
mod select_names;
mod summary;
mod target_encode;
mod tfidf;
mod tokenize;

use arrow::datatypes::DataType;
use sheaf_compiler::lower::{Column, Role};
use sheaf_compiler::{Lowered, Lowering, types};

use crate::Registry;
use crate::operator::Runner;
use crate::saved::overwritten;

pub fn register(r: &mut Registry) {
    r.add(
        scale::STEP.preparing(),
        &[Runner::derive::<scale::Scaler>(), Runner::map::<scale::Scale>()],
    );
    r.add(
        impute::STEP.preparing(),
        &[Runner::derive::<impute::Mean>(), Runner::derive::<impute::Commonest>()],
    );
    r.add_operators(&[Runner::map::<impute::FillNumbers>(), Runner::map::<impute::FillValues>()]);
    r.add(
        normalize::STEP.preparing(),
        &[Runner::map::<normalize::Lengths>(), Runner::map::<normalize::Divide>()],
    );
    r.add(
        one_hot::STEP.preparing(),
        &[
            Runner::derive::<one_hot::Encoder>(),
            Runner::map::<one_hot::OneHot>(),
            Runner::derive::<one_hot::Names>(),
        ],
    );
    r.add(target_encode::STEP.preparing(), &target_encode::operators());
    r.add(bin::STEP.preparing(), &[Runner::gather::<bin::Edges>(), Runner::map::<bin::Bin>()]);
    r.add(
        pca::STEP.preparing(),
        &[Runner::gather::<pca::Decompose>(), Runner::map::<pca::Project>()],
    );
    r.add(
        polynomial::STEP.preparing(),
        &[Runner::map::<polynomial::Term>(), Runner::map::<polynomial::Expand>()],
    );
    r.add(tokenize::STEP.preparing(), &[Runner::map::<tokenize::Tokenize>()]);
    r.add(tfidf::STEP.preparing(), &tfidf::operators());
    r.add(select_best::STEP.preparing(), &select_best::operators());
    r.add(best_subset::STEP.preparing(), &[Runner::gather::<best_subset::Search>()]);
    r.add_operators(&[Runner::derive::<select_names::KeptNames>()]);
    r.add_operators(&[Runner::sum::<summary::SumMoments>(), Runner::sum::<summary::SumExtents>()]);
    r.add_operators(&[Runner::gather::<ranks::Ranks>(), Runner::sum::<categories::Tally>()]);
}

/// The step's `cols`. Each must be of a type that it `takes`, or else `help` says what to do.
fn picked(cx: &Lowering, takes: fn(&DataType) -> bool, help: &str) -> Lowered<Vec<Column>> {
    let columns = cx.columns("cols")?;
    for column @ Column { name, data_type, .. } in &columns {
        require_feature(cx, "cols", column)?;
        if !takes(data_type) {
            let holds = types::describe(data_type);
            let message = format!("`{}` cannot read `{name}`, which holds {holds}", cx.step());
            return Err(cx.error_at("cols", message, help));
        }
    }
    Ok(columns)
}

/// The model has already taken its target and weights, so a change to them would do nothing.
fn require_feature(cx: &Lowering, arg: &str, column: &Column) -> Lowered {
    let role = match column.role {
        Some(Role::Target) => "target",
        Some(Role::Weight) => "weight",
        _ => return Ok(()),
    };
    let message = format!("`{}` is for features, but `{}` is the {role}", cx.step(), column.name);
    Err(cx.error_at(arg, message, "leave it out"))
}

/// The step's `col`.
fn picked_one(cx: &Lowering) -> Lowered<Column> {
    let column = cx.column("col")?;
    require_feature(cx, "col", &column).map(|()| column)
}

/// Before a step replaces columns. A model that has no target starts at the first such step.
fn begin_replacing(cx: &mut Lowering, columns: &[Column]) {
    if !columns.is_empty() {
        cx.frame.model.input.get_or_insert(cx.frame.columns.clone());
        overwritten::note_features(cx, columns);
    }
}

/// The step's `cols`, which must hold numbers, booleans or vectors.
fn picked_numbers(cx: &Lowering) -> Lowered<Vec<Column>> {
    picked(cx, types::is_feature, "pick `numeric()`, or encode it first, as `one_hot` does")
}

/// Replaces each column by what `change` makes of it, which keeps the column's role.
fn replace_each(
    cx: &mut Lowering,
    columns: &[Column],
    mut change: impl FnMut(&mut Lowering, &Column) -> Lowered<Column>,
) -> Lowered {
    begin_replacing(cx, columns);
    let changed = columns.iter().map(|old| {
        let new = change(cx, old)?;
        // Only an encoding changes what a vector's entries stand for.
        let names = if new.is_encoded { new.names } else { old.names };
        Ok(Column { role: old.role, is_encoded: old.is_encoded || new.is_encoded, names, ..new })
    });
    let changed = changed.collect::<Lowered<_>>()?;
    cx.frame.put(changed);
    Ok(())
}

/// The same, for a step that only writes the values in another way.
fn recode_each(
    cx: &mut Lowering,
    columns: &[Column],
    change: impl FnMut(&mut Lowering, &Column) -> Lowered<Column>,
) -> Lowered {
    let before = cx.frame.columns.clone();
    replace_each(cx, columns, change)?;
    crate::model::note_recoding(cx, before);
    Ok(())
}

fn encoded(column: Column) -> Column {
    Column { is_encoded: true, ..column }
}
