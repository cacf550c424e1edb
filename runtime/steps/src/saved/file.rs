//! The model file: a line with the format's version and a checksum, a line of JSON, then the states
//! as Arrow IPC. docs/models.md describes it.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Recipe;
use sheaf_compiler::plan::Payload;
use sheaf_compiler::{Lowering, NodeId};

use crate::fail;
use crate::operator::{Error, Record, Result};

const LABEL: &str = "the model's states";
const MAGIC: &str = "sheaf model ";
/// Every later release must open the files of this version: see `tests/models`.
const VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    /// The step that was fitted.
    pub model: String,
    /// The winner's value on each axis.
    pub parameters: Vec<(String, String)>,
    pub target: Option<SavedTarget>,
    pub recipe: Recipe,
    pub outputs: Outputs,
    /// The state with the rows of `inspect`, and their columns.
    pub summary: Option<(usize, Vec<(String, DataType)>)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedTarget {
    pub name: String,
    /// A step before `target` replaced it, so new rows' column of that name may mean something else.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_overwritten: bool,
    pub data_type: DataType,
    /// The state that lists them.
    pub classes: Option<usize>,
    pub positive: Option<String>,
}

/// Parts of the recipe. `label` is `prediction` as users see it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Outputs {
    pub label: usize,
    pub prediction: usize,
    pub probabilities: Option<usize>,
    pub decisions: Option<usize>,
    pub distances: Option<usize>,
    pub features: usize,
}

pub struct Saved {
    pub header: Header,
    pub states: Vec<ArrayRef>,
    /// Where it was read from, unless it was fitted in this run.
    pub file: Option<String>,
    checksum: String,
}

pub fn to_bytes(header: &Header, states: Vec<ArrayRef>) -> Result<Vec<u8>> {
    let record = states
        .into_iter()
        .enumerate()
        .fold(Record::new(), |r, (at, state)| r.field(&at.to_string(), state));
    let mut body = serde_json::to_vec(header).map_err(Error::new)?;
    body.push(b'\n');
    body.extend(Payload(record.finish()).to_bytes()?);
    Ok([format!("{MAGIC}{VERSION} {}\n", blake3::hash(&body)).into_bytes(), body].concat())
}

impl Saved {
    /// An error is a phrase that follows the file's name.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let Some(rest) = bytes.strip_prefix(MAGIC.as_bytes()) else {
            fail!("is not a sheaf model")
        };
        let damaged = || Error::new("is cut off or damaged");
        let (first, body) = split_line(rest).ok_or_else(damaged)?;
        let (version, checksum) =
            str::from_utf8(first).ok().and_then(|line| line.split_once(' ')).ok_or_else(damaged)?;
        if version.parse::<u32>().map_err(|_| damaged())? != VERSION {
            fail!(
                "has format version {version}, and this sheaf reads up to {VERSION}; upgrade sheaf"
            );
        }
        if blake3::hash(body).to_hex().as_str() != checksum {
            return Err(damaged());
        }
        let (header, states) = split_line(body).ok_or_else(damaged)?;
        let record = Payload::from_bytes(states).map_err(|_| damaged())?.0;
        let fields =
            record.as_struct_opt().filter(|_| record.len() == 1).ok_or_else(damaged)?.columns();
        let states = fields.iter().map(|list| Some(list.as_list_opt::<i64>()?.value(0)));
        Ok(Self {
            header: serde_json::from_slice(header).map_err(|_| damaged())?,
            states: states.collect::<Option<_>>().ok_or_else(damaged)?,
            file: None,
            checksum: checksum.into(),
        })
    }

    /// A node for each state.
    pub fn constants(&self, cx: &mut Lowering) -> Vec<NodeId> {
        let states = self.states.iter().enumerate();
        states
            .map(|(at, state)| {
                cx.constant((&format!("{} {at}", self.checksum), LABEL), state.clone())
            })
            .collect()
    }
}

fn split_line(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = bytes.iter().position(|byte| *byte == b'\n')?;
    Some((&bytes[..end], &bytes[end + 1..]))
}
