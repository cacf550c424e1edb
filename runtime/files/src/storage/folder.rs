//! A folder of named byte strings that several processes share.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use bytes::Bytes;
use object_store::GetOptions;

use super::partial::hidden;
use super::s3::{Object, SCHEME};
use crate::error::{Error, Result, shown};

/// A local folder or an S3 prefix. Names may hold slashes, but cannot lead out of it.
#[derive(Clone, Debug)]
pub struct Folder {
    root: String,
}

impl Folder {
    /// Opens an `s3://` URL, or a local path, which is made if it is missing.
    pub fn create(location: &str) -> Result<Self> {
        let folder = Self::open(location)?;
        if Object::at(location)?.is_none() {
            fs::create_dir_all(location).map_err(|error| Error::writing(location, error))?;
        }
        Ok(folder)
    }

    /// Opens one that another process has made.
    pub fn open(location: &str) -> Result<Self> {
        if location.is_empty() || (location.contains("://") && !location.starts_with(SCHEME)) {
            return Err(Error::new(format!(
                "{} is neither a folder nor an s3:// URL",
                shown(location)
            )));
        }
        Ok(Self { root: location.trim_end_matches('/').to_owned() })
    }

    /// Stores the bytes, which readers see whole or not at all.
    pub fn put(&self, name: &str, bytes: impl Into<Bytes>) -> Result<()> {
        let path = self.path(name)?;
        match Object::at(&path)? {
            Some(object) => object.put(bytes.into()),
            None => {
                self.put_local(name, &bytes.into()).map_err(|error| Error::writing(&path, error))
            }
        }
    }

    pub fn get(&self, name: &str) -> Result<Bytes> {
        let path = self.path(name)?;
        match Object::at(&path)? {
            Some(object) => object.get(GetOptions::default()),
            None => fs::read(&path).map(Bytes::from).map_err(|error| Error::reading(&path, error)),
        }
    }

    /// Deletes every entry whose name starts with `prefix` and a slash.
    pub fn delete_prefix(&self, prefix: &str) -> Result<()> {
        delete_below(&self.path(prefix.trim_end_matches('/'))?)
    }

    /// Deletes the folder itself. If it is local, no `put` brings it back.
    pub fn delete_all(&self) -> Result<()> {
        delete_below(&self.root)
    }

    fn put_local(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let root = Path::new(&self.root);
        for (slash, _) in name.match_indices('/') {
            match fs::create_dir(root.join(&name[..slash])) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
        let target = root.join(name);
        let (mut file, temporary) =
            hidden(target.parent().unwrap_or(root), |path| fs::File::create_new(path))?;
        file.write_all(bytes)?;
        drop(file);
        Ok(temporary.persist(target)?)
    }

    fn path(&self, name: &str) -> Result<String> {
        match name.split(['/', '\\']).any(|part| matches!(part, "" | "." | "..")) {
            true => Err(Error::new(format!("{} is not a name inside {}", shown(name), self.root))),
            false => Ok(format!("{}/{name}", self.root)),
        }
    }
}

fn delete_below(path: &str) -> Result<()> {
    if let Some(object) = Object::at(path)? {
        return object.delete_below();
    }
    // Another process may add an entry meanwhile.
    let removals = std::iter::repeat_with(|| fs::remove_dir_all(path)).take(100);
    let mut outcomes = removals.map(|removal| removal.map_err(|error| error.kind()));
    let still_full = Err(ErrorKind::DirectoryNotEmpty);
    match outcomes.find(|outcome| *outcome != still_full).unwrap_or(still_full) {
        Ok(()) | Err(ErrorKind::NotFound) => Ok(()),
        Err(cause) => Err(Error::new(format!("cannot delete {path}: {cause}"))),
    }
}
