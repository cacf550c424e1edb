//! What a gather needs of memory, known before it loads its rows: its operator is asked again, with
//! the rows counted and a few blocks measured.

use std::sync::Mutex;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use itertools::Itertools;
use sheaf_compiler::{Cost, Shape};
use sheaf_steps::operator::{Block, Error, Member, Result, Runner, bytes_of};

use super::budget::Grant;
use super::lock;

/// A group's rows, and an average row of each input.
#[derive(Clone)]
pub struct Measured {
    pub rows: usize,
    sampled: usize,
    inputs: Vec<Amount>,
}

#[derive(Clone, Copy, Default)]
struct Amount {
    numbers: usize,
    bytes: usize,
}

impl Measured {
    pub fn of(rows: usize) -> Self {
        Self { rows, sampled: 0, inputs: Vec::new() }
    }

    pub fn add(&mut self, block: &Block) {
        self.sampled += block.rows;
        self.inputs.resize(block.inputs.len(), Amount::default());
        for (amount, columns) in self.inputs.iter_mut().zip(&block.inputs) {
            for column in columns.iter() {
                amount.numbers += numbers_in(&column.array);
                amount.bytes += bytes_of(&column.array);
            }
        }
    }

    fn shape_of(&self, inputs: impl Iterator<Item = usize>) -> Shape {
        let amounts = inputs.filter_map(|input| self.inputs.get(input));
        let (numbers, bytes) = amounts.fold((0, 0), |(n, b), one| (n + one.numbers, b + one.bytes));
        Shape {
            rows: self.rows as f64,
            width: numbers as f64 / self.sampled.max(1) as f64,
            number_bytes: bytes as f64 / numbers.max(1) as f64,
        }
    }

    pub fn shape(&self) -> Shape {
        self.shape_of(0..self.inputs.len())
    }

    /// The peak bytes of one call. With `keys`, the rows are held twice while they are sorted by
    /// key, and then a key is fitted at a time.
    pub fn need(
        &self,
        runner: &Runner,
        members: &[Member],
        keys: Option<usize>,
        classes: usize,
    ) -> f64 {
        let groups = keys.unwrap_or(1).max(1) as f64;
        let cost = |member: &Member| {
            let shape = self.shape_of(member.inputs.iter().copied());
            (runner.need)(member.settings, Shape { rows: (shape.rows / groups).max(1.0), ..shape })
        };
        let (mut once, mut each) = (0.0_f64, 0.0);
        for family in members.chunk_by(|a, b| a.family == b.family) {
            let costs = family.iter().map(cost).collect_vec();
            let own = |cost: &Cost| cost.bytes_each * cost.lanes(classes);
            once = costs.iter().map(|cost| cost.bytes).fold(once, f64::max);
            each += costs.iter().map(own).fold(0.0, f64::max);
        }
        let sorting = keys.map_or(0.0, |_| 2.0 * self.shape().bytes() + 12.0 * self.rows as f64);
        sorting + once + each
    }
}

/// Those of a sparse vector are its entries.
fn numbers_in(array: &ArrayRef) -> usize {
    match array.data_type() {
        DataType::List(_) => array.as_list::<i32>().offsets().lengths().sum(),
        DataType::LargeList(_) => array.as_list::<i64>().offsets().lengths().sum(),
        DataType::FixedSizeList(_, width) => array.len() * *width as usize,
        _ => array.len(),
    }
}

/// The memory of one attempt at a gather's task.
pub struct Claim<'a> {
    limit: usize,
    /// With the bytes that it must wait for before it is tried again.
    grant: Mutex<(Grant<'a>, Option<usize>)>,
}

impl<'a> Claim<'a> {
    pub fn new(grant: Grant<'a>, limit: usize) -> Self {
        Self { limit, grant: Mutex::new((grant, None)) }
    }

    /// Fails if so many bytes can never be had, or if the attempt must be put off until they can.
    pub fn raise(&self, bytes: f64, rows: usize) -> Result<()> {
        if bytes > self.limit as f64 {
            return Err(Error::new(format!(
                "{rows} rows need about {} of memory, and the limit is {}; \
                 raise `--memory`, or take a `sample`",
                spelled(bytes * 1.02, f64::ceil),
                spelled(self.limit as f64, f64::round)
            )));
        }
        let (grant, awaited) = &mut *lock(&self.grant);
        if awaited.is_none() && !grant.grow_to(bytes as usize) {
            *awaited = Some(bytes as usize);
        }
        awaited.map_or(Ok(()), |_| Err(Error::new("other tasks hold the memory")))
    }

    pub fn awaited(&self) -> Option<usize> {
        lock(&self.grant).1
    }
}

/// As `--memory` takes it, to about three digits.
fn spelled(bytes: f64, round: fn(f64) -> f64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB")];
    let (size, unit) = units.into_iter().find(|(size, _)| bytes >= *size).unwrap_or((1e3, "kB"));
    let places = if bytes < 100.0 * size { 10.0 } else { 1.0 };
    format!("{}{unit}", round(bytes / size * places) / places)
}
