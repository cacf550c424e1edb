//! What runs leave for later runs, in the user's cache folder.
//!
//! The folder has a **shelf** for each input as one build on one kind of CPU saw it. A run adds a
//! file of its own to a shelf, and appends **records** to that as its tasks finish. Nothing is ever
//! changed in place and every record has a checksum, so runs need not wait for each other, nothing
//! is synced to disk, and whatever goes wrong is a miss.

mod arrays;
mod folder;
mod index;
mod journal;
mod keeper;
mod prune;
mod record;
mod remarks;
mod results;
mod slot;
mod survey;
mod worth;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use sheaf_steps::operator::{Error, Result};

pub use self::folder::Listed;
use self::folder::{Appender, Folder};
pub use self::keeper::Keeper;
use self::record::{Address, Shelf};
pub use self::remarks::Remark;
pub use self::slot::Slot;
pub use self::survey::survey;
pub use self::worth::is_worth_keeping;

const DEFAULT_LIMIT: u64 = 10_000_000_000;

#[derive(Clone, Debug)]
pub struct Cache {
    folder: Folder,
    maker: blake3::Hash,
}

impl Cache {
    /// The one in `SHEAF_CACHE`, or else in the user's cache folder. Nothing is made until something
    /// is put in it.
    pub fn open() -> Result<Self> {
        static MAKER: LazyLock<io::Result<blake3::Hash>> = LazyLock::new(maker);
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let root = (variable("SHEAF_CACHE").map(PathBuf::from))
            .or_else(|| Some(dirs::cache_dir()?.join("sheaf")))
            .ok_or_else(|| Error::new("there is no home folder; set SHEAF_CACHE to a folder"))?;
        // A server changes its current folder.
        let root = std::path::absolute(root).map_err(Error::new)?;
        let limit = variable("SHEAF_CACHE_LIMIT").map_or(Ok(DEFAULT_LIMIT), |size| {
            parse_size::parse_size(size.as_encoded_bytes())
                .map_err(|_| Error::new("SHEAF_CACHE_LIMIT must be a size, such as 500MB or 20GB"))
        })?;
        let unknown = |error| Error::new(format!("cannot tell which build this is: {error}"));
        Ok(Self { folder: Folder { root, limit }, maker: *MAKER.as_ref().map_err(unknown)? })
    }

    /// What this build last put under a key, unless that is gone or damaged.
    pub fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        let shelf = self.shelf(key);
        self.folder.files(shelf).into_iter().find_map(|path| {
            let (place, _) = record::scan(&path).ok()?.next()?;
            let body = record::read(&path, place, shelf).ok()?;
            folder::mark_used(&path);
            Some(body.to_vec())
        })
    }

    /// Keeps a few bytes if it can. The key must hold all that they depend on, but for the build and
    /// the CPU. `input` is the name of the file that they are about, for [`Self::list`].
    pub fn put(&self, key: &[u8], input: &str, bytes: &[u8]) {
        let shelf = self.shelf(key);
        let record = record::seal(shelf, &[Address::default()], &[bytes]);
        Appender::new(shelf, input).append(&self.folder, &[record]).ok();
    }

    pub fn path(&self) -> &Path {
        &self.folder.root
    }

    /// In bytes.
    pub fn limit(&self) -> u64 {
        self.folder.limit
    }

    /// What there is for each input, the latest used first.
    pub fn list(&self) -> Result<Vec<Listed>> {
        self.folder.list().map_err(|error| self.failure("read", &error))
    }

    /// Deletes the files that sheaf wrote, and no others. It gives their size.
    pub fn clear(&self) -> Result<u64> {
        self.folder.clear().map_err(|error| self.failure("clear", &error))
    }

    fn shelf(&self, key: &[u8]) -> Shelf {
        Shelf::of(&blake3::keyed_hash(self.maker.as_bytes(), key))
    }

    fn failure(&self, verb: &str, error: &io::Error) -> Error {
        Error::new(format!("cannot {verb} the cache in {}: {error}", self.path().display()))
    }
}

/// The build and the kind of CPU. Hashing the whole executable would take longer than a small run,
/// so its size, its time and its first page, which has the linker's digest, stand for it.
fn maker() -> io::Result<blake3::Hash> {
    let executable = File::open(sheaf_cluster::executable()?)?;
    let metadata = executable.metadata()?;
    let simd = std::env::var_os("SHEAF_SIMD");
    let about = format!("{:?}", (metadata.len(), metadata.modified()?, simd, instructions()));
    let mut digest = blake3::Hasher::new();
    Ok(digest.update(about.as_bytes()).update_reader(executable.take(4096))?.finalize())
}

/// The optional instructions by which kernels and their libraries choose their arithmetic.
fn instructions() -> Vec<bool> {
    #[cfg(target_arch = "x86_64")]
    return vec![
        is_x86_feature_detected!("fma"),
        is_x86_feature_detected!("avx2"),
        is_x86_feature_detected!("avx512f"),
        is_x86_feature_detected!("avx512bw"),
        is_x86_feature_detected!("avx512vnni"),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    Vec::new()
}
