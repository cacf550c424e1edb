//! The one way in which the compiler learns about the world: it does no I/O itself.

use arrow_schema::SchemaRef;

pub trait Catalog {
    /// Whether a pipeline may name this path at all. Every path is put to this before it is used.
    fn admit(&self, _path: &str) -> Result<(), String> {
        Ok(())
    }

    /// The table at `path`, read with `options` (`read`'s other arguments, by name). The error is
    /// a message for the user.
    fn describe(&self, path: &str, options: &serde_json::Value) -> Result<Described, String>;

    /// About how many different values a column of a described table holds, if that is known.
    fn distinct(&self, source: &serde_json::Value, column: usize) -> Option<usize>;

    /// All of a file.
    fn bytes(&self, path: &str) -> Result<std::rc::Rc<[u8]>, String>;

    /// Whether a table could be written to `path`, so that a long run does not end in vain.
    fn can_write(&self, path: &str) -> Result<(), String>;

    /// Answers a step's question about a program, such as which parameters it reads. Both are in the
    /// step's own terms. `sample` is a plan that gives the rows to try the program on.
    fn inquire(
        &self,
        question: &serde_json::Value,
        sample: Option<Sample>,
    ) -> Result<serde_json::Value, String>;

    /// One spelling for all the paths that lead to one file, which need not exist yet.
    fn resolved(&self, path: &str) -> String;

    /// Whether reading `pattern` takes in the file at `path`.
    fn covers(&self, pattern: &str, path: &str) -> bool;
}

/// A plan with one output, and the machine that it is for.
pub struct Sample(pub crate::Plan, pub crate::bundles::Machine);

#[derive(Clone, Debug)]
pub struct Described {
    pub schema: SchemaRef,
    pub rows: u64,
    pub bytes: u64,
    /// The files say what range of values each piece holds.
    pub has_ranges: bool,
    /// All that a scan needs to read it. Equal sources give equal rows.
    pub source: serde_json::Value,
}
