//! The sweep forms, each of which makes an axis.

use std::rc::Rc;

use itertools::Itertools;

use super::program::Mentions;
use super::values::Place;
use super::{Checked, Checker, Link};
use crate::diagnostic::{Diagnostic, Span};
use crate::sweep::{Axis, Run};
use crate::syntax::{self, Call, span_of};
use crate::value::{AxisId, Value, ValueKind};

pub(super) const FORMS: [&str; 6] =
    ["sweep", "range", "linspace", "logspace", "subsets", "leave_one_out"];

pub(super) fn is_form(call: &Call) -> bool {
    call.has_brackets && FORMS.contains(&call.name.text)
}

impl Checker<'_> {
    pub(super) fn sweep(&mut self, call: &Call, span: Span, place: Place) -> Checked<ValueKind> {
        let name = self.name_axis(place.axis);
        let runs = self.runs(call, place)?;
        Ok(ValueKind::Axis(self.add_axis(name, span, runs)?))
    }

    pub(super) fn sweep_of_steps(
        &mut self,
        call: &Call,
        axis: &str,
        starts: bool,
    ) -> Checked<Link> {
        let name = self.name_axis(axis);
        let mut runs = Vec::new();
        for argument in &call.arguments {
            let chain = self.chain(argument.tokens, starts)?;
            if let Some(Link::Call(call)) = chain.links.iter().find(|link| link.collects()) {
                let message = format!("`{}` cannot be part of a sweep", call.step.name);
                let help = "it joins the variants into one table, so put it after the sweep";
                return Err(Diagnostic::new(call.span, message, help));
            }
            let value = Value::new(ValueKind::Chain(Rc::new(chain)), span_of(argument.tokens));
            runs.push(Run::One { label: argument.name.map(|name| name.text.into()), value });
        }
        Ok(Link::Choice(self.add_axis(name, call.name.span, runs)?))
    }

    fn name_axis(&mut self, name: &str) -> String {
        let name = crate::unique_name(name, |name| self.axis_names.contains(name));
        self.axis_names.insert(name.clone());
        name
    }

    fn add_axis(&mut self, name: String, span: Span, runs: Vec<Run>) -> Checked<AxisId> {
        let labels = runs.iter().filter_map(|run| match run {
            Run::One { label, .. } => label.as_deref(),
            _ => None,
        });
        if let Some(label) = labels.duplicates().next() {
            let message = format!("this sweep has two values labelled `{label}`");
            return Err(Diagnostic::new(span, message, "give each a label of its own"));
        }
        let axis = Axis::new(name, span, runs);
        if axis.count() == 0 {
            return Err(Diagnostic::new(span, "this sweep has no values", "give it at least one"));
        }
        self.program.axes.push(axis);
        Ok(AxisId(self.program.axes.len() - 1))
    }

    fn runs(&mut self, call: &Call, place: Place) -> Checked<Vec<Run>> {
        let span = call.name.span;
        match call.name.text {
            "sweep" => self.listed(call, place),
            "range" => {
                let [low, high, step] = self.fixed(call, ["lo", "hi", "step"], Some(1))?;
                Ok(vec![range(&low, &high, &step)?])
            }
            "subsets" => {
                let [of, size] = self.fixed(call, ["cols", "size"], None)?;
                let of = self.members(&of)?;
                let sizes = size.leaves().into_iter().map(|size| {
                    let size = count(size, of.len() as i64, "the size of a subset")? as usize;
                    Ok(Run::Subsets { of: of.clone(), size })
                });
                sizes.collect()
            }
            "leave_one_out" => {
                let [of] = self.fixed(call, ["cols"], None)?;
                Ok(vec![Run::LeaveOneOut(self.members(&of)?)])
            }
            form => {
                let [low, high, n] = self.fixed(call, ["lo", "hi", "n"], None)?;
                let (first, last) = (number(&low)?, number(&high)?);
                let count = count(&n, i64::MAX, "the number of values")?;
                if form == "linspace" {
                    return Ok(vec![Run::Linear { first, last, count }]);
                }
                if first <= 0.0 || last <= 0.0 {
                    let help = "its ends are in real units, not exponents: `logspace(1e-4, 10, 6)`";
                    return Err(Diagnostic::new(span, "`logspace` needs ends above zero", help));
                }
                Ok(vec![Run::Geometric { first, last, count }])
            }
        }
    }

    /// The values of `sweep(..)`, with the sweeps inside it flattened.
    fn listed(&mut self, call: &Call, place: Place) -> Checked<Vec<Run>> {
        let mut runs = Vec::new();
        for argument in &call.arguments {
            match syntax::call(argument.tokens)? {
                Some((inner, [])) if is_form(&inner) && argument.name.is_none() => {
                    runs.extend(self.runs(&inner, place)?);
                }
                _ => runs.push(Run::One {
                    label: argument.name.map(|name| name.text.into()),
                    value: self.value(argument.tokens, place)?,
                }),
            }
        }
        Ok(runs)
    }

    /// A form's arguments, by position or by name. They are the same in every variant.
    fn fixed<const N: usize>(
        &mut self,
        call: &Call,
        names: [&str; N],
        last_default: Option<i64>,
    ) -> Checked<[Value; N]> {
        let usage = format!("write `{}({})`", call.name.text, names.join(", "));
        let mut values = [const { None }; N];
        for (position, argument) in call.arguments.iter().enumerate() {
            let span = span_of(argument.tokens);
            let at = match argument.name {
                Some(name) => names.iter().position(|known| *known == name.text),
                None => Some(position),
            };
            let Some(slot @ None) = at.and_then(|at| values.get_mut(at)) else {
                let message = format!("`{}` does not take this", call.name.text);
                return Err(Diagnostic::new(span, message, usage));
            };
            let value = self.value(argument.tokens, Place::value(call.name.text))?;
            *slot = Some(self.unswept(&value)?.clone());
        }
        if values[N - 1].is_none() {
            values[N - 1] = last_default.map(|int| Value::new(ValueKind::Int(int), call.name.span));
        }
        values.into_iter().flatten().collect::<Vec<_>>().try_into().map_err(|_| {
            let message = format!("`{}` lacks an argument", call.name.text);
            Diagnostic::new(call.name.span, message, usage)
        })
    }

    fn unswept<'v>(&'v self, value: &'v Value) -> Checked<&'v Value> {
        let mut mentions = Mentions::new(self.program);
        mentions.value(value);
        self.program.constant(value).filter(|_| mentions.axes.is_empty()).ok_or_else(|| {
            let help = "put several ranges in one `sweep(..)` instead";
            Diagnostic::new(value.span, "this cannot be swept", help)
        })
    }

    fn members(&self, list: &Value) -> Checked<Vec<Value>> {
        let ValueKind::List(items) = &list.kind else {
            let help = "list the columns in square brackets: `[a, b, c]`";
            return Err(Diagnostic::new(list.span, format!("`{list}` is not a list"), help));
        };
        Ok(items.iter().map(|item| item.value.clone()).collect())
    }
}

