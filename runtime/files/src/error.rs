//! The one error of this crate.

use std::{fmt, io};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// One message for the user: where the trouble is, what it is, and what mends it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    message: String,
    broken_pipe: bool,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), broken_pipe: false }
    }

    pub(crate) fn in_file(path: &str, cause: impl fmt::Display) -> Self {
        Self::new(format!("{path}: {cause}"))
    }

    pub(crate) fn reading(path: &str, cause: impl fmt::Display) -> Self {
        Self::new(format!("cannot read {path}: {cause}"))
    }

    pub(crate) fn writing(path: &str, cause: impl fmt::Display) -> Self {
        Self::new(format!("cannot write {path}: {cause}"))
    }

    pub(crate) fn writing_bytes(path: &str, cause: io::Error) -> Self {
        Self {
            broken_pipe: cause.kind() == io::ErrorKind::BrokenPipe,
            ..Self::writing(path, cause)
        }
    }

    pub(crate) fn changed(path: &str) -> Self {
        Self::new(format!("{path} changed while the pipeline was running; run it again"))
    }

    /// Whether the reader of a stream went away, as `head` does once it has enough.
    pub fn is_broken_pipe(&self) -> bool {
        self.broken_pipe
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// A value from a file as a message shows it: quoted, cut short, and safe for a terminal.
pub(crate) fn shown(value: &str) -> String {
    match value.char_indices().nth(60) {
        Some((cut, _)) => format!("{:?}...", &value[..cut]),
        None => format!("{value:?}"),
    }
}

/// Runs a library's decoder, some of which panic on damaged bytes.
pub(crate) fn guarded<T, E: fmt::Display>(
    decode: impl FnOnce() -> Result<T, E>,
) -> Result<T, String> {
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(decode)) {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(_) => Err("it is damaged".into()),
    }
}
