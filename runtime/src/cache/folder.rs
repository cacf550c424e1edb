//! The cache's folder: its files, its limit, and the line between them and everyone else's files.
//!
//! ```text
//! sheaf-cache-size             the bytes in use, so that a run need not count them
//! SHELF/RUN.sheaf-cache        both names are 32 hexadecimal digits
//! ```

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, DirEntry, File, OpenOptions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use indexmap::IndexMap;
use rustix::fs::OFlags;
use rustix::process::{Resource, geteuid, getrlimit};

use super::record::{self, Shelf};

const EXTENSION: &str = ".sheaf-cache";
const LEDGER: &str = "sheaf-cache-size";
/// A file is what is evicted, so a run starts another once it has this share of the limit.
const FILES_IN_LIMIT: u64 = 64;
/// A run reads through all the files of its shelves, which must not take ever longer.
const FILES_ON_SHELF: usize = 500;
/// What a file is charged beyond its length: its last block, and its shelf's.
const FILE_OVERHEAD: u64 = 8192;
/// The cache leaves this much of its disk, or a tenth of a small one, for the run's outputs.
const SPARE_BYTES: u64 = 100_000_000;

#[derive(Clone, Debug)]
pub struct Folder {
    pub root: PathBuf,
    pub limit: u64,
}

/// What the cache holds for the inputs of one name.
#[derive(Debug)]
pub struct Listed {
    pub input: String,
    pub files: u64,
    pub bytes: u64,
    pub used: SystemTime,
}

struct Found {
    path: PathBuf,
    bytes: u64,
    used: SystemTime,
}

impl Folder {
    /// The latest used come first.
    pub fn files(&self, shelf: Shelf) -> Vec<PathBuf> {
        let mut files = files_in(&self.shelf(shelf)).unwrap_or_default();
        files.sort_by_key(|file| Reverse(file.used));
        files.iter().skip(FILES_ON_SHELF).for_each(|file| drop(remove(&file.path)));
        files.into_iter().take(FILES_ON_SHELF).map(|file| file.path).collect()
    }

    pub fn list(&self) -> io::Result<Vec<Listed>> {
        let mut listed: IndexMap<String, Listed> = IndexMap::new();
        for Found { path, bytes, used } in self.all()? {
            let input = File::open(path).and_then(|mut file| record::input(&mut file));
            let input = input.unwrap_or_else(|_| "(damaged)".into());
            let row =
                listed.entry(input.clone()).or_insert(Listed { input, files: 0, bytes: 0, used });
            (row.files, row.bytes) = (row.files + 1, row.bytes + bytes);
        }
        Ok(listed.into_values().collect())
    }

    pub fn clear(&self) -> io::Result<u64> {
        let files = self.all()?;
        files.iter().try_for_each(|file| remove(&file.path))?;
        self.shelves()?.iter().for_each(|shelf| drop(fs::remove_dir(shelf)));
        unless_missing(fs::remove_file(self.root.join(LEDGER)))?;
        Ok(files.iter().map(|file| file.bytes).sum())
    }

    fn shelf(&self, shelf: Shelf) -> PathBuf {
        self.root.join(format!("{:032x}", shelf.0))
    }

    fn shelves(&self) -> io::Result<Vec<PathBuf>> {
        let is_shelf = |entry: &DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
        Ok(named(&self.root, "")?.into_iter().filter(is_shelf).map(|entry| entry.path()).collect())
    }

    /// The latest used come first. A shelf that cannot be read is another user's.
    fn all(&self) -> io::Result<Vec<Found>> {
        let shelves = self.shelves()?;
        let mut files: Vec<_> =
            shelves.iter().flat_map(|shelf| files_in(shelf)).flatten().collect();
        files.sort_by_key(|file| Reverse(file.used));
        Ok(files)
    }

    /// Makes room for some bytes, and counts them before they are written: a run that is killed
    /// then leaves the count too high, which only brings the next recount forward.
    fn reserve(&self, bytes: u64) -> io::Result<()> {
        let ledger = private().read(true).create(true).open(self.root.join(LEDGER))?;
        let disk = rustix::fs::fstatvfs(&ledger)?;
        let spare = SPARE_BYTES.min(disk.f_blocks.saturating_mul(disk.f_frsize) / 10);
        if disk.f_bavail.saturating_mul(disk.f_frsize) < bytes + spare {
            return Err(io::Error::other("its disk is nearly full"));
        }
        ledger.lock()?;
        // The count is followed by its complement, so that damage shows.
        let read = || record::number(&mut &ledger).ok();
        let counted = read().filter(|count| read() == Some(!count));
        let total = match counted.filter(|count| count.saturating_add(bytes) <= self.limit) {
            Some(count) => count + bytes,
            None => self.evict(bytes)? + bytes,
        };
        ledger.write_all_at([total, !total].map(u64::to_le_bytes).as_flattened(), 0)
    }

