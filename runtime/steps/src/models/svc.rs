//! `svc`: a support vector classifier with a kernel, each class against each other.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Task;
use sheaf_compiler::value::Value;
use sheaf_compiler::{
    Cost, Lowered, Lowering, Operator, Over, Param, Properties, Shape, Step, Type, types,
};
use sheaf_kernels::distance::LARGEST_NORM;
use sheaf_kernels::svc::{self, Decider, Kernel, Machine, Problem};

use super::kept::{Keep, Kept};
use super::matrices::{self, Training};
use crate::operator::{
    Batch, Block, Gather, LOADS, Map, Outputs, Record, Result, Rows, Runner, State, Variant,
};
use crate::{fail, load, model};

pub const STEP: Step = Step::new(
    "svc",
    "A support vector classifier with a kernel, as scikit-learn's `SVC`.",
    &[
        Param::optional(
            "C",
            Type::POSITIVE,
            "1",
            "the cost of a row on the wrong side of its margin",
        ),
        Param::optional(
            "kernel",
            Type::Choice(&["rbf", "linear", "poly", "sigmoid"]),
            "\"rbf\"",
            "how two rows are compared",
        ),
        Param::optional(
            "gamma",
            Type::Either(&[Type::NON_NEGATIVE, Type::Choice(&["scale", "auto"])]),
            "\"scale\"",
            "the kernel's steepness; \"auto\" is 1 over the number of features, and \"scale\" divides that by their variance",
        ),
        Param::optional("degree", Type::Integer(0), "3", "the power of the \"poly\" kernel"),
        Param::optional(
            "coef0",
            Type::ANY_NUMBER,
            "0",
            "the constant in the \"poly\" and \"sigmoid\" kernels",
        ),
        Param::optional(
            "tol",
            Type::POSITIVE,
            "0.001",
            "how nearly the conditions for an optimum must hold",
        ),
        Param::optional(
            "max_iter",
            Type::Integer(1),
            "10000000",
            "the most steps for one pair of classes",
        ),
        model::CLASS_WEIGHT,
        model::BY,
    ],
    lower,
);

pub fn operators() -> [Runner; 2] {
    [Runner::gather::<Smo>(), Runner::map::<Decide>()]
}

fn lower(cx: &mut Lowering) -> Lowered {
    let target = cx.target_for(Task::Classification, "svc")?;
    let features = model::begin(cx)?;
    let weights = model::weights(cx, &target, model::Balance::Rows)?;
    let inputs: Vec<_> = [features.list, target.values].into_iter().chain(weights).collect();
    let form: Form = cx.choice("kernel")?;
    let keep = Keep { is_centred: form.is_centred(), model: cx.step().into() };
    let known = cx.gather(keep, Over::Training, &[features.list], &[])?;

    // A kernel reads only its own arguments, so that a sweep of the others does not multiply it.
    let gamma = match form {
        Form::Linear => Gamma::Given(1.0),
        _ => cx
            .arg::<Value>("gamma")?
            .number()
            .map_or_else(|| cx.choice("gamma"), |gamma| Ok(Gamma::Given(gamma)))?,
    };
    let degree = if form == Form::Poly { cx.arg("degree")? } else { 1 };
    let coef0 = if form.is_centred() { 0.0 } else { cx.arg("coef0")? };
    let function = Function { form, degree, coef0 };
    let op = Smo {
        function,
        gamma,
        cost: cx.arg("C")?,
        tolerance: cx.arg("tol")?,
        max_steps: cx.arg("max_iter")?,
    };
    let machines = cx.gather(op, Over::Training, &inputs, &[])?;

    let states: Vec<_> = [known, machines].into_iter().chain(target.classes).collect();
    let mut decide = |gives_class, column| {
        cx.map(Decide { function, gives_class }, &[features.list], &states, column)
    };
    let prediction = decide(true, ("prediction", DataType::UInt32));
    let decisions = decide(false, ("decisions", types::dense_vector()));
    let mut fitted = model::fitted(cx, &features, prediction);
    fitted.decisions = Some(decisions.node);
    model::finish(cx, fitted)
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Form {
    Rbf,
    Linear,
    Poly,
    Sigmoid,
}

impl Form {
    /// Whether moving all rows alike leaves the classifier as it was.
    fn is_centred(self) -> bool {
        matches!(self, Form::Rbf | Form::Linear)
    }

    /// Kernels of one kind are functions of the same numbers.
    fn kind(self) -> (bool, bool) {
        (self.is_centred(), self == Form::Rbf)
    }
}

/// A kernel but for its `gamma`, which may depend on the rows.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Function {
    form: Form,
    degree: usize,
    coef0: f64,
}

