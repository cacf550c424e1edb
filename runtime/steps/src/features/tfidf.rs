//! `tfidf`: tokens to a sparse vector of weighted counts.
//!
//! The terms of all rows are numbered and counted once, before any split. Each fold then chooses
//! its own vocabulary among those numbers, from its training rows alone.

mod terms;

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Column;
use sheaf_compiler::value::{Value, ValueKind};
use sheaf_compiler::{Lowered, Lowering, Over, Param, Properties, Step, Type, types};
use sheaf_kernels::block::Values;
use sheaf_kernels::text::tfidf::{self, Limit, Vocabulary, Weighting};

use super::tokenize::Tokenize;
use super::{encoded, picked_one, replace_each};
use crate::fail;
use crate::load::{self, Loaded, Nulls};
use crate::operator::{Batch, Block, Derive, Map, Outputs, Record, Runner};
use crate::results::inspect;
use crate::tally::{self, Measure};

const ROWS: Type = Type::Either(&[Type::Integer(0), Type::RATIO]);

pub const STEP: Step = Step::new(
    "tfidf",
    "Turns tokens, or plain text, into a sparse vector with an entry for each term.",
    &[
        Param::required(
            "col",
            Type::Column,
            "the tokens; text is first tokenized with the defaults",
        ),
        Param::optional(
            "min_df",
            ROWS,
            "1",
            "leaves out terms in fewer training rows than this number, or share such as 0.01",
        ),
        Param::optional(
            "max_df",
            ROWS,
            "1.0",
            "leaves out terms in more training rows than this number or share; 1.0 is all rows",
        ),
        Param::optional(
            "max_features",
            Type::Integer(1),
            "null",
            "keeps only the most frequent terms; a tie goes to the first in sorted order",
        ),
        Param::optional("use_idf", Type::Bool, "true", "weighs a term more if few rows hold it"),
        Param::optional("sublinear_tf", Type::Bool, "false", "a count n stands for 1 + ln(n)"),
        Param::optional(
            "norm",
            Type::Value("\"l2\", \"l1\" or null"),
            "\"l2\"",
            "scales each row to length 1",
        ),
    ],
    lower,
);

pub fn operators() -> [Runner; 5] {
    [
        Runner::derive::<Names>(),
        Runner::sum::<terms::Dictionary>(),
        Runner::map::<terms::Count>(),
        Runner::derive::<Choose>(),
        Runner::map::<Weigh>(),
    ]
}

fn lower(cx: &mut Lowering) -> Lowered {
    let column = picked_one(cx)?;
    replace_each(cx, &[column], weigh)
}

fn weigh(cx: &mut Lowering, column: &Column) -> Lowered<Column> {
    use DataType::{FixedSizeList, LargeList, List};
    let tokens = match &column.data_type {
        List(item) | LargeList(item) | FixedSizeList(item, _)
            if types::is_text(item.data_type()) =>
        {
            column.node
        }
        _ => Tokenize::plain().emit(cx, column)?.node,
    };
    let output = || (&*column.name, types::sparse_vector());
    let dictionary = cx.sum(terms::Dictionary, Over::All, &[tokens], &[])?;
    let counts = cx.map(terms::Count, &[tokens], &[dictionary], output()).node;

    let mut sums = vec![tally::add_up(cx, Measure::Presence, counts, None, None)?];
    if cx.arg::<Option<usize>>("max_features")?.is_some() {
        sums.push(tally::add_up(cx, Measure::Sum, counts, None, None)?);
    }
    let (least, most) = (Rows::read(cx, "min_df")?, Rows::read(cx, "max_df")?);
    let vocabulary = cx.derive(Choose { least, most, limit: cx.arg("max_features")? }, &sums);

    let op =
        Weigh { use_idf: cx.arg("use_idf")?, sublinear: cx.arg("sublinear_tf")?, norm: norm(cx)? };
    let weighted = cx.map(op, &[counts], &[vocabulary], output());
    let names = Some(cx.derive(Names(column.name.to_string()), &[dictionary, vocabulary]));
    Ok(encoded(Column { names, ..weighted }))
}

