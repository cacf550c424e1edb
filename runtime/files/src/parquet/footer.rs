//! A file's footer, which is parsed once for all its pieces.

use std::ops::{Deref, Range};
use std::sync::Arc;

use ::parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use ::parquet::errors::ParquetError;
use ::parquet::file::metadata::ParquetStatisticsPolicy;
use arrow::datatypes::{DataType, Field, Schema};
use itertools::Itertools;

use super::pages::Pages;
use crate::error::{Error, Result, guarded};
use crate::recent::Recent;
use crate::storage::{FileId, Handle};

#[derive(Clone)]
pub(super) struct Footer {
    metadata: ArrowReaderMetadata,
    /// For each column, how many stored columns come before it; and then how many there are.
    starts: Arc<[usize]>,
}

impl Footer {
    pub fn of(handle: &Handle) -> Result<Self> {
        static FOOTERS: Recent<FileId, Footer> = Recent::new();
        let path = &handle.file.path;
        let refuse = |cause| Error::new(format!("cannot read {path} as Parquet: {cause}"));
        FOOTERS.get(handle.file.clone(), || guarded(|| Self::load(handle)).map_err(refuse))
    }

    fn load(handle: &Handle) -> Result<Self, ParquetError> {
        let options = ArrowReaderOptions::new()
            .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
        let mut metadata =
            ArrowReaderMetadata::load(&Pages::unfetched(handle.clone()), options.clone())?;
        let mut rows = metadata.metadata().row_groups().iter().map(|group| group.num_rows());
        if rows.any(|rows| !(0..=i32::MAX.into()).contains(&rows)) {
            let cause = "a row group has an impossible number of rows";
            return Err(ParquetError::General(cause.into()));
        }
        let fields = metadata.schema().fields();
        if fields.iter().any(|field| decoded(field.data_type()) != *field.data_type()) {
            let retyped =
                |field: &Arc<Field>| Field::clone(field).with_data_type(decoded(field.data_type()));
            let wanted = Arc::new(Schema::new(fields.iter().map(retyped).collect_vec()));
            let whole = metadata.metadata().clone();
            metadata = ArrowReaderMetadata::try_new(whole, options.with_schema(wanted))
                .unwrap_or(metadata);
        }
        let stored = metadata.parquet_schema();
        let mut starts = vec![0; stored.root_schema().get_fields().len() + 1];
        (0..stored.num_columns())
            .for_each(|leaf| starts[stored.get_column_root_idx(leaf) + 1] += 1);
        (1..starts.len()).for_each(|column| starts[column] += starts[column - 1]);
        Ok(Self { metadata, starts: starts.into() })
    }

    /// The stored columns that make up a column.
    pub fn leaves(&self, column: usize) -> Range<usize> {
        self.starts[column]..self.starts[column + 1]
    }
}

impl Deref for Footer {
    type Target = ArrowReaderMetadata;

    fn deref(&self) -> &ArrowReaderMetadata {
        &self.metadata
    }
}

/// Text is decoded straight into views, which saves copying it.
fn decoded(stored: &DataType) -> DataType {
    match stored {
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Dictionary(_, values) => decoded(values),
        other => other.clone(),
    }
}
