//! The least and greatest value of a column in a piece, from the row groups' statistics.

use std::sync::Arc;

use ::parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use ::parquet::file::statistics::Statistics;
use arrow::datatypes::DataType;

use super::{Footer, Pages, overlapping};
use crate::error::Error;
use crate::recent::Recent;
use crate::source::Piece;
use crate::storage::FileId;

/// For each of `columns`, which are read as the given types, its range as stored integers.
pub(crate) fn ranges(
    file: &FileId,
    piece: &Piece,
    columns: &[(usize, &DataType)],
) -> Option<Vec<Option<(i64, i64)>>> {
    use DataType::{Date32, Decimal128, Int8, Int16, Int32, Int64};
    static STATISTICS: Recent<(FileId, Vec<usize>), Arc<ParquetMetaData>> = Recent::new();
    let handle = file.open().ok()?;
    let footer = Footer::of(&handle).ok()?;
    let leaves: Vec<usize> =
        columns.iter().map(|(at, _)| footer.leaves(*at).next()).collect::<Option<_>>()?;
    let load = || {
        let options = ParquetMetaDataOptions::new()
            .with_column_stats_policy(ParquetStatisticsPolicy::skip_except(&leaves))
            .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
        let reader = ParquetMetaDataReader::new().with_metadata_options(Some(options));
        let loaded = reader.parse_and_finish(&Pages::unfetched(handle));
        loaded.map(Arc::new).map_err(|error| Error::new(error.to_string()))
    };
    let metadata = STATISTICS.get((file.clone(), leaves.clone()), load).ok()?;
    let groups = overlapping(&footer, &piece.range);
    let range = |(&(column, read_as), &leaf): (&(usize, &DataType), &usize)| {
        let is_signed = matches!(read_as, Int8 | Int16 | Int32 | Int64 | Date32 | Decimal128(..));
        (is_signed && footer.schema().field(column).data_type() == read_as).then_some(())?;
        groups.iter().try_fold((i64::MAX, i64::MIN), |(least, greatest), (group, _)| {
            let (low, high) = match metadata.row_groups().get(*group)?.column(leaf).statistics()? {
                Statistics::Int32(own) => (i64::from(*own.min_opt()?), i64::from(*own.max_opt()?)),
                Statistics::Int64(own) => (*own.min_opt()?, *own.max_opt()?),
                _ => return None,
            };
            Some((least.min(low), greatest.max(high)))
        })
    };
    Some(columns.iter().zip(&leaves).map(range).collect())
}
