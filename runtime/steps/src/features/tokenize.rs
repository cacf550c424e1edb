//! `tokenize`: text to a list of words or characters, and their n-grams.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::builder::ArrayBuilder;
use arrow::array::{ArrayRef, AsArray, ListArray, StringViewArray, StringViewBuilder};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Column;
use sheaf_compiler::value::{Value, ValueKind};
use sheaf_compiler::{Lowered, Lowering, Operator, Param, Properties, Step, Type, types};
use sheaf_kernels::text::tokens::{self, Units};

use super::{begin_replacing, picked_one};
use crate::fail;
use crate::operator::{Batch, Block, Map, Outputs, Result, Variant};

pub const STEP: Step = Step::new(
    "tokenize",
    "Turns text into a list of tokens. Null text has none.",
    &[
        Param::required("col", Type::Column, "the text"),
        Param::optional("ngrams", Type::Integer(1), "1", "tokens are runs of 1 up to this many"),
        Param::optional("lowercase", Type::Bool, "true", "turns the text to lower case first"),
        Param::optional(
            "stop_words",
            Type::Value("\"english\", or a list of words"),
            "null",
            "words to leave out, after `lowercase` and before `ngrams`; only for words",
        ),
        Param::optional(
            "analyzer",
            Type::Choice(&["word", "char"]),
            "\"word\"",
            "cuts into words (two or more letters, digits or `_`), or into characters",
        ),
    ],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    let text = picked_one(cx)?;
    let analyzer = match cx.arg::<String>("analyzer")?.as_str() {
        "char" => Analyzer::Characters,
        _ => stop_words(cx)?,
    };
    let op = Tokenize { ngrams: cx.arg("ngrams")?, lowercase: cx.arg("lowercase")?, analyzer };
    begin_replacing(cx, std::slice::from_ref(&text));
    let tokens = op.emit(cx, &text)?;
    cx.frame.put(vec![Column { role: text.role, ..tokens }]);
    Ok(())
}

fn stop_words(cx: &Lowering) -> Lowered<Analyzer> {
    let value: Value = cx.arg("stop_words")?;
    let words: Option<Vec<String>> = match &value.kind {
        ValueKind::Null => Some(Vec::new()),
        ValueKind::List(_) => value.leaves().iter().map(|word| Some(word.text()?.into())).collect(),
        _ if value.text() == Some("english") => Some(tokens::english().map(Into::into).collect()),
        _ => None,
    };
    let except = words.ok_or_else(|| {
        let help = "write \"english\", or a list such as [\"the\", \"of\"]";
        cx.error_at("stop_words", format!("`{value}` is not a set of stop words"), help)
    })?;
    Ok(Analyzer::Words { except: except.into_iter().collect() })
}

pub fn tokens_type() -> DataType {
    DataType::new_list(types::TEXT, true)
}

#[derive(Serialize, Deserialize)]
pub struct Tokenize {
    ngrams: usize,
    lowercase: bool,
    analyzer: Analyzer,
}

#[derive(Serialize, Deserialize)]
enum Analyzer {
    Words { except: BTreeSet<String> },
    Characters,
}

impl Tokenize {
    /// What the step does when it is given only a column.
    pub fn plain() -> Self {
        Self { ngrams: 1, lowercase: true, analyzer: Analyzer::Words { except: [].into() } }
    }

    pub fn emit(self, cx: &mut Lowering, text: &Column) -> Lowered<Column> {
        if !types::is_text(&text.data_type) && text.data_type != DataType::Null {
            let (name, holds) = (&text.name, types::describe(&text.data_type));
            let message = format!("`{}` needs text, but `{name}` holds {holds}", cx.step());
            let help =
                format!("to read a column as text, write `types: [{name}: \"text\"]` in `read`");
            return Err(cx.error_at("col", message, help));
        }
        Ok(cx.map(self, &[text.node], &[], (&text.name, tokens_type())))
    }
}

impl Operator for Tokenize {
    const NAME: &'static str = "tokenize";
    const PROPERTIES: Properties = Properties { nests: &["ngrams"], ..Properties::NONE };

    fn label(&self) -> String {
        match self.analyzer {
            Analyzer::Words { .. } => "cut into words".into(),
            Analyzer::Characters => "cut into characters".into(),
        }
    }
}

impl Map for Tokenize {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let texts = cast(block.array(0), &types::TEXT)?;
        let families = batch.families().map(|family| tokenize(family, texts.as_string_view()));
        Ok(families.collect::<Result<Vec<_>>>()?.into_iter().flatten().map(Ok).collect())
    }
}

/// Each text is cut once, for all the lengths of n-gram.
fn tokenize(family: &[Variant<Tokenize>], texts: &StringViewArray) -> Result<Vec<ArrayRef>> {
    let Tokenize { lowercase, analyzer, .. } = family[0].op;
    let analyzer = match analyzer {
        Analyzer::Words { except } => {
            tokens::Analyzer::Words { except: except.iter().map(String::as_str).collect() }
        }
        Analyzer::Characters => tokens::Analyzer::Characters,
    };
    let mut units = Units::default();
    let mut lists: Vec<_> = family.iter().map(|_| (StringViewBuilder::new(), vec![0])).collect();
    for text in texts {
        units.cut(text.unwrap_or_default(), &analyzer, *lowercase);
        for (variant, (tokens, offsets)) in family.iter().zip(&mut lists) {
            units.for_each_ngram(variant.op.ngrams, |token| tokens.append_value(token));
            let Ok(end) = i32::try_from(tokens.len()) else {
                fail!(
                    "a block of texts has over 2^31 tokens; lower `ngrams`, or shorten the texts"
                );
            };
            offsets.push(end);
        }
    }
    let list = |(mut tokens, offsets): (StringViewBuilder, Vec<i32>)| {
        let item = Arc::new(Field::new_list_field(types::TEXT, true));
        let (offsets, tokens) = (OffsetBuffer::new(offsets.into()), Arc::new(tokens.finish()));
        Ok(Arc::new(ListArray::try_new(item, offsets, tokens, None)?) as ArrayRef)
    };
    lists.into_iter().map(list).collect()
}
