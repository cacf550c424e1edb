//! Tells the compiler about files.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use arrow::row::{RowConverter, SortField};
use serde::Deserialize;
use sheaf_compiler::catalog::{Catalog, Described, Sample};
use sheaf_files::{Folder, Format, Root, Source};
use sheaf_steps::programs::Knowledge;

use crate::cache::{Cache, survey};

/// By path and options.
type Descriptions = HashMap<(String, String), Result<Described, String>>;

#[derive(Default)]
pub struct Files {
    /// Whether to read a sample for the compiler's estimates. A run has no need, as it counts.
    samples: bool,
    cache: Option<Cache>,
    pub programs: Knowledge,
    root: Option<Root>,
    /// The paths that steps have named.
    named: RefCell<HashSet<String>>,
    described: Rc<RefCell<Descriptions>>,
    counted: RefCell<HashMap<(String, usize), Option<usize>>>,
}

impl Files {
    pub fn with_samples() -> Self {
        Self { samples: true, ..Self::default() }
    }

    /// It must be so for a plan that is cached, which relies on what it says of the files.
    pub fn with_cache(self, cache: Option<Cache>) -> Self {
        cache.iter().for_each(|cache| self.programs.keep_on(Box::new(cache.clone())));
        Self { cache, ..self }
    }

    /// For a server: no path may lead out of `root`.
    pub fn within(root: Root) -> Self {
        Self { root: Some(root), ..Self::default() }
    }

    /// For another run in the same plan. The two share only what they know of tables.
    pub fn sibling(&self) -> Self {
        let (root, described) = (self.root.clone(), self.described.clone());
        Self { root, described, ..Self::default() }.with_cache(self.cache.clone())
    }

    /// Whether a path that a step has named takes in this file.
    pub fn names(&self, file: &str) -> bool {
        self.named.borrow().iter().any(|pattern| self.covers(pattern, file))
    }

    /// Forgets the tables that take in a file which is about to be written.
    pub fn forget(&self, path: &str) {
        self.described.borrow_mut().retain(|(pattern, _), _| !self.covers(pattern, path));
    }
}

impl Catalog for Files {
    fn admit(&self, path: &str) -> Result<(), String> {
        if !self.named.borrow().contains(path) {
            self.root
                .iter()
                .try_for_each(|root| root.admit(path))
                .map_err(|error| error.to_string())?;
            self.named.borrow_mut().insert(path.into());
        }
        Ok(())
    }

    fn describe(&self, path: &str, options: &serde_json::Value) -> Result<Described, String> {
        // Two spellings of one path are one scan.
        let spelling = self.root.as_ref().map(|root| root.spelling(path));
        let path = spelling.as_deref().unwrap_or(path);
        let real = Path::new(path).canonicalize().ok().filter(|_| self.root.is_none());
        let key =
            (real.map_or(path.into(), |real| real.to_string_lossy().into()), options.to_string());
        let describe = || {
            let (found, source) =
                survey(self.cache.as_ref(), path, options).map_err(|error| error.to_string())?;
            Ok(Described {
                schema: found.schema(),
                rows: found.rows(),
                bytes: found.bytes(),
                has_ranges: found.has_ranges(),
                source,
            })
        };
        self.described.borrow_mut().entry(key).or_insert_with(describe).clone()
    }

    fn distinct(&self, source: &serde_json::Value, column: usize) -> Option<usize> {
        let count = || count_in_first_piece(&Source::deserialize(source).ok()?, column);
        self.samples.then(|| {
            *self.counted.borrow_mut().entry((source.to_string(), column)).or_insert_with(count)
        })?
    }

    fn bytes(&self, path: &str) -> Result<Rc<[u8]>, String> {
        let bytes = match path.rsplit_once('/').filter(|_| path.contains("://")) {
            Some((folder, name)) => {
                Folder::open(folder).and_then(|f| f.get(name)).map_err(|e| e.to_string())?.to_vec()
            }
            None => std::fs::read(path).map_err(|error| format!("cannot read {path}: {error}"))?,
        };
        Ok(bytes.into())
    }

    fn can_write(&self, path: &str) -> Result<(), String> {
        Format::for_output(path).map(drop).map_err(|error| error.to_string())
    }

    fn inquire(
        &self,
        question: &serde_json::Value,
        sample: Option<Sample>,
    ) -> Result<serde_json::Value, String> {
        let sample = sample.map(crate::probes::sample);
        self.programs.answer(question, sample).map_err(|error| error.to_string())
    }

    fn resolved(&self, path: &str) -> String {
        sheaf_files::resolved(path)
    }

    fn covers(&self, pattern: &str, path: &str) -> bool {
        sheaf_files::matches(pattern, path)
    }
}

fn count_in_first_piece(source: &Source, column: usize) -> Option<usize> {
    let data_type = source.schema().field(column).data_type().clone();
    let converter = RowConverter::new(vec![SortField::new(data_type)]).ok()?;
    let mut seen = HashSet::new();
    for block in (source.pieces() > 0).then(|| source.read(0, &[column]))?.ok()? {
        let rows = converter.convert_columns(&[block.ok()?.columns.pop()?.ok()?]).ok()?;
        seen.extend(rows.iter().map(|row| row.data().to_vec()));
    }
    // One value may only mean that the file is sorted by this column.
    Some(seen.len()).filter(|count| *count > 1)
}
