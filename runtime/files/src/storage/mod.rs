//! Bytes on a local disk or in S3.

mod folder;
mod list;
mod listing;
mod partial;
mod piped;
mod root;
mod s3;
mod staged;

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::buffer::spare_capacity;
use rustix::io::{pread, retry_on_intr};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
pub use folder::Folder;
pub(crate) use list::list;
pub use list::{matches, resolved};
pub use listing::Listing;
pub use root::Root;
pub(crate) use staged::Staged;
pub use staged::{is_device, write_whole};

/// A file as it was when it was listed.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub(crate) struct FileId {
    pub path: String,
    pub size: u64,
    /// Differs after any write: a local file's times, or an object's ETag.
    version: String,
    /// Where a relative path starts, if not in the current folder.
    #[serde(skip)]
    pub start: PathBuf,
}

impl FileId {
    fn local(path: String, about: &Metadata) -> Self {
        // Tools such as `cp -p` set the time of modification, but none can set the time of change.
        let (modified, changed) =
            ((about.mtime(), about.mtime_nsec()), (about.ctime(), about.ctime_nsec()));
        let version = format!("{modified:?} {changed:?} {}", about.ino());
        Self { path, size: about.len(), version, start: PathBuf::new() }
    }

    pub fn open(&self) -> Result<Handle> {
        if piped::is_piped(&self.path) {
            return piped::open(self);
        }
        let content = match s3::Object::at(&self.path)? {
            Some(object) => Content::Object(object),
            None => Content::File(
                File::open(self.start.join(&self.path))
                    .map_err(|e| Error::reading(&self.path, e))?,
            ),
        };
        Ok(Handle { file: self.clone(), size: self.size, content: Arc::new(content) })
    }
}

/// An open file. Every read checks that it is still the file that was listed.
#[derive(Clone)]
pub(crate) struct Handle {
    pub file: FileId,
    pub size: u64,
    content: Arc<Content>,
}

enum Content {
    File(File),
    Object(s3::Object),
    /// A nameless temporary file that stands for one that cannot be read at an offset.
    Copy(File),
}

impl Handle {
    /// A stand-in for `file` that holds what `fill` writes.
    pub fn copy_of(file: &FileId, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<Self> {
        let copy = || {
            let mut copy = tempfile::tempfile()?;
            fill(&mut copy)?;
            Ok::<_, io::Error>((copy.metadata()?.len(), copy))
        };
        let (size, copy) = copy().map_err(|error| Error::reading(&file.path, error))?;
        Ok(Self { file: file.clone(), size, content: Arc::new(Content::Copy(copy)) })
    }

    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let path = &self.file.path;
        if range.end > self.size || range.start > range.end {
            return Err(Error::reading(path, "it is cut short or damaged"));
        }
        let file = match &*self.content {
            _ if range.is_empty() => return Ok(Vec::new()),
            Content::Object(object) => return object.read(range, &self.file.version),
            Content::File(file) | Content::Copy(file) => file,
        };
        let length = (range.end - range.start) as usize;
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let at = range.start + bytes.len() as u64;
            let read = retry_on_intr(|| pread(file, spare_capacity(&mut bytes), at));
            if read.map_err(|error| Error::reading(path, error))? == 0 {
                return Err(Error::changed(path));
            }
        }
        bytes.truncate(length);
        self.verify().map(|()| bytes)
    }

    /// The first bytes, or all if there are fewer.
    pub fn first(&self, count: u64) -> Result<Vec<u8>> {
        self.read(0..count.min(self.size))
    }

    /// Fails if a local file has changed. An object is checked by each request instead.
    pub fn verify(&self) -> Result<()> {
        let Content::File(file) = &*self.content else { return Ok(()) };
        let path = &self.file.path;
        let metadata = file.metadata().map_err(|error| Error::reading(path, error))?;
        let now = FileId::local(path.clone(), &metadata);
        match now.size == self.file.size && now.version == self.file.version {
            true => Ok(()),
            false => Err(Error::changed(path)),
        }
    }

    pub fn cursor(&self, position: u64) -> Cursor {
        Cursor { handle: self.clone(), position }
    }
}

/// A handle as a stream, for libraries that want one. It does not buffer.
pub(crate) struct Cursor {
    handle: Handle,
    position: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = self.position.min(self.handle.size);
        let end = (start + buffer.len() as u64).min(self.handle.size);
        let bytes = self.handle.read(start..end).map_err(io::Error::other)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.handle.size.checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        self.position = position.ok_or_else(|| io::Error::other("it is cut short or damaged"))?;
        Ok(self.position)
    }
}
