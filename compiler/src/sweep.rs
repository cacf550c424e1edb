//! Axes, and the values along them. Values are made on demand, so an axis may be counted, and
//! refused, without being expanded.

use std::cell::RefCell;

use crate::diagnostic::Span;
use crate::value::{Value, ValueKind};

#[derive(Clone, Debug)]
pub struct Axis {
    pub name: String,
    pub span: Span,
    pub runs: Vec<Run>,
    /// The index of each run's first value, and last of all the axis' length.
    starts: Vec<u64>,
    /// Values that a search put between the others. Their indices count down from the largest.
    added: RefCell<Vec<Value>>,
}

/// Consecutive values of an axis.
#[derive(Clone, Debug)]
pub enum Run {
    One { label: Option<String>, value: Value },
    Integers { first: i64, step: i64, count: u64 },
    Linear { first: f64, last: f64, count: u64 },
    Geometric { first: f64, last: f64, count: u64 },
    Subsets { of: Vec<Value>, size: usize },
    LeaveOneOut(Vec<Value>),
}

impl Axis {
    pub fn new(name: String, span: Span, runs: Vec<Run>) -> Self {
        let ends = runs.iter().scan(0u64, |end, run| {
            *end = end.saturating_add(run.count());
            Some(*end)
        });
        let starts = std::iter::once(0).chain(ends).collect();
        Self { name, span, runs, starts, added: RefCell::default() }
    }

    /// The index of a value that a search wants to try.
    pub fn add(&self, value: Value) -> u64 {
        let mut added = self.added.borrow_mut();
        let at = added.iter().position(|known| known.kind == value.kind).unwrap_or_else(|| {
            added.push(Value { span: self.span, ..value });
            added.len() - 1
        });
        u64::MAX - at as u64
    }

    pub fn count(&self) -> u64 {
        self.starts[self.runs.len()]
    }

    /// The value at `index`, and its label if it was given one.
    pub fn get(&self, index: u64) -> (Value, Option<&str>) {
        if let Some(value) = self.added.borrow().get((u64::MAX - index) as usize) {
            return (value.clone(), None);
        }
        let at = self.starts.partition_point(|start| *start <= index) - 1;
        let label = match &self.runs[at] {
            Run::One { label, .. } => label.as_deref(),
            _ => None,
        };
        (self.runs[at].get(index - self.starts[at], self.span), label)
    }
}

impl Run {
    pub fn count(&self) -> u64 {
        match self {
            Run::One { .. } => 1,
            Run::Integers { count, .. }
            | Run::Linear { count, .. }
            | Run::Geometric { count, .. } => *count,
            Run::Subsets { of, size } => choose(of.len(), *size),
            Run::LeaveOneOut(of) => of.len() as u64,
        }
    }

    pub fn get(&self, index: u64, span: Span) -> Value {
        let share = |count: u64| index as f64 / (count - 1).max(1) as f64;
        let kind = match self {
            Run::One { value, .. } => return value.clone(),
            Run::Integers { first, step, .. } => {
                ValueKind::Int(first.wrapping_add(step.wrapping_mul(index as i64)))
            }
            Run::Linear { first, last, count } => {
                // In halves, since the distance between two numbers may be too large to be one.
                let value = 2.0 * (first / 2.0 + (last / 2.0 - first / 2.0) * share(*count));
                ValueKind::Float(tidy(value, first.abs().max(last.abs())))
            }
            Run::Geometric { first, last, count } => {
                let exponent = first.log10() + (last.log10() - first.log10()) * share(*count);
                let value = 10f64.powf(exponent).min(f64::MAX);
                ValueKind::Float(tidy(value, value))
            }
            Run::Subsets { of, size } => return Value::list(subset(of, *size, index), span),
            Run::LeaveOneOut(of) => {
                let kept = of.iter().enumerate().filter(|(at, _)| *at as u64 != index);
                return Value::list(kept.map(|(_, value)| value.clone()), span);
            }
        };
        Value::new(kind, span)
    }
}

/// Rounds to 14 digits of `scale`, so that the third of `range(0.1, 1, 0.1)` is the 0.3 that one
/// would type, and shares work with it.
fn tidy(value: f64, scale: f64) -> f64 {
    if value.abs() < scale * 1e-14 || value == 0.0 {
        return 0.0;
    }
    let digits = 13.0 - (scale.log10().floor() - value.abs().log10().floor());
    format!("{value:.*e}", digits.max(0.0) as usize).parse().unwrap_or(value)
}

/// The number of ways to choose `k` of `n`, or `u64::MAX` if there are more.
fn choose(n: usize, k: usize) -> u64 {
    let Some(rest) = n.checked_sub(k) else { return 0 };
    let mut ways = 1u128;
    for taken in 0..k.min(rest) {
        ways = ways * (n - taken) as u128 / (taken + 1) as u128;
        if ways > u128::from(u64::MAX) {
            return u64::MAX;
        }
    }
    ways as u64
}

/// The `index`th subset in lexicographic order.
fn subset(of: &[Value], size: usize, mut index: u64) -> Vec<Value> {
    let mut picked = Vec::with_capacity(size);
    for (at, value) in of.iter().enumerate() {
        if picked.len() == size {
            break;
        }
        let starting_here = choose(of.len() - at - 1, size - picked.len() - 1);
        if index < starting_here {
            picked.push(value.clone());
        } else {
            index -= starting_here;
        }
    }
    picked
}