    /// Recounts, and gives the bytes that stay. If `more` does not fit, the least recently used go
    /// until a tenth of the limit is free, so that counting stays rare.
    fn evict(&self, more: u64) -> io::Result<u64> {
        let mut files = self.all()?;
        let mut total: u64 = files.iter().map(|file| file.bytes + FILE_OVERHEAD).sum();
        let goal = if total + more > self.limit { self.limit / 10 * 9 } else { self.limit };
        while let Some(file) = files.pop_if(|_| total + more > goal) {
            remove(&file.path)?;
            total -= file.bytes + FILE_OVERHEAD;
        }
        Ok(total)
    }
}

/// One run's writing to one shelf. It holds no file open, as a run may have thousands of shelves.
pub struct Appender {
    shelf: Shelf,
    input: String,
    /// The file so far, and its length.
    file: Option<(PathBuf, u64)>,
}

impl Appender {
    pub fn new(shelf: Shelf, input: &str) -> Self {
        Self { shelf, input: input.into(), file: None }
    }

    /// Records that are too large for the limit are left out.
    pub fn append(&mut self, folder: &Folder, records: &[Vec<u8>]) -> io::Result<()> {
        // To write past `ulimit -f` would end the process.
        let largest = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX).min(folder.limit);
        let start = record::start(&self.input);
        let bytes: u64 = records.iter().chain([&start]).map(|record| record.len() as u64).sum();
        if bytes + FILE_OVERHEAD > largest {
            return Ok(());
        }
        let roomy = largest.min(folder.limit / FILES_IN_LIMIT);
        let known = self.file.take().filter(|(_, length)| length + bytes <= roomy);
        let reopen =
            |(path, length)| Some((private().append(true).open(&path).ok()?, path, length));
        let (file, path, length) = match known.and_then(reopen) {
            Some(known) => folder.reserve(bytes).map(|()| known)?,
            None => {
                let make = |path: &Path| DirBuilder::new().recursive(true).mode(0o700).create(path);
                make(&folder.root)?;
                folder.reserve(bytes + FILE_OVERHEAD)?;
                let shelf = folder.shelf(self.shelf);
                make(&shelf)?;
                let path = shelf.join(format!("{}{EXTENSION}", uuid::Uuid::new_v4().simple()));
                (private().create_new(true).open(&path)?, path, 0)
            }
        };
        let mut out = BufWriter::with_capacity(1 << 16, file);
        let start = (length == 0).then_some(&start);
        start.into_iter().chain(records).try_for_each(|bytes| out.write_all(bytes))?;
        out.flush()?;
        self.file = Some((path, length + bytes));
        Ok(())
    }
}

/// A file's time of modification says when it was last of use.
pub fn mark_used(path: &Path) {
    File::open(path).and_then(|file| file.set_modified(SystemTime::now())).ok();
}

/// Its shelf goes too, if nothing else is in it.
pub fn remove(path: &Path) -> io::Result<()> {
    unless_missing(fs::remove_file(path))?;
    path.parent().map(fs::remove_dir);
    Ok(())
}

/// The files hold users' data.
fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).mode(0o600).custom_flags(OFlags::NOFOLLOW.bits() as i32);
    options
}

/// Only this user's own files count: another's could say anything.
fn files_in(shelf: &Path) -> io::Result<Vec<Found>> {
    let user = geteuid().as_raw();
    let found = |entry: DirEntry| {
        let about = entry.metadata().ok().filter(|about| about.is_file() && about.uid() == user)?;
        Some(Found { path: entry.path(), bytes: about.len(), used: about.modified().ok()? })
    };
    Ok(named(shelf, EXTENSION)?.into_iter().filter_map(found).collect())
}

/// The entries of a folder that have names of the cache's making.
fn named(folder: &Path, suffix: &str) -> io::Result<Vec<DirEntry>> {
    let is_ours = |entry: &DirEntry| {
        let name = entry.file_name();
        name.as_encoded_bytes().strip_suffix(suffix.as_bytes()).is_some_and(|stem| {
            stem.len() == 32 && stem.iter().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
        })
    };
    unless_missing(fs::read_dir(folder).map(|all| all.flatten().filter(is_ours).collect()))
}

/// Another run may evict or clear anything at any time.
fn unless_missing<T: Default>(outcome: io::Result<T>) -> io::Result<T> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(T::default()),
        outcome => outcome,
    }
}