fn number(value: &Value) -> Checked<f64> {
    value.number().ok_or_else(|| {
        Diagnostic::new(value.span, format!("`{value}` is not a number"), "write one such as 1e-4")
    })
}

fn count(value: &Value, most: i64, what: &str) -> Checked<u64> {
    value.integer().filter(|count| (1..=most).contains(count)).map(|count| count as u64).ok_or_else(
        || {
            let limit =
                if most < i64::MAX { format!(" and at most {most}") } else { String::new() };
            let help = format!("it is a whole number, at least 1{limit}");
            Diagnostic::new(value.span, format!("`{value}` cannot be {what}"), help)
        },
    )
}

fn range(low: &Value, high: &Value, step: &Value) -> Checked<Run> {
    let (first, by) = (number(low)?, number(step)?);
    let steps = (number(high)? - first) / by;
    if by == 0.0 || steps < 0.0 {
        let message = format!("steps of {step} never lead from {low} to {high}");
        return Err(Diagnostic::new(step.span, message, "write `range(lo, hi, step)`"));
    }
    if let [ValueKind::Int(first), ValueKind::Int(last), ValueKind::Int(step)] =
        [&low.kind, &high.kind, &step.kind]
    {
        let count = (last.abs_diff(*first) / step.unsigned_abs()).saturating_add(1);
        return Ok(Run::Integers { first: *first, step: *step, count });
    }
    // The upper end counts even when rounding leaves it a hair out of reach.
    let steps = (steps + 1e-9).floor();
    Ok(Run::Linear { first, last: first + by * steps, count: (steps as u64).saturating_add(1) })
}
