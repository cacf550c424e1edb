//! Decodes some rows of some columns.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use ::parquet::arrow::arrow_reader::{
    ParquetRecordBatchReader, RowGroups, RowSelection, RowSelector,
};
use ::parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use ::parquet::column::page::{PageIterator, PageReader};
use ::parquet::errors::ParquetError;
use ::parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use ::parquet::schema::types::{SchemaDescriptor, Type};
use arrow::array::{ArrayRef, RecordBatch};
use itertools::{Either, Itertools};

use super::Footer;
use super::coded::Coded;
use super::pages::Pages;
use crate::error::{Error, Result, guarded};
use crate::source::{BLOCK_ROWS, Block, Blocks, block_sizes};

/// Some rows of a file, and the row groups that hold them.
pub(super) struct Scan {
    pub pages: Pages,
    pub footer: Footer,
    pub groups: Vec<(usize, Range<u64>)>,
    pub rows: Range<u64>,
}

impl Scan {
    /// A damaged column fails alone: each that is not `decoded` is given a decoder of its own.
    pub fn blocks(
        &self,
        columns: &[usize],
        decoded: HashMap<usize, Vec<ArrayRef>>,
    ) -> Blocks<'static> {
        let start = |column| match decoded.get(column) {
            Some(arrays) => Either::Left(Vec::clone(arrays).into_iter().map(Ok)),
            None => Either::Right(self.arrays(*column)),
        };
        let mut columns = columns.iter().map(start).collect_vec();
        Box::new(block_sizes(self.rows.end - self.rows.start).map(move |rows| {
            Ok(Block { rows, columns: columns.iter_mut().filter_map(Iterator::next).collect() })
        }))
    }

    /// One array for each block. After an error, every later one is that error.
    fn arrays(&self, column: usize) -> impl Iterator<Item = Result<ArrayRef>> + Send + use<> {
        let mut decoder = guarded(|| match self.coded(column) {
            Some(coded) => Ok(Either::Left(coded)),
            None => self.decoder(&[column]).map(Either::Right),
        });
        let path = self.pages.handle.file.path.clone();
        let field = self.footer.schema().fields()[column].clone();
        block_sizes(self.rows.end - self.rows.start).map(move |rows| {
            let array = match &mut decoder {
                Ok(Either::Left(coded)) => guarded(|| coded.next(rows)),
                Ok(Either::Right(any)) => next(any, 1, rows).map(|batch| batch.column(0).clone()),
                Err(cause) => Err(cause.clone()),
            };
            array.map_err(|cause| {
                let name = field.name().escape_debug();
                let error =
                    Error::new(format!("{path}, column `{name}`: cannot decode it: {cause}"));
                decoder = Err(cause);
                error
            })
        })
    }

    fn coded(&self, column: usize) -> Option<Coded> {
        let Self { pages, footer, groups, rows } = self;
        (*rows == (groups.first()?.1.start..groups.last()?.1.end)).then_some(())?;
        let leaf = footer.leaves(column).next()?;
        let chunks = groups.iter().map(|(group, rows)| {
            (footer.metadata().row_group(*group).column(leaf), (rows.end - rows.start) as usize)
        });
        Coded::new(pages, chunks, footer.schema().field(column).data_type())
    }

    /// Every block of each of these columns, which are in the file's order.
    pub fn whole(&self, columns: &[usize]) -> Result<Vec<(usize, Vec<ArrayRef>)>, String> {
        let mut decoder = guarded(|| self.decoder(columns))?;
        let sizes = block_sizes(self.rows.end - self.rows.start);
        let batches: Vec<_> =
            sizes.map(|rows| next(&mut decoder, columns.len(), rows)).try_collect()?;
        let arrays = |at| batches.iter().map(|batch| batch.column(at).clone()).collect();
        Ok(columns.iter().enumerate().map(|(at, &column)| (column, arrays(at))).collect())
    }

    /// The library's own builder would go through all of the file's columns to find these.
    fn decoder(&self, columns: &[usize]) -> Result<ParquetRecordBatchReader, ParquetError> {
        let Self { footer, groups, rows, .. } = self;
        let roots = footer.parquet_schema().root_schema().get_fields();
        let roots = columns.iter().map(|column| roots[*column].clone()).collect();
        let stored = Type::group_type_builder("schema").with_fields(roots).build()?;
        let fields = columns.iter().map(|column| footer.schema().fields()[*column].clone());
        let levels = parquet_to_arrow_field_levels(
            &SchemaDescriptor::new(Arc::new(stored)),
            ProjectionMask::all(),
            Some(&fields.collect()),
        )?;
        let leaves = columns.iter().flat_map(|column| footer.leaves(*column)).collect();
        let (projected, length) =
            (Projected { scan: self, leaves }, (rows.end - rows.start) as usize);
        let skipped = groups.first().map_or(0, |(_, first)| rows.start - first.start) as usize;
        let selection = (length < projected.num_rows()).then(|| {
            RowSelection::from(vec![RowSelector::skip(skipped), RowSelector::select(length)])
        });
        let batch_rows = BLOCK_ROWS.min(length);
        ParquetRecordBatchReader::try_new_with_row_groups(
            &levels, &projected, batch_rows, selection,
        )
    }
}

fn next(
    decoder: &mut ParquetRecordBatchReader,
    columns: usize,
    rows: usize,
) -> Result<RecordBatch, String> {
    let batch = guarded(|| decoder.next().transpose())?;
    let batch = batch.filter(|batch| (batch.num_columns(), batch.num_rows()) == (columns, rows));
    batch.ok_or_else(|| "it has other rows than the footer says".into())
}

/// A scan's row groups, as if they had only some of their stored columns.
struct Projected<'a> {
    scan: &'a Scan,
    leaves: Vec<usize>,
}

impl RowGroups for Projected<'_> {
    fn num_rows(&self) -> usize {
        self.row_groups().map(|group| group.num_rows() as usize).sum()
    }

    fn column_chunks(&self, at: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        let (Scan { pages, footer, groups, .. }, leaf) = (self.scan, self.leaves[at]);
        let (pages, metadata) = (pages.clone(), footer.metadata().clone());
        Ok(Box::new(Chunks(groups.clone().into_iter().map(move |(group, rows)| {
            pages.of(metadata.row_group(group).column(leaf), (rows.end - rows.start) as usize)
        }))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.scan.groups.iter().map(|(group, _)| self.metadata().row_group(*group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.scan.footer.metadata()
    }
}

/// One stored column's pages, a row group at a time.
struct Chunks<I>(I);

type Chunk = Result<Box<dyn PageReader>, ParquetError>;

impl<I: Iterator<Item = Chunk>> Iterator for Chunks<I> {
    type Item = Chunk;

    fn next(&mut self) -> Option<Chunk> {
        self.0.next()
    }
}

impl<I: Iterator<Item = Chunk> + Send> PageIterator for Chunks<I> {}
