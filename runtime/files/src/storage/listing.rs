//! The files of a path as they are now, for a caller that remembers what it learned from them.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Serialize;

use super::{FileId, list, piped, s3};
use crate::error::Result;

/// Two writes this close together may get the same time: the kernel's clock ticks at 100 Hz or more.
const TICK: Duration = Duration::from_millis(12);
/// The same on a file system that keeps whole seconds, or even ones.
const COARSE_TICK: Duration = Duration::from_millis(2100);

#[derive(Serialize)]
pub struct Listing {
    pub(crate) path: String,
    pub(crate) files: Vec<FileId>,
}

impl Listing {
    pub fn of(path: &str) -> Result<Self> {
        Ok(Self { path: path.into(), files: list(path)? })
    }

    /// Whether every write from now on will show in a later listing. It waits if that takes only a
    /// moment, so it must be asked before the files are read.
    pub fn settle(&self) -> bool {
        let times: Option<Vec<_>> = self.files.iter().map(settled_at).collect();
        let Some(latest) = times.into_iter().flatten().max() else { return false };
        match latest.duration_since(SystemTime::now()) {
            Ok(wait) if wait > TICK => return false,
            Ok(wait) => std::thread::sleep(wait),
            Err(_) => {}
        }
        true
    }
}

fn settled_at(file: &FileId) -> Option<SystemTime> {
    // Their versions follow from their bytes. To open a pipe again could also wait for ever.
    if file.path.starts_with(s3::SCHEME) || piped::is_piped(&file.path) {
        return (!file.version.is_empty()).then_some(UNIX_EPOCH);
    }
    // On a network file system, only opening a file makes sure that its times are fresh.
    let about = File::open(&file.path).and_then(|file| file.metadata()).ok()?;
    (FileId::local(file.path.clone(), &about) == *file).then_some(())?;
    let changed = Duration::new(about.ctime().max(0) as u64, about.ctime_nsec() as u32);
    UNIX_EPOCH.checked_add(changed + if about.ctime_nsec() == 0 { COARSE_TICK } else { TICK })
}
