//! A run that is killed loses no output and little work.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use sheaf_kernels::random::Random;

use super::{Place, svm};
use crate::harness::finish;

const OUTPUTS: [&str; 3] = ["out/scores.csv", "out/m.model", "out/rows.parquet"];

#[test]
fn after_a_kill_each_output_is_old_or_whole_and_a_rerun_gives_the_same_bytes() {
    let place = Place::new(3000);
    let pipeline = format!(
        "scores = {}\nscores | write('out/scores.csv')\nwinner = scores | best
         winner | save('out/m.model')\nread('table.csv') | predict(winner) | write('out/rows.parquet')",
        svm("0.1, 0.01")
    );
    fs::write(place.path("p.sheaf"), pipeline).unwrap();
    let outputs = || OUTPUTS.map(|name| fs::read(place.path(name)).unwrap());
    let start = Instant::now();
    finish(place.command(&["run", "p.sheaf", "--no-cache"]), "").ok();
    let (whole, expected, mut random) = (start.elapsed(), outputs(), Random::new(0));
    for _ in 0..10 {
        fs::remove_dir_all(place.cache()).ok();
        OUTPUTS.iter().for_each(|name| fs::write(place.path(name), "old").unwrap());
        let mut run = place.command(&["run", "p.sheaf"]).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(whole.mul_f64(random.fraction()));
        run.kill().and_then(|()| run.wait()).unwrap();
        assert!(outputs().iter().zip(&expected).all(|(left, new)| left == b"old" || left == new));
        finish(place.command(&["run", "p.sheaf"]), "").ok();
        assert!(outputs() == expected);
        assert_eq!(fs::read_dir(place.path("out")).unwrap().count(), OUTPUTS.len());
    }
}

#[test]
fn a_rerun_goes_on_from_the_folds_that_were_fitted() {
    let place = Place::new(3000);
    let pipeline = svm("0.1").replace("folds(3)", "folds(12)").replace("svm(", "svm(epochs: 600, ");
    fs::write(place.path("p.sheaf"), &pipeline).unwrap();
    let size = || place.entries().iter().map(|path| path.metadata().unwrap().len()).sum::<u64>();
    let arguments = ["run", "p.sheaf", "--threads", "1"];
    // The cache grows with each fold, so somewhere on the way to its full size some are done.
    finish(place.command(&arguments), "").ok();
    let full = size();
    let fits_left = (1..40).map(|short| {
        fs::remove_dir_all(place.cache()).unwrap();
        let mut run = place.command(&arguments).stdout(Stdio::null()).spawn().unwrap();
        while size() + 3000 * short < full && run.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        run.kill().and_then(|()| run.wait()).unwrap();
        place.checked(&pipeline, &[]).total("svm", "runs")
    });
    assert!(fits_left.take_while(|left| *left < 12).any(|left| left > 0));
}

#[test]
fn the_next_write_deletes_a_dead_writers_file_and_no_other() {
    let place = Place::new(10);
    let names = [".sheaf-aaaaaaaaaaaa.partial", ".sheaf-bbbbbbbbbbbb.partial", ".sheaf-config"];
    names.iter().for_each(|name| fs::write(place.path(name), "some").unwrap());
    let living = fs::File::open(place.path(names[1])).unwrap();
    living.lock().unwrap();
    place.run("read('table.csv') | write('copy.csv')", &[]);
    assert_eq!(names.map(|name| place.path(name).exists()), [false, true, true]);
}