impl Function {
    fn kernel(self, gamma: f32) -> Kernel {
        let (coef0, degree) = (self.coef0 as f32, self.degree.try_into().unwrap_or(u32::MAX));
        match self.form {
            Form::Rbf => Kernel::Rbf { gamma },
            Form::Linear => Kernel::Linear,
            Form::Poly => Kernel::Poly { gamma, coef0, degree },
            Form::Sigmoid => Kernel::Sigmoid { gamma, coef0 },
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Gamma {
    Scale,
    Auto,
    Given(f64),
}

#[derive(Serialize, Deserialize)]
struct Smo {
    function: Function,
    gamma: Gamma,
    cost: f64,
    tolerance: f64,
    max_steps: usize,
}

impl Operator for Smo {
    const NAME: &'static str = "smo";
    const PROPERTIES: Properties = LOADS;

    fn label(&self) -> String {
        "find the support rows".into()
    }

    fn cost(&self, Shape { rows, width, .. }: Shape) -> Cost {
        Cost {
            shared: rows * rows * (1e-9 + width * 5e-12),
            each: rows * rows * 7e-10,
            // Tables and caches take only the memory that is to spare.
            bytes: rows * (8.0 * width + 100.0),
            bytes_each: 100.0 * rows,
            per_class: false,
            spreads: true,
        }
    }
}

const NOT_CONVERGED: &str =
    "svc: {} fits did not converge in `max_iter` steps; `scale` the features, or lower `C`";

impl Gather for Smo {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let alike = |a: &Variant<Self>, b: &Variant<Self>| {
            a.op.function.form.kind() == b.op.function.form.kind()
        };
        batch.by_groups(alike, |group| {
            let training = Training::load(rows, group[0].op.function.form.is_centred())?;
            let (features, variance) = (
                training.layout.nominal_width() as f64,
                svc::variance(&training.layout, &training.matrix),
            );
            let gamma = |op: &Smo| match op.gamma {
                Gamma::Given(gamma) => gamma as f32,
                Gamma::Scale if variance > 0.0 => (1.0 / (features * variance)) as f32,
                _ => (1.0 / features.max(1.0)) as f32,
            };
            let largest = training.squared_norms.iter().copied().fold(0.0, f32::max);
            let variants: Vec<_> =
                group.iter().map(|v| v.op.variant(gamma(v.op), largest)).collect();
            let problem = Problem {
                matrix: &training.matrix,
                labels: &training.labels,
                classes: training.classes.len(),
                row_weights: training.weights.as_deref(),
                memory: batch.task.memory / 2,
            };
            let valid: Vec<_> = variants.iter().flatten().cloned().collect();
            let mut models = svc::train(problem, &valid).into_iter();
            let state = |(variant, checked): (&&Variant<Self>, Result<svc::Variant>)| {
                let machines = checked.map(|_| models.next().unwrap_or_default())?;
                let stopped = machines.iter().any(|machine| !machine.converged);
                batch.task.note(NOT_CONVERGED, stopped.into());
                Ok(state(&machines, &training.classes, gamma(variant.op)))
            };
            Ok(group.iter().zip(variants).map(state).collect())
        })
    }
}

impl Smo {
    /// `largest` is the greatest squared norm of a training row, which bounds every product.
    fn variant(&self, gamma: f32, largest: f32) -> Result<svc::Variant> {
        let (kernel, mut ends) = (self.function.kernel(gamma), [largest, -largest]);
        if self.function.form == Form::Poly {
            kernel.apply(&mut ends);
        }
        if !gamma.is_finite() || !ends.iter().all(|value| value.abs() <= LARGEST_NORM) {
            fail!(
                "the kernel's values are too large; `scale` the features, or lower `gamma` or `degree`"
            );
        }
        Ok(svc::Variant {
            kernel,
            cost: self.cost,
            tolerance: self.tolerance,
            max_steps: self.max_steps,
        })
    }
}

fn state(machines: &[Machine], classes: &[u32], gamma: f32) -> ArrayRef {
    let (rows, coefficients): (Vec<u32>, Vec<f64>) =
        machines.iter().flat_map(|m| m.support.iter().copied()).unzip();
    Record::new()
        .numbers("classes", classes.to_vec())
        .number("gamma", gamma)
        .numbers("biases", machines.iter().map(|machine| machine.bias).collect())
        .numbers("counts", machines.iter().map(|machine| machine.support.len() as u64).collect())
        .numbers("rows", rows)
        .numbers("coefficients", coefficients)
        .finish()
}

fn machines(state: &State) -> Result<Vec<Machine>> {
    let rows = state.numbers::<u32>("rows")?.iter().copied();
    let mut support = rows.zip(state.numbers::<f64>("coefficients")?.iter().copied());
    let machine = |(bias, count): (&f64, &u64)| Machine {
        support: support.by_ref().take(*count as usize).collect(),
        bias: *bias,
        converged: true,
    };
    Ok(state.numbers("biases")?.iter().zip(state.numbers("counts")?).map(machine).collect())
}

/// Its states are the training rows, the machines, and the target's classes.
#[derive(Serialize, Deserialize)]
struct Decide {
    function: Function,
    /// Or else a decision for every class.
    gives_class: bool,
}

operator!(Decide, "svc decisions", "compare with the support rows", LOADS);

impl Map for Decide {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let alike = |a: &Variant<Self>, b: &Variant<Self>| {
            a.op.function.form.kind() == b.op.function.form.kind() && a.states[0].is(&b.states[0])
        };
        batch.by_groups(alike, |group| {
            let kept = Kept::of(&group[0].states[0])?;
            let (mut models, mut classes) = (Vec::new(), Vec::new());
            for Variant { op, states, .. } in group {
                models
                    .push((op.function.kernel(states[1].number("gamma")?), machines(&states[1])?));
                classes.push(states[1].numbers::<u32>("classes")?);
            }
            let conclude = |at: usize, decisions: &[f64], out: &mut Vec<f64>| {
                let (present, total) = (classes[at], group[at].states[2].array().len());
                match group[at].op.gives_class {
                    true => out.push(present[svc::vote(present.len(), decisions) as usize].into()),
                    false => matrices::spread_decisions(
                        present,
                        total,
                        svc::class_scores(present.len(), decisions),
                        out,
                    ),
                }
            };
            let rows = matrices::load_in(&kept.layout, block.list(0))?;
            let column =
                |(numbers, variant): (Vec<f64>, &&Variant<Self>)| match variant.op.gives_class {
                    true => Ok(load::index_column(
                        numbers.into_iter().map(|class| class as u32).collect(),
                    )),
                    false => load::dense_column(numbers, block.rows),
                };
            Ok(Decider::new(kept.matrix.clone(), models)
                .decide(&rows, conclude)
                .into_iter()
                .zip(group)
                .map(column)
                .collect())
        })
    }
}
