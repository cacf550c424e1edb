//! The `k` columns that leave the least squared error, from a Gram matrix.
//!
//! A node has chosen some columns, and holds the products of its candidates once the chosen ones are
//! projected out. It puts the candidates in order, the least useful first. Its `i`th child chooses
//! candidate `i` and keeps those before it, so no subset under that child does better than all of
//! those together, and one Cholesky factor gives that bound for every child.

use std::time::Instant;

use crate::branch::{self, Found, Tree};
use crate::design::Unfit;
use crate::gram::Gram;
use crate::vectorized;

/// A column that the chosen ones explain to within this share of its variance adds nothing.
const LEAST_PIVOT: f64 = 1e-11;
/// Fits that leave less than this share of the target's variance are equally perfect.
const LEAST_ERROR: f64 = 1e-14;

/// Mean squared errors, when time ran out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unproved {
    /// Infinite if no subset had been reached.
    pub best: f64,
    pub bound: f64,
}

pub struct Subsets {
    root: Level,
    variance: f64,
}

impl Subsets {
    /// The last feature of `gram` is the target. The fit has an intercept.
    pub fn new(gram: &Gram) -> Result<Self, Unfit> {
        let width = gram.width() - 1;
        let (matrix, (side, total)) = (gram.square(width)?, gram.target());
        let unit = |squares: f64| if squares > 0.0 { squares.sqrt().recip() } else { 0.0 };
        let scales: Vec<f64> = (0..width).map(|j| unit(matrix[(j, j)])).collect();
        let entry = |i: usize, j: usize| matrix[(i, j)] * scales[i] * scales[j];
        let root = Level {
            columns: (0..width as u32).collect(),
            products: (0..width * width).map(|at| entry(at / width, at % width)).collect(),
            side: side.iter().zip(&scales).map(|(x, scale)| x * scale * unit(total)).collect(),
            error: 1.0,
            floors: Vec::new(),
        };
        Ok(Self { root, variance: total / gram.weight })
    }

    /// The columns, rising; all of them if there are no more than `k`.
    pub fn best(&self, k: usize, deadline: Option<Instant>) -> Result<Vec<u32>, Unproved> {
        if k >= self.root.columns.len() {
            return Ok(self.root.columns.clone());
        }
        let tree = OfSize { root: &self.root, k };
        let range = (f64::NEG_INFINITY, worth(0.0));
        let best = branch::search(&tree, Choice { at: 0, column: 0 }, range, deadline);
        if let Some(bound) = best.unproved {
            let [best, bound] = [best.value, bound].map(|value| -value * self.variance);
            return Err(Unproved { best, bound });
        }
        let mut columns: Vec<u32> =
            best.path.iter().flatten().skip(1).map(|choice| choice.column).collect();
        columns.sort_unstable();
        Ok(columns)
    }
}

fn worth(error: f64) -> f64 {
    -error.max(LEAST_ERROR)
}

/// How much of the error a column takes away, from its products with itself and the target.
#[inline(always)]
fn gain(square: f64, side: f64) -> f64 {
    if square > LEAST_PIVOT { side * side / square } else { 0.0 }
}

/// The factor that makes a column's products those of a unit vector, or zeros if it adds nothing.
#[inline(always)]
fn inverse_length(square: f64) -> f64 {
    if square > LEAST_PIVOT { square.sqrt().recip() } else { 0.0 }
}

/// What is left of some candidates and of the target. Everything began with unit variance.
#[derive(Clone, Default)]
struct Level {
    columns: Vec<u32>,
    /// Square, row after row.
    products: Vec<f64>,
    side: Vec<f64>,
    error: f64,
    /// The error with each candidate and all those before it.
    floors: Vec<f64>,
}

#[derive(Default)]
struct Scratch {
    /// One for each depth.
    levels: Vec<Level>,
    spare: Level,
    squares: Vec<f64>,
    numbers: Vec<f64>,
    order: Vec<usize>,
}

impl Level {
    #[inline(always)]
    fn row(&self, i: usize) -> &[f64] {
        &self.products[i * self.side.len()..][..self.side.len()]
    }

    #[inline(always)]
    fn squares(&self, into: &mut Vec<f64>) {
        into.clear();
        into.extend(self.products.iter().step_by(self.side.len() + 1));
    }

