//! A local file that is being written, and takes its target's place once it is whole and on disk.
//!
//! Where the file system allows, it has no name until then, so a process that is killed leaves
//! nothing. Elsewhere it is a hidden file that its writer keeps locked, and the next write to that
//! folder deletes those whose writers are gone.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::{Builder, TempPath};

const PREFIX: &str = ".sheaf-";
const SUFFIX: &str = ".partial";
const RANDOM_LETTERS: usize = 12;
/// An empty file that is younger than this may be about to be locked.
const NEWBORN: Duration = Duration::from_secs(60);

pub(super) struct Partial {
    pub file: File,
    name: Option<TempPath>,
    folder: PathBuf,
}

impl Partial {
    pub fn create_in(folder: &Path) -> io::Result<Self> {
        sweep(folder);
        let (file, name) = match nameless::create_in(folder) {
            Some(file) => (file, None),
            None => hidden(folder, |path| File::create_new(path))
                .map(|(file, name)| (file, Some(name)))?,
        };
        // Where there are no locks, no sweep gets one either.
        file.try_lock().ok();
        Ok(Self { file, name, folder: folder.into() })
    }

    pub fn replace(self, target: &Path) -> io::Result<()> {
        match self.file.sync_data() {
            Err(e) if matches!(e.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {}
            synced => synced?,
        }
        // A link cannot replace a file, but a rename can.
        let name = match self.name {
            Some(name) => name,
            None => hidden(&self.folder, |path| nameless::link(&self.file, path))?.1,
        };
        Ok(name.persist(target)?)
    }
}

pub(super) fn hidden<T>(
    folder: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<(T, TempPath)> {
    let mut builder = Builder::new();
    builder.prefix(PREFIX).suffix(SUFFIX).rand_bytes(RANDOM_LETTERS);
    Ok(builder.make_in(folder, make)?.into_parts())
}

fn sweep(folder: &Path) {
    let is_partial = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        let letters =
            name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.strip_suffix(SUFFIX));
        letters.is_some_and(|letters| letters.len() == RANDOM_LETTERS)
            && entry.file_type().is_ok_and(|kind| kind.is_file())
    };
    let remove = |path: &Path| -> io::Result<()> {
        let file = File::options().write(true).open(path)?;
        let about = file.metadata()?;
        if about.len() > 0 || about.modified()?.elapsed().is_ok_and(|age| age > NEWBORN) {
            file.try_lock()?;
            fs::remove_file(path)?;
        }
        Ok(())
    };
    for entry in fs::read_dir(folder).into_iter().flatten().flatten().filter(is_partial) {
        remove(&entry.path()).ok();
    }
}

#[cfg(target_os = "linux")]
mod nameless {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    use super::{File, Path, PathBuf, io};

    pub fn create_in(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::from(0o666)).ok()?);
        handle(&file).exists().then_some(file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, handle(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn handle(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}

#[cfg(not(target_os = "linux"))]
mod nameless {
    use super::{ErrorKind, File, Path, io};

    pub fn create_in(_: &Path) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}
