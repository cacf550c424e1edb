//! A plan as text, JSON, DOT or SVG.

mod text;

use std::path::Path;

pub use self::text::{deps, headline};
use crate::plan::Plan;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, Default)]
pub struct View<'a> {
    pub expand: bool,
    pub unshared: Option<&'a Plan>,
}

impl Format {
    pub fn from_path(path: &Path) -> Option<Format> {
        match path.extension()?.to_str()? {
            "txt" => Some(Format::Text),
            "json" => Some(Format::Json),
            _ => None,
        }
    }
}

pub fn render(plan: &Plan, format: Format, _view: View) -> String {
    match format {
        Format::Text => text::text(plan),
        Format::Json => serde_json::to_string(plan).expect("a plan is plain data"),
    }
}
