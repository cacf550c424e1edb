//! Sorts rows into a window's partitions, and evaluates its calls on all threads.
//!
//! Rows that would not fit in memory are dealt into passes by their partition, and read again for
//! each pass.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array, new_empty_array};
use arrow::compute::{SortColumn, cast, filter_record_batch, partition};
use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use rayon::prelude::*;

use super::super::ordering::{hashes, joined, order, take_all};
use super::{Window, block, quick};
use crate::operator::{BLOCK_ROWS, Result, Rows, batch_of, compact, held_bytes};

/// Sorting holds this many copies of a row, and these many bytes besides.
const COPIES: usize = 4;
const ROW_BYTES: usize = 48;

pub struct Table<'a> {
    rows: &'a dyn Rows,
    schema: SchemaRef,
    /// What sorting all of the rows at once would take.
    bytes: usize,
    passes: u8,
}

/// Whole partitions, in order. Their ranges count from the first row.
pub struct Partitions {
    pub rows: RecordBatch,
    pub ranges: Vec<Range<usize>>,
    /// The values that each partition is ordered by.
    pub keys: Vec<ArrayRef>,
}

impl<'a> Table<'a> {
    pub fn new(rows: &'a dyn Rows, memory: usize) -> Result<Self> {
        let first = block(rows, 0)?;
        let bytes = first.columns().iter().map(|column| held_bytes(&compact(column)));
        let row_bytes = COPIES * bytes.sum::<usize>() / first.num_rows().max(1) + ROW_BYTES;
        let bytes = rows.at_most() * row_bytes;
        let passes = bytes.div_ceil(memory.max(1)).clamp(1, 255) as u8;
        Ok(Self { rows, schema: first.schema(), bytes, passes })
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// For each of some calls that sort alike: its results, and each row's place in them.
    pub fn evaluate(&self, windows: &[&Window]) -> Result<Vec<[ArrayRef; 2]>> {
        let passes = if windows[0].physical.partition_by().is_empty() { 1 } else { self.passes };
        self.rows.hold(&|_| self.bytes as f64 / f64::from(passes))?;
        let dealt = if passes > 1 { Some(self.deal(windows[0], passes)?) } else { None };
        let mut results = windows.iter().map(|w| vec![new_empty_array(&w.data_type)]).collect_vec();
        let (mut places, mut done) = (Vec::new(), 0);
        for pass in 0..passes {
            let (order, parts) = sort(self.read(dealt.as_deref(), pass)?, windows[0])?;
            let all = dealt.iter().flatten().flatten();
            let own: Vec<usize> = all.clone().positions(|own| *own == pass).collect();
            places.resize(all.count().max(order.len()), 0);
            for (&row, place) in order.values().iter().zip(done..) {
                places[own.get(row as usize).map_or(row as usize, |row| *row)] = place;
            }
            done += order.len() as u32;
            for (window, results) in windows.iter().zip(&mut results) {
                let made = parts.par_iter().map(|part| Ok(compact(&of_partitions(window, part)?)));
                results.extend(made.collect::<Result<Vec<_>>>()?);
            }
        }
        let places: ArrayRef = Arc::new(UInt32Array::from(places));
        results.into_par_iter().map(|parts| Ok([joined(&parts)?, places.clone()])).collect()
    }

    /// For each block, each row's pass.
    fn deal(&self, window: &Window, passes: u8) -> Result<Vec<Vec<u8>>> {
        let of_block = |index| {
            let rows = block(self.rows, index)?;
            let hashes = hashes(&window.partition_keys(&rows)?, rows.num_rows())?;
            Ok(hashes.iter().map(|hash| (hash % u64::from(passes)) as u8).collect())
        };
        (0..self.rows.blocks()).into_par_iter().map(of_block).collect()
    }

    fn read(&self, dealt: Option<&[Vec<u8>]>, pass: u8) -> Result<RecordBatch> {
        let of_block = |index: usize| {
            let rows = block(self.rows, index)?;
            let Some(dealt) = dealt else { return Ok(rows) };
            let is_own =
                BooleanArray::new(dealt[index].iter().map(|own| *own == pass).collect(), None);
            let rows = filter_record_batch(&rows, &is_own)?;
            batch_of(rows.columns().iter().map(compact).collect(), rows.num_rows())
        };
        let blocks: Vec<Result<_>> =
            (0..self.rows.blocks()).into_par_iter().map(of_block).collect();
        let blocks: Vec<RecordBatch> = blocks.into_iter().try_collect()?;
        let column = |at| joined(&blocks.iter().map(|rows| rows.column(at).clone()).collect_vec());
        let columns = (0..self.schema.fields().len()).into_par_iter().map(column);
        batch_of(columns.collect::<Result<_>>()?, blocks.iter().map(RecordBatch::num_rows).sum())
    }
}

/// The ranges of equal rows.
pub fn runs(keys: &[ArrayRef], rows: usize) -> Result<Vec<Range<usize>>> {
    match keys {
        [] => Ok((rows > 0).then_some(0..rows).into_iter().collect()),
        _ => Ok(partition(keys)?.ranges()),
    }
}

/// The rows' order, and the sorted rows in parts of about a block.
fn sort(rows: RecordBatch, window: &Window) -> Result<(UInt32Array, Vec<Partitions>)> {
    let keys = window.partition_keys(&rows)?.into_iter();
    let mut keys = keys.map(|values| SortColumn { values, options: None }).collect_vec();
    let partitioning = keys.len();
    keys.extend(window.physical.order_by_columns(&rows)?);
    let order = order(&keys, rows.num_rows())?;

    // Most keys are columns, and are moved only once.
    let mut columns = rows.columns().to_vec();
    let mut place = |key: SortColumn| {
        columns.iter().position(|column| Arc::ptr_eq(column, &key.values)).unwrap_or_else(|| {
            columns.push(key.values);
            columns.len() - 1
        })
    };
    let places = keys.into_iter().map(&mut place).collect_vec();
    let mut columns = take_all(&columns, &order)?;
    let keys = places.into_iter().map(|at| columns[at].clone()).collect_vec();
    columns.truncate(rows.num_columns());
    let rows = batch_of(columns, rows.num_rows())?;

    let ranges = runs(&keys[..partitioning], rows.num_rows())?;
    let parts =
        ranges.chunk_by(|a, b| a.start / BLOCK_ROWS == b.start / BLOCK_ROWS).map(|ranges| {
            let (first, end) = (ranges[0].start, ranges[ranges.len() - 1].end);
            Partitions {
                rows: rows.slice(first, end - first),
                ranges: ranges.iter().map(|range| range.start - first..range.end - first).collect(),
                keys: keys[partitioning..]
                    .iter()
                    .map(|key| key.slice(first, end - first))
                    .collect(),
            }
        });
    Ok((order, parts.collect()))
}

fn of_partitions(window: &Window, part: &Partitions) -> Result<ArrayRef> {
    let typed = |array: ArrayRef| match array.data_type() {
        same if *same == window.data_type => Ok(array),
        _ => Ok(cast(&array, &window.data_type)?),
    };
    if let Some(results) = quick::evaluate(window, part)? {
        return typed(results);
    }
    let one = |range: &Range<usize>| {
        typed(window.physical.evaluate(&part.rows.slice(range.start, range.len()))?)
    };
    joined(&part.ranges.iter().map(one).collect::<Result<Vec<_>>>()?)
}
