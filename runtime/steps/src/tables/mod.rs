//! Steps over plain tables.

pub mod axes;
pub mod collect;
pub mod read;
pub mod select;
pub mod unite;
pub mod write;
