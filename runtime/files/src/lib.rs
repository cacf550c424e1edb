//! Everything behind the `read` and `write` steps.
//!
//! [`describe`] looks at a whole input once, at compile time, and settles its dialect, its types and its
//! pieces. The [`Source`] that it returns is plain data, from which any thread or worker can read any piece.
//! A [`Writer`] makes a file that appears whole or not at all. Paths may be local or `s3://`.

mod cell;
mod columns;
mod csv;
mod error;
mod format;
mod ipc;
mod json;
mod libsvm;
mod lines;
mod options;
mod parquet;
mod recent;
mod source;
mod storage;
mod stream;
mod text;
mod write;

pub use columns::cast_batch;
pub use error::Error;
pub use format::Format;
pub use options::ReadOptions;
pub use recent::forget_opened;
pub use source::{BLOCK_ROWS, Block, Source, describe};
pub use storage::{Folder, Listing, Root, is_device, matches, resolved, write_whole};
pub use stream::{Stream, as_read};
pub use write::{WriteOptions, Writer, Written};
