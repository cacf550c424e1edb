//! A learner that sheaf has never heard of: the nearest class mean, with the means shrunk towards
//! zero. It has no sweep, fold or sharing code.

use std::sync::Mutex;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Task;
use sheaf_compiler::{
    Cost, Lowered, Lowering, Operator, Over, Param, Properties, Shape, Step, Type,
};
use sheaf_steps::operator::{Batch, Block, Gather, Map, Outputs, Record, Result, Rows, Runner};
use sheaf_steps::{Registry, load, model};

/// The width of each batch that was fitted, by the pipeline's `tag`.
pub static FITS: Mutex<Vec<(String, usize)>> = Mutex::new(Vec::new());

pub fn registry() -> Registry {
    const PARAMS: &[Param] = &[
        Param::optional("shrink", Type::NON_NEGATIVE, "0", "13 panics"),
        Param::optional("tag", Type::Text, "\"\"", "tells tests' fits apart"),
        model::BY,
    ];
    let mut registry = Registry::standard();
    let step = Step::new("nearest_mean", "", PARAMS, lower);
    registry.add(step, &[Runner::gather::<Means>(), Runner::map::<Nearest>()]);
    registry
}

fn lower(cx: &mut Lowering) -> Lowered {
    let target = cx.target_for(Task::Classification, "nearest_mean")?;
    let features = model::begin(cx)?;
    let op = Means { shrink: cx.arg("shrink")?, tag: cx.arg("tag")? };
    let means = cx.gather(op, Over::Training, &[features.list, target.values], &[])?;
    let prediction = cx.map(Nearest, &[features.list], &[means], ("prediction", DataType::UInt32));
    model::finish(cx, model::fitted(cx, &features, prediction))
}

fn matrix(block: &Block) -> Result<Vec<Vec<f64>>> {
    let cast = |array: &ArrayRef| arrow::compute::cast(array, &DataType::Float64);
    let columns: Vec<_> = block.list(0).iter().map(|c| cast(&c.array)).collect::<Result<_, _>>()?;
    Ok((0..block.rows).map(|row| columns.iter().map(|c| load::floats(c)[row]).collect()).collect())
}

#[derive(Serialize, Deserialize)]
struct Means {
    shrink: f64,
    tag: String,
}

impl Operator for Means {
    const NAME: &'static str = "toy means";
    const PROPERTIES: Properties = Properties::FUSES;

    fn label(&self) -> String {
        "class means".into()
    }

    fn cost(&self, shape: Shape) -> Cost {
        Cost { shared: 1e-8 * shape.rows * shape.width, each: 1e-9, ..Cost::default() }
    }
}

impl Gather for Means {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        assert!(batch.variants.iter().all(|variant| variant.op.shrink != 13.0), "unlucky");
        FITS.lock().unwrap().push((batch.variants[0].op.tag.clone(), batch.variants.len()));
        let all = rows.concatenated()?;
        let (classes, width) = (load::indices(all.array(1)), all.list(0).len());
        let count = *classes.iter().max().unwrap() as usize + 1;
        let (mut sums, mut counts) = (vec![0.0; count * width], vec![0.0; count]);
        for (row, class) in matrix(&all)?.iter().zip(classes) {
            counts[*class as usize] += 1.0;
            sums[*class as usize * width..].iter_mut().zip(row).for_each(|(sum, x)| *sum += x);
        }
        batch.each(|variant| {
            let means = sums
                .iter()
                .enumerate()
                .map(|(at, sum)| sum / (counts[at / width] + variant.op.shrink));
            Ok(Record::new().numbers("means", means.collect()).finish())
        })
    }
}

#[derive(Serialize, Deserialize)]
struct Nearest;

sheaf_steps::operator!(Nearest, "toy nearest", "nearest mean", Properties::FUSES);

impl Map for Nearest {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let rows = matrix(block)?;
        batch.each(|variant| {
            let means = variant.states[0].numbers::<f64>("means")?;
            let nearest = |row: &Vec<f64>| {
                let distance =
                    |mean: &[f64]| mean.iter().zip(row).map(|(m, x)| (m - x).powi(2)).sum::<f64>();
                let distances =
                    means.chunks(row.len()).map(distance).zip(0..).filter(|(d, _)| !d.is_nan());
                distances.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1
            };
            Ok(load::index_column(rows.iter().map(nearest).collect()))
        })
    }
}
