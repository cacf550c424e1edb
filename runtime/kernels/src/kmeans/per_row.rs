//! Figures that k-means keeps for every row, in memory or outside it.

use std::borrow::Cow;
use std::ops::{Deref, DerefMut, Range};

use bytemuck::{Pod, cast_slice, cast_slice_mut};

/// Room outside memory. A failure is the [`Source`](super::Source)'s to report.
pub trait Tape: Send + Sync {
    fn read(&self, offset: usize, into: &mut [u8]);

    fn write(&self, offset: usize, bytes: &[u8]);
}

/// The same number of values for each row.
pub struct PerRow<T> {
    width: usize,
    place: Place<T>,
}

enum Place<T> {
    Held(Vec<T>),
    Taped(Box<dyn Tape>),
}

/// Runs of rows that cover `rows`, short enough to be held at once.
pub fn windows(rows: usize) -> impl Iterator<Item = Range<usize>> {
    const ROWS: usize = 1 << 13;
    (0..rows).step_by(ROWS).map(move |first| first..rows.min(first + ROWS))
}

impl<T: Pod> PerRow<T> {
    pub fn new(source: &impl super::Source, rows: usize, width: usize, value: T) -> Self {
        let Some(tape) = source.tape(rows * width * size_of::<T>()) else {
            return Self { width, place: Place::Held(vec![value; rows * width]) };
        };
        for window in windows(rows * width) {
            tape.write(window.start * size_of::<T>(), cast_slice(&vec![value; window.len()]));
        }
        Self { width, place: Place::Taped(tape) }
    }

    pub fn get(&self, rows: Range<usize>) -> Cow<'_, [T]> {
        let places = rows.start * self.width..rows.end * self.width;
        match &self.place {
            Place::Held(all) => Cow::Borrowed(&all[places]),
            Place::Taped(tape) => Cow::Owned(read(&**tape, places)),
        }
    }

    /// The first value of a row.
    pub fn of(&self, row: usize) -> T {
        self.get(row..row + 1)[0]
    }

    pub fn edit(&mut self, rows: Range<usize>) -> Edit<'_, T> {
        let places = rows.start * self.width..rows.end * self.width;
        match &mut self.place {
            Place::Held(all) => Edit::Held(&mut all[places]),
            Place::Taped(tape) => {
                Edit::Copied(read(&**tape, places.clone()), &**tape, places.start)
            }
        }
    }
}

impl<T> Default for PerRow<T> {
    fn default() -> Self {
        Self { width: 0, place: Place::Held(Vec::new()) }
    }
}

fn read<T: Pod>(tape: &dyn Tape, places: Range<usize>) -> Vec<T> {
    let mut values = vec![T::zeroed(); places.len()];
    tape.read(places.start * size_of::<T>(), cast_slice_mut(&mut values));
    values
}

/// Some rows' values. A copy goes back to its tape when it is dropped.
pub enum Edit<'a, T: Pod> {
    Held(&'a mut [T]),
    Copied(Vec<T>, &'a dyn Tape, usize),
}

impl<T: Pod> Deref for Edit<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::Held(values) => values,
            Self::Copied(values, ..) => values,
        }
    }
}

impl<T: Pod> DerefMut for Edit<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Self::Held(values) => values,
            Self::Copied(values, ..) => values,
        }
    }
}

impl<T: Pod> Drop for Edit<'_, T> {
    fn drop(&mut self) {
        if let Self::Copied(values, tape, first) = self {
            tape.write(*first * size_of::<T>(), cast_slice(values));
        }
    }
}
