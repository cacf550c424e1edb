//! How long an exact search may take to prove its answer.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sheaf_compiler::{Lowered, Lowering, Param, Type};

use crate::operator::Error;

pub const PARAM: Param = Param::optional(
    "timeout",
    Type::POSITIVE,
    "null",
    "seconds, after which the variant fails with the best value found and the bound",
);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Timeout(Option<f64>);

impl Timeout {
    pub fn read(cx: &Lowering) -> Lowered<Self> {
        cx.arg(PARAM.name).map(Self)
    }

    /// The deadline of a search that starts now.
    pub fn start(self) -> Option<Instant> {
        Instant::now().checked_add(Duration::try_from_secs_f64(self.0?).ok()?)
    }

    /// `progress` gives the best value so far, and the bound.
    pub fn expired(self, progress: &str) -> Error {
        let seconds = self.0.unwrap_or_default();
        // Under `by:` too it fails the variant, and not just one group.
        Error::in_data(format!(
            "no answer was proved within the `timeout` of {seconds} s: {progress}"
        ))
    }
}
