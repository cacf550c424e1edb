//! Why a variant failed.

use std::fmt;
use std::sync::Arc;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    message: Arc<str>,
    /// The message already says which step failed.
    is_placed: bool,
    is_in_data: bool,
    missed: Option<Arc<str>>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns an [`Error`] with a formatted message.
#[macro_export]
macro_rules! fail {
    ($($format:tt)*) => {
        return Err($crate::operator::Error::new(format!($($format)*)))
    };
}

impl Error {
    pub fn new(message: impl fmt::Display) -> Self {
        Self {
            message: message.to_string().into(),
            is_placed: false,
            is_in_data: false,
            missed: None,
        }
    }

    /// A function's own message needs none of the labels that it gathered on its way.
    fn of_arrow(error: &ArrowError) -> Self {
        match error {
            ArrowError::ComputeError(text) => {
                Self::new(text.trim_start_matches("Execution error: "))
            }
            other => Self::new(other),
        }
    }

    /// An error about a value in the data. Under `by:` it fails the variant, where any other error
    /// only means that one group could not be fitted.
    pub fn in_data(message: impl fmt::Display) -> Self {
        Self { is_in_data: true, ..Self::new(message) }
    }

    pub fn is_in_data(&self) -> bool {
        self.is_in_data
    }

    /// Says what the plan should have known. That stops the whole run, which is then planned again.
    pub fn missing(self, what: String) -> Self {
        Self { missed: Some(what.into()), ..self }
    }

    pub fn missed(&self) -> Option<&str> {
        self.missed.as_deref()
    }

    /// Names the step that failed, unless the error came from an earlier one.
    pub fn in_step(self, step: &str) -> Self {
        match self.is_placed {
            true => self,
            false => Self {
                message: format!("{step}: {}", self.message).into(),
                is_placed: true,
                ..self
            },
        }
    }

    pub fn is_placed(&self) -> bool {
        self.is_placed
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::of_arrow(&error)
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        match error.find_root() {
            DataFusionError::External(inner) => {
                inner.downcast_ref().cloned().unwrap_or_else(|| Self::new(inner))
            }
            DataFusionError::ArrowError(inner, _) => Self::of_arrow(inner),
            root => Self::new(root.message()),
        }
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        DataFusionError::External(Box::new(error))
    }
}
