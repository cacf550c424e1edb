//! What lowerings ask about programs, since the compiler does no I/O, and who answers them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sheaf_compiler::{Lowered, Lowering};
use sheaf_programs::Launch;

use super::python::probe::Probe;
use super::python::records::{Load, Records};
use crate::operator::{Error, Result};

#[derive(Serialize, Deserialize)]
pub enum Question {
    /// The first of these folders that is there, as an absolute path.
    Folder(Vec<String>),
    Version {
        program: String,
        args: Vec<String>,
        folder: String,
    },
    Load(Load),
    Probe(Probe),
}

pub fn folder(cx: &Lowering, folders: &[String]) -> Lowered<String> {
    let help = "a program runs in the folder of the pipeline's file";
    cx.inquire(&Question::Folder(folders.to_vec()), None).map_err(|why| cx.error(why, help))
}

/// Keeps a few bytes for later runs, if it can. `about` names the file that they are about.
pub trait Shelf {
    fn get(&self, key: &str) -> Option<Vec<u8>>;

    fn put(&self, key: &str, about: &str, bytes: &[u8]);
}

/// What one run has found out about its programs. An answer only changes by [`Self::learn`], so all
/// of the run's plans see one version of each program.
#[derive(Default)]
pub struct Knowledge {
    versions: RefCell<HashMap<Launch, Result<String, String>>>,
    records: RefCell<Records>,
}

impl Knowledge {
    /// The records of pure functions are looked for there, and left there.
    pub fn keep_on(&self, shelf: Box<dyn Shelf>) {
        self.records.borrow_mut().shelf = Some(shelf);
    }

    /// `sample` is what came of the plan that went with the question.
    pub fn answer(&self, question: &Value, sample: Option<Result<RecordBatch>>) -> Result<Value> {
        let answer = match Question::deserialize(question).map_err(Error::new)? {
            Question::Folder(folders) => {
                let real = |folder: &String| Path::new(".").join(folder).canonicalize().ok();
                let found = folders.iter().find_map(real);
                serde_json::to_value(
                    found.ok_or_else(|| Error::new("the program's folder is gone"))?,
                )
            }
            Question::Version { program, args, folder } => {
                let launch = Launch { program, args, folder: folder.into(), ..Launch::default() };
                let mut versions = self.versions.borrow_mut();
                let version = versions.entry(launch).or_insert_with_key(Launch::current_version);
                serde_json::to_value(version.as_ref().map_err(Error::new)?)
            }
            Question::Load(load) => serde_json::to_value(self.records.borrow_mut().load(&load)?),
            Question::Probe(probe) => {
                serde_json::to_value(self.records.borrow_mut().probe(&probe, sample)?)
            }
        };
        answer.map_err(Error::new)
    }

    /// Whether a run stopped at something that its plan had missed, and that the next plan will not.
    pub fn learn(&self, error: &Error) -> bool {
        error.missed().is_some_and(|missed| self.records.borrow_mut().learn(missed))
    }
}
