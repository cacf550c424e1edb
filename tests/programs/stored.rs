//! Models with programs that a release saved. `INSTA_UPDATE=always` records those that have no file
//! yet; a file that is there never changes.

use std::fs;

use crate::harness::{is_updating, root, sheaf};

const CODE: &str = "import pyarrow.compute as pc

def shifted(batch, params):
    return {'x': pc.add(batch['x'], params['shift'])}

class Ratio:
    def fit(self, x, y):
        self.ratio = y.sum() / x.sum()
        return self

    def predict(self, x):
        return x[:, 0] * self.ratio

def ratio(params):
    return Ratio()
";

fn predictions(name: &str, steps: &str) -> Vec<f64> {
    let (folder, model) = (
        tempfile::tempdir().unwrap(),
        root().join(format!("tests/programs/models/1/{name}.model")),
    );
    let model = model.to_str().unwrap();
    let write = |name: &str, text| fs::write(folder.path().join(name), text).unwrap();
    if fs::metadata(model).is_err() && is_updating() {
        write("own.py", CODE);
        write("old.csv", "word,x,y\na,1,4\nb,2,6\na,1,4\n");
        let pipeline =
            format!("param shift = 1\nread('old.csv') | {steps} | fit | save('{model}')");
        sheaf(folder.path(), &["run", "-"], &pipeline).ok();
    }
    write("new.csv", "word,x\nb,4\na,9\n");
    let out = sheaf(folder.path(), &["predict", model, "new.csv", "--allow-programs"], "").ok();
    out.lines().skip(1).map(|line| line.rsplit(',').next().unwrap().parse().unwrap()).collect()
}

#[test]
fn a_stored_model_with_exec_still_predicts() {
    let steps = "drop(x) | target(y, task: 'regression') | exec('cat') | one_hot(word) | tree";
    assert_eq!(predictions("exec", steps), [6.0, 4.0]);
}

#[test]
#[ignore = "needs pyarrow"]
fn a_stored_model_with_python_still_predicts() {
    let steps = "drop(word) | target(y, task: 'regression') | python('own.py:shifted') \
                 | python('own.py:ratio')";
    assert_eq!(predictions("python", steps), [10.0, 20.0]);
}
