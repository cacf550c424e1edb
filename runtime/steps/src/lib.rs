//! The steps of the language, a file each: its signature, its lowering, then its operators.

#[macro_use]
pub mod operator;

mod advice;
pub mod expr;
mod features;
mod graphs;
mod linear;
pub mod load;
mod metrics;
pub mod model;
mod models;
pub mod programs;
mod registry;
mod results;
mod roles;
mod saved;
mod tables;
mod tally;
mod timeout;
mod values;

pub use metrics::METRICS;
pub use registry::Registry;
pub use results::score::contests as scores;
pub use saved::Saved;