fn norm(cx: &Lowering) -> Lowered<Option<Norm>> {
    let value: Value = cx.arg("norm")?;
    match value.text() {
        Some("l1") => Ok(Some(Norm::L1)),
        Some("l2") => Ok(Some(Norm::L2)),
        _ if value.is_null() => Ok(None),
        _ => Err(cx.error_at(
            "norm",
            format!("`{value}` is not a norm"),
            "write \"l2\", \"l1\" or null",
        )),
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Rows {
    Count(f64),
    Share(f64),
}

impl Rows {
    /// As in scikit-learn, `1` is one row and `1.0` is all of them.
    fn read(cx: &Lowering, name: &str) -> Lowered<Self> {
        match cx.arg::<Value>(name)?.kind {
            ValueKind::Float(share) if share <= 1.0 => Ok(Rows::Share(share)),
            _ => Ok(Rows::Count(cx.arg(name)?)),
        }
    }

    fn of(self, rows: f64) -> f64 {
        match self {
            Rows::Count(count) => count,
            Rows::Share(share) => share * rows,
        }
    }
}

/// A fold's vocabulary, from how many rows hold each term and, for a limit, how often it occurs.
/// Its `terms` are each feature's place in the dictionary.
#[derive(Serialize, Deserialize)]
struct Choose {
    least: Rows,
    most: Rows,
    limit: Option<usize>,
}

operator!(Choose, "vocabulary", "vocabulary and idf", Properties::FUSES);

impl Derive for Choose {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each_in_parallel(|variant| {
            let holders = tally::tally_of(&variant.states[0])?;
            let rows = holders.weights.iter().sum();
            let (least, most) = (variant.op.least.of(rows), variant.op.most.of(rows));
            if holders.keys.is_empty() {
                fail!("the training rows have no tokens; stop words and single letters are none");
            }
            let occurrences = variant.states.get(1).map(tally::tally_of).transpose()?;
            let occurrences = occurrences.map(|tally| tally.in_full());
            let limit = variant.op.limit.zip(occurrences.as_deref());
            let limit = limit.map(|(most, occurrences)| Limit { most, occurrences });
            let holders = holders.in_full();
            let terms = tfidf::choose(&holders, least..=most, limit);
            if terms.is_empty() {
                fail!(
                    "no term is in at least {least} and at most {most} of the {rows} training \
                     rows; lower `min_df` or raise `max_df`"
                );
            }
            let holders = terms.iter().map(|term| holders[*term as usize]).collect();
            Ok(Record::new()
                .numbers("terms", terms)
                .numbers("holders", holders)
                .number("rows", rows)
                .finish())
        })
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Norm {
    L1,
    L2,
}

#[derive(Serialize, Deserialize)]
struct Weigh {
    use_idf: bool,
    sublinear: bool,
    norm: Option<Norm>,
}

operator!(Weigh, "tf-idf", "weigh the terms");

impl Map for Weigh {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let loaded = Loaded::new(block.list(0), Nulls::Refuse)?;
        let Values::Sparse { offsets, indices, values } = loaded.block()?.features[0].values else {
            fail!("the counts of terms are not a sparse vector");
        };
        batch.each(|variant| {
            let vocabulary = variant.states[0].prepared(|state| {
                let (terms, holders) = (state.numbers("terms")?, state.numbers("holders")?);
                Ok(Vocabulary::new(terms, holders, state.number("rows")?))
            })?;
            let op = variant.op;
            let weighting = Weighting {
                use_idf: op.use_idf,
                sublinear: op.sublinear,
                norm: op.norm.map(|norm| match norm {
                    Norm::L1 => tfidf::Norm::L1,
                    Norm::L2 => tfidf::Norm::L2,
                }),
            };
            let rows = vocabulary.weigh(weighting, offsets, indices, values);
            load::sparse_column(rows.offsets, rows.indices, rows.values)
        })
    }
}

/// Each feature as `column=term`.
#[derive(Serialize, Deserialize)]
struct Names(String);

operator!(Names, "term names", "name the terms");

impl Derive for Names {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| {
            let (column, all) = (&variant.op.0, terms::terms(&variant.states[0])?);
            let name = |term: &u32| format!("{column}={}", all.value(*term as usize));
            Ok(inspect::names(variant.states[1].numbers("terms")?.iter().map(name)))
        })
    }
}
