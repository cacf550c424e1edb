//! The invariants, tested through the library with the learner in `toy`.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Float64Type, SchemaRef};
use sheaf_compiler::plan::{Output, UnitKind};
use sheaf_compiler::{Diagnostic, Input, Options, Plan, Share, Source};
use sheaf_runtime::{Batches, Config, Files, Note, Outcome, Printer, Result};

use crate::harness::example_data;
use crate::toy::{self, FITS};

const IRIS: &str = r#"read("iris.csv") | target(target) | folds(by: fold)"#;

pub fn config() -> Config {
    Config { threads: 2, memory: 1 << 30, fail_fast: false }
}

pub fn compile(text: &str, share: Share) -> Plan {
    try_compile(text, share).1.unwrap()
}

pub fn try_compile(text: &str, share: Share) -> (Input, Result<Plan, Vec<Diagnostic>>) {
    let source = Source { name: "test".into(), text: text.into(), folder: example_data() };
    let options = Options { share, ..Options::new(config().machine()) };
    let input = Input::new(vec![source], &[]);
    let outcome =
        sheaf_compiler::compile(&input, &toy::registry().language, &Files::default(), &options);
    (input, outcome)
}

#[derive(Default)]
pub struct Kept(Vec<RecordBatch>);

impl Printer for Kept {
    fn take(&mut self, _: &Output, schema: SchemaRef, batches: Batches) -> Result<()> {
        self.0
            .push(arrow::compute::concat_batches(&schema, &batches.collect::<Result<Vec<_>>>()?)?);
        Ok(())
    }
}

pub fn run_with(plan: Plan, config: Config) -> (RecordBatch, Outcome) {
    let mut kept = Kept::default();
    let outcome = sheaf_runtime::run(plan, &toy::registry(), config, &mut kept).unwrap();
    assert_eq!(outcome.errors, []);
    (kept.0.remove(0), outcome)
}

fn run(plan: Plan) -> (RecordBatch, Outcome) {
    run_with(plan, config())
}

fn fits(tag: &str) -> Vec<usize> {
    FITS.lock().unwrap().iter().filter(|(own, _)| own == tag).map(|(_, width)| *width).collect()
}

#[test]
fn a_new_learner_gets_sweeps_folds_and_sharing() {
    let text = |tag: &str| {
        format!("{IRIS} | nearest_mean(sweep(30, 0, 5, 99), tag: '{tag}') | score(accuracy)")
    };
    let (shared, outcome) = run(compile(&text("shared"), Share::Shuffle));
    let (alone, _) = run(compile(&text("alone"), Share::None));
    assert_eq!(shared, alone);
    assert_eq!(fits("shared"), [4; 3]);
    assert_eq!(fits("alone"), [1; 12]);

    // scikit-learn's NearestCentroid scores this on the same folds.
    let accuracy = shared.column_by_name("accuracy").unwrap().as_primitive::<Float64Type>();
    assert!((accuracy.value(0) - 0.9333333333333332).abs() < 1e-12, "{accuracy:?}");
    let reader = outcome.plan.units.iter().find(|unit| !unit.params.is_empty()).unwrap();
    assert_eq!(
        (reader.kind, &reader.params[..]),
        (UnitKind::Reduce, &["nearest_mean.shrink".to_string()][..])
    );
}

#[test]
fn a_plan_read_back_from_json_gives_the_same_result() {
    let plan = compile(
        &format!("{IRIS} | nearest_mean(logspace(0.1, 100, 7)) | score(accuracy)"),
        Share::Auto,
    );
    let read_back: Plan = serde_json::from_str(&serde_json::to_string(&plan).unwrap()).unwrap();
    assert_eq!(run(read_back).0, run(plan).0);
}

#[test]
fn a_variant_that_panics_fails_alone() {
    let text = |values| format!("{IRIS} | nearest_mean(sweep({values})) | score(accuracy)");
    let (scores, outcome) = run(compile(&text("0, 1, 13, 20"), Share::Shuffle));
    assert_eq!(scores.slice(0, 3), run(compile(&text("0, 1, 20"), Share::Shuffle)).0);
    let why = "nearest_mean: internal error: unlucky";
    assert_eq!(scores.column_by_name("error").unwrap().as_string_view().value(3), why);
    assert_eq!(outcome.notes, [Note::Failed("nearest_mean.shrink = 13".into(), why.into())]);
}

#[test]
fn a_store_that_spills_gives_the_same_result() {
    let plan = compile(&format!("{IRIS} | nearest_mean(sweep(0, 9)) | predictions"), Share::Auto);
    assert_eq!(run_with(plan.clone(), Config { memory: 8000, ..config() }).0, run(plan).0);
}
