//! A folder of named byte strings that several processes share.

use std::fs;
use std::io::{self, ErrorKind};

use bytes::Bytes;
use object_store::GetOptions;

use super::s3::{Object, SCHEME};
use super::write_whole;
use crate::error::{Error, Result, shown};

/// A local folder or an S3 prefix. Names may hold slashes, but cannot lead out of it.
#[derive(Clone, Debug)]
pub struct Folder {
    root: String,
}

impl Folder {
    /// Opens an `s3://` URL or a local path, which is made if it is missing.
    pub fn open(location: &str) -> Result<Self> {
        if location.is_empty() || (location.contains("://") && !location.starts_with(SCHEME)) {
            return Err(Error::new(format!(
                "{} is neither a folder nor an s3:// URL",
                shown(location)
            )));
        }
        if Object::at(location)?.is_none() {
            fs::create_dir_all(location).map_err(|error| Error::writing(location, error))?;
        }
        Ok(Self { root: location.trim_end_matches('/').to_owned() })
    }

    /// Stores the bytes, which readers see whole or not at all.
    pub fn put(&self, name: &str, bytes: impl Into<Bytes>) -> Result<()> {
        let path = self.path(name)?;
        match Object::at(&path)? {
            Some(object) => object.put(bytes.into()),
            None => write_whole(&path, &bytes.into()),
        }
    }

    pub fn get(&self, name: &str) -> Result<Bytes> {
        let path = self.path(name)?;
        match Object::at(&path)? {
            Some(object) => object.get(GetOptions::default()),
            None => fs::read(&path).map(Bytes::from).map_err(|error| Error::reading(&path, error)),
        }
    }

    /// Deletes one entry, if it is there.
    pub fn delete(&self, name: &str) -> Result<()> {
        let path = self.path(name)?;
        Object::at(&path)?
            .map_or_else(|| gone(&path, fs::remove_file(&path)), |object| object.delete())
    }

    /// Deletes every entry whose name starts with `prefix` and a slash.
    pub fn delete_prefix(&self, prefix: &str) -> Result<()> {
        let path = self.path(prefix.trim_end_matches('/'))?;
        Object::at(&path)?
            .map_or_else(|| gone(&path, fs::remove_dir_all(&path)), |object| object.delete_below())
    }

    fn path(&self, name: &str) -> Result<String> {
        match name.split(['/', '\\']).any(|part| matches!(part, "" | "." | "..")) {
            true => Err(Error::new(format!("{} is not a name inside {}", shown(name), self.root))),
            false => Ok(format!("{}/{name}", self.root)),
        }
    }
}

fn gone(path: &str, removal: io::Result<()>) -> Result<()> {
    match removal {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(Error::new(format!("cannot delete {path}: {error}")))
        }
        _ => Ok(()),
    }
}
