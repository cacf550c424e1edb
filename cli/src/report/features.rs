//! The few rows of `inspect` that say the most about a winner.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Float64Type;
use arrow::util::display::array_value_to_string;
use itertools::Itertools;
use serde::Serialize;
use sheaf_compiler::lower::Figure;
use sheaf_runtime::Result;

use super::texts;

const MOST_GROUPS: usize = 24;
/// The features that are shown if there is one group, and for each of several.
const ALONE: usize = 15;
const EACH: usize = 8;

#[derive(Serialize)]
pub struct Features {
    /// `coefficient`, `importance` or `centre`.
    figure: String,
    /// A group is a class, a cluster or a `by:` key; most models have one, with no name.
    groups: Vec<Group>,
    all_groups: usize,
    all_features: usize,
}

#[derive(Serialize)]
struct Group {
    name: String,
    rows: Vec<(String, f64)>,
}

/// The table has a run of rows for each group, and its last column is the figure.
pub fn pick(table: &RecordBatch) -> Result<Features> {
    let (schema, last) = (table.schema(), table.num_columns() - 1);
    let (feature, figure) = (schema.index_of("feature")?, schema.field(last).name().clone());
    let values = table.column(last).as_primitive::<Float64Type>().values();

    let mut names = vec![String::new(); table.num_rows()];
    for key in (0..last).filter(|column| *column != feature) {
        for (name, label) in names.iter_mut().zip(texts(table.column(key))?) {
            let comma = if name.is_empty() { "" } else { ", " };
            *name += &format!("{comma}{} {}", schema.field(key).name(), label.unwrap_or_default());
        }
    }
    let rows = (0..table.num_rows()).collect_vec();
    let runs = rows.chunk_by(|a, b| names[*a] == names[*b]).collect_vec();

    // A centre says little by its size: what counts is how far the clusters differ in a feature.
    let spread = |at: usize| {
        let centres = runs.iter().filter_map(|run| run.get(at)).map(|row| values[*row]);
        centres.minmax().into_option().map_or(0.0, |(least, most)| most - least)
    };
    let is_centre = figure == Figure::Centre.name() && runs.len() > 1;
    let most = if runs.len() == 1 { ALONE } else { EACH };
    let group = |run: &&[usize]| -> Result<Group> {
        let weight = |at: usize| if is_centre { spread(at) } else { values[run[at]].abs() };
        let weighed = (0..run.len()).map(|at| (weight(at), run[at]));
        let heaviest = weighed.k_smallest_by(most, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        let named =
            |(_, row)| Ok((array_value_to_string(table.column(feature), row)?, values[row]));
        Ok(Group { name: names[run[0]].clone(), rows: heaviest.map(named).collect::<Result<_>>()? })
    };
    Ok(Features {
        groups: runs.iter().take(MOST_GROUPS).map(group).try_collect()?,
        figure,
        all_groups: runs.len(),
        all_features: runs.iter().map(|run| run.len()).max().unwrap_or(0),
    })
}
