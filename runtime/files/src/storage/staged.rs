//! Outputs that appear whole or not at all.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use super::partial::Partial;
use super::s3::Object;
use crate::error::{Error, Result};

/// Writes a file, or an `s3://` object, whole or not at all.
pub fn write_whole(path: &str, bytes: &[u8]) -> Result<()> {
    let (staged, mut file) = Staged::create(path)?;
    file.write_all(bytes).map_err(|error| Error::writing_bytes(path, error))?;
    staged.commit()
}

/// Whether the path is something to write into, such as a terminal or a pipe, rather than a file to replace.
pub fn is_device(path: &str) -> bool {
    // These are links, which may well lead to a file that the shell has opened.
    let is_descriptor =
        ["/dev/stdout", "/dev/stderr"].contains(&path) || path.starts_with("/dev/fd/");
    is_descriptor
        || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// An output under way. Dropping it leaves what was there before.
pub(crate) struct Staged {
    path: String,
    last_step: LastStep,
}

enum LastStep {
    Nothing,
    Rename(Partial, PathBuf),
    Upload(File, Object),
}

impl Staged {
    /// Also returns the file to write to.
    pub fn create(path: &str) -> Result<(Self, File)> {
        let opened = match Object::at(path)? {
            Some(object) => tempfile::tempfile()
                .and_then(|file| Ok((LastStep::Upload(file.try_clone()?, object), file))),
            None if path.contains("://") => {
                Err(io::Error::other("the only URLs that work start with s3://"))
            }
            None if is_device(path) => {
                OpenOptions::new().append(true).open(path).map(|file| (LastStep::Nothing, file))
            }
            None => beside(Path::new(path)),
        };
        let (last_step, file) = opened.map_err(|error| Error::writing(path, error))?;
        Ok((Self { path: path.to_owned(), last_step }, file))
    }

    pub fn commit(self) -> Result<()> {
        let fail = |error| Error::writing(&self.path, error);
        match self.last_step {
            LastStep::Nothing => Ok(()),
            LastStep::Rename(partial, target) => partial.replace(&target).map_err(fail),
            LastStep::Upload(mut file, object) => {
                file.rewind().map_err(fail).and_then(|()| object.upload(file))
            }
        }
    }
}

/// A new file in the target's folder, with the permissions that a plain write would leave.
fn beside(path: &Path) -> io::Result<(LastStep, File)> {
    let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let old = fs::metadata(&target).ok();
    if old.as_ref().is_some_and(|old| old.is_dir()) {
        return Err(io::Error::other("it is a folder"));
    }
    let folder = target.parent().unwrap_or(&target);
    fs::create_dir_all(folder)?;
    let partial = Partial::create_in(folder)?;
    let file = partial.file.try_clone()?;
    if let Some(old) = old {
        file.set_permissions(old.permissions())?;
    }
    Ok((LastStep::Rename(partial, target), file))
}
