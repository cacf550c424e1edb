//! Aggregates with a small summary, over a frame that moves. A frame's summary is merged from two:
//! its rows before a pivot, which are added up backwards, and those from the pivot on. So a row is
//! added twice at most, and never taken out.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::ops::Range;

use arrow::array::ArrayRef;
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;
use itertools::Itertools;

pub trait Figure: Debug + Send + Sync + Sized + 'static {
    /// Its default is that of no rows.
    type Summary: Copy + Debug + Default + Send + Sync;

    /// Gives one row's summary. `values` has an array for each argument.
    fn of_row(&self, values: &[ArrayRef]) -> Result<impl Fn(usize) -> Self::Summary + use<Self>>;

    fn merge(&self, first: Self::Summary, second: Self::Summary) -> Self::Summary;

    fn results(&self, summaries: &[Self::Summary]) -> Result<ArrayRef>;

    /// The result for each of some ranges of the rows. Their starts and their ends never fall.
    fn of_frames(&self, values: &[ArrayRef], frames: &[Range<usize>]) -> Result<ArrayRef> {
        let (of_row, mut halves) = (self.of_row(values)?, Halves::default());
        self.results(&frames.iter().map(|frame| halves.over(frame, self, &of_row)).collect_vec())
    }
}

#[derive(Debug, Default)]
struct Halves<S> {
    /// `before[n]` is of the n rows before the pivot.
    before: Vec<S>,
    /// Of the rows from the pivot to the end.
    after: S,
    pivot: usize,
    end: usize,
}

impl<S: Copy + Default> Halves<S> {
    #[inline]
    fn over(
        &mut self,
        frame: &Range<usize>,
        figure: &impl Figure<Summary = S>,
        of_row: impl Fn(usize) -> S,
    ) -> S {
        if frame.start > self.pivot || frame.start >= self.end {
            let mut all = S::default();
            self.before.clear();
            self.before.push(all);
            for row in frame.clone().rev() {
                all = figure.merge(of_row(row), all);
                self.before.push(all);
            }
            (self.after, self.pivot, self.end) = (S::default(), frame.end, frame.end);
        }
        for row in self.end..frame.end {
            self.after = figure.merge(self.after, of_row(row));
        }
        self.end = frame.end;
        figure.merge(self.before[self.pivot - frame.start], self.after)
    }
}

/// A [`Figure`] for DataFusion's windows.
#[derive(Debug)]
pub struct Queue<F: Figure> {
    figure: F,
    rows: VecDeque<F::Summary>,
    /// How many rows have left.
    gone: usize,
    halves: Halves<F::Summary>,
}

impl<F: Figure> Queue<F> {
    pub fn new(figure: F) -> Self {
        Self { figure, rows: VecDeque::new(), gone: 0, halves: Halves::default() }
    }
}

impl<F: Figure> Accumulator for Queue<F> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.rows.extend((0..values[0].len()).map(self.figure.of_row(values)?));
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.rows.drain(..values[0].len());
        self.gone += values[0].len();
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let frame = self.gone..self.gone + self.rows.len();
        let summary = self.halves.over(&frame, &self.figure, |row| self.rows[row - self.gone]);
        ScalarValue::try_from_array(&self.figure.results(&[summary])?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a frame has no state")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("frames are not merged")
    }

    fn size(&self) -> usize {
        let held = self.rows.capacity() + self.halves.before.capacity();
        size_of::<Self>() + held * size_of::<F::Summary>()
    }
}