    /// Becomes the child of `parent` that chooses candidate `at`.
    #[inline(always)]
    fn descend(&mut self, parent: &Level, at: usize) {
        let chosen = parent.row(at);
        let inverse = inverse_length(chosen[at]).powi(2);
        self.columns.clear();
        self.columns.extend(&parent.columns[..at]);
        self.error = parent.error - gain(chosen[at], parent.side[at]);
        self.side.clear();
        self.products.clear();
        for i in 0..at {
            let share = chosen[i] * inverse;
            self.side.push(parent.side[i] - share * parent.side[at]);
            let pairs = parent.row(i)[..at].iter().zip(chosen);
            self.products.extend(pairs.map(|(product, other)| product - share * other));
        }
    }
}

impl Scratch {
    /// Orders a level's candidates and finds its floors, by a Cholesky factor that always pivots on
    /// the least gain.
    #[inline(always)]
    fn arrange(&mut self, depth: usize) {
        let Self { levels, spare, squares, numbers: factor, order } = self;
        let level = &mut levels[depth];
        let (len, mut error) = (level.side.len(), level.error);
        level.squares(squares);
        spare.side.clone_from(&level.side);
        spare.floors.clear();
        factor.clear();
        order.clear();
        order.extend(0..len);
        for done in 0..len {
            // Of equal columns the later goes first, so that the earlier is the first to be chosen.
            let key = |at: usize| (gain(squares[order[at]], spare.side[order[at]]), !order[at]);
            let keyed = (done..len).map(|at| (key(at), at));
            let least = keyed.reduce(|least, next| if next.0 < least.0 { next } else { least });
            let Some(((gained, _), at)) = least else { break };
            order.swap(done, at);
            error -= gained;
            spare.floors.push(error);

            let pivot = order[done];
            factor.extend_from_slice(level.row(pivot));
            let (earlier, column) = factor.split_at_mut(done * len);
            for other in earlier.chunks_exact(len) {
                let share = other[pivot];
                column.iter_mut().zip(other).for_each(|(x, other)| *x -= share * other);
            }
            let inverse = inverse_length(squares[pivot]);
            let along = spare.side[pivot] * inverse;
            for ((x, square), side) in column.iter_mut().zip(&mut *squares).zip(&mut spare.side) {
                *x *= inverse;
                *square -= *x * *x;
                *side -= *x * along;
            }
        }
        spare.columns.clear();
        spare.side.clear();
        spare.products.clear();
        for &i in order.iter() {
            spare.columns.push(level.columns[i]);
            spare.side.push(level.side[i]);
            let row = level.row(i);
            spare.products.extend(order.iter().map(|&j| row[j]));
        }
        spare.error = level.error;
        std::mem::swap(level, spare);
    }
}

/// A candidate, by its place in the parent's level.
#[derive(Clone, Copy)]
struct Choice {
    at: usize,
    column: u32,
}

struct OfSize<'a> {
    root: &'a Level,
    k: usize,
}

impl Tree for OfSize<'_> {
    type Node = Choice;
    type Value = f64;
    type Scratch = Scratch;

    fn enter(&self, scratch: &mut Scratch, path: &[Choice]) {
        let depth = path.len() - 1;
        if scratch.levels.len() == depth {
            scratch.levels.push(Level::default());
        }
        vectorized!({
            match &mut scratch.levels[..=depth] {
                [.., parent, level] => level.descend(parent, path[depth].at),
                root => root[0].clone_from(self.root),
            }
            if self.k - depth > 2 {
                scratch.arrange(depth);
            }
        })
    }

    fn expand(&self, scratch: &mut Scratch, found: &mut Found<Self>) -> usize {
        let depth = found.path().len() - 1;
        let Scratch { levels, squares, numbers: gains, .. } = scratch;
        let (level, wanted) = (&levels[depth], self.k - depth);
        let len = level.side.len();
        let choice = |at: usize| Choice { at, column: level.columns[at] };
        if wanted > 2 {
            for at in (wanted - 1..len).rev() {
                found.branch(worth(level.floors[at]), choice(at));
            }
            return 100 + len.pow(3) / 4;
        }
        // The last two levels are cheaper to try than to bound.
        level.squares(squares);
        vectorized!(for at in 0..len {
            let error = level.error - gain(squares[at], level.side[at]);
            if wanted == 1 {
                found.offer(worth(error), &[choice(at)]);
                continue;
            }
            let (inverse, along) = (inverse_length(squares[at]).powi(2), level.side[at]);
            let others = level.row(at)[..at].iter().zip(&*squares).zip(&level.side);
            gains.clear();
            gains.extend(others.map(|((product, square), side)| {
                gain(square - product * inverse * product, side - product * inverse * along)
            }));
            for (other, gain) in gains.iter().enumerate() {
                if found.admits(worth(error - gain)) {
                    found.offer(worth(error - gain), &[choice(at), choice(other)]);
                }
            }
        });
        50 + len * len
    }
}
