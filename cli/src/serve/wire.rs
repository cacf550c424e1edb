//! What `submit` and `serve` say to each other. Both are the same build.
//!
//! A request is JSON. A reply is an [`Answer`] on one line, then the spool of printed tables.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use sheaf_runtime::Note;

use super::spool::Spooled;
use crate::failure::Failure;

pub const PATH: &str = "/runs";

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub files: Vec<File>,
    pub settings: Vec<String>,
    /// The client's current folder.
    pub folder: PathBuf,
    pub seed: u64,
    pub colour: bool,
    pub wants_stats: bool,
}

#[derive(Serialize, Deserialize)]
pub struct File {
    pub name: String,
    pub text: String,
    /// Absolute, and without links.
    pub folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub tables: Vec<Spooled>,
    pub notes: Vec<Note>,
    /// Why some outputs could not be made.
    pub errors: Vec<String>,
    /// Why it did not run, or did not run to the end.
    pub failure: Option<Failure>,
    pub stats: Option<serde_json::Value>,
}
