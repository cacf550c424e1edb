//! Standard input and a shell's `<(..)`. A table is read twice, so what comes through is first copied
//! to a temporary file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::{FileId, Handle};
use crate::error::{Error, Result};

const STANDARD_INPUT: &str = "/dev/stdin";

/// These paths mean something to this process alone, and give their bytes once, so a copy serves
/// for as long as it runs.
static COPIES: Mutex<BTreeMap<String, Handle>> = Mutex::new(BTreeMap::new());

pub(super) fn is_piped(path: &str) -> bool {
    (path == STANDARD_INPUT || path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/"))
        && !Path::new(path).is_file()
}

/// Takes in all that comes. Its version is the hash of that.
pub(super) fn identify(path: &str) -> Result<FileId> {
    let mut copies = COPIES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(copy) = copies.get(path) {
        return Ok(copy.file.clone());
    }
    let mut file =
        FileId { path: path.into(), size: 0, version: String::new(), start: PathBuf::new() };
    let mut hash = blake3::Hasher::new();
    let copy = Handle::copy_of(&file, |copy| {
        let mut pipe: Box<dyn Read> = if path == STANDARD_INPUT {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(path)?)
        };
        io::copy(&mut pipe, copy)?;
        copy.rewind()?;
        hash.update_reader(copy).map(drop)
    })?;
    (file.size, file.version) = (copy.size, hash.finalize().to_string());
    copies.insert(path.into(), Handle { file: file.clone(), ..copy });
    Ok(file)
}

pub(super) fn open(file: &FileId) -> Result<Handle> {
    let copies = COPIES.lock().unwrap_or_else(PoisonError::into_inner);
    copies.get(&file.path).cloned().ok_or_else(|| {
        Error::reading(&file.path, "a pipe does not reach a cluster's workers; save it to a file")
    })
}
