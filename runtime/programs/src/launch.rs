//! How a program is started, and how to tell that it has changed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::Result;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Launch {
    /// A name to look for in `PATH`, or a path from `folder`.
    pub program: String,
    /// Each reaches the program as it is. No shell sees them.
    pub args: Vec<String>,
    /// The program's current folder.
    pub folder: PathBuf,
    pub environment: Vec<(String, String)>,
    /// What it writes to standard error is passed on to ours.
    pub echoes: bool,
    /// No process answers for another version than the one that it was started for.
    pub version: String,
}

impl Launch {
    pub(crate) fn executable(&self) -> Result<PathBuf> {
        let program = &self.program;
        if program.contains('/') {
            return Ok(self.folder.join(program));
        }
        let is_executable = |path: &PathBuf| {
            path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
        };
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&path).filter_map(|f| std::path::absolute(f).ok());
        folders.map(|folder| folder.join(program)).find(is_executable).ok_or_else(|| {
            let mend = match program.contains(' ') {
                true => "no shell is used, so its arguments go in a list of their own".into(),
                false => format!("for a file beside the pipeline, write \"./{program}\""),
            };
            format!("there is no program `{program}` in PATH; {mend}")
        })
    }

    /// A version that changes with the executable, and with any file that an argument names.
    pub fn current_version(&self) -> Result<String> {
        let executable = self.executable()?;
        let values = self.args.iter().filter_map(|arg| Some(arg.split_once('=')?.1));
        let named = self.args.iter().map(String::as_str).chain(values);
        let files = named.map(|arg| self.folder.join(arg)).filter(|path| path.is_file());
        let stamps: Vec<String> = files.map(|path| stamp(&path)).collect();
        Ok(format!("{} {} {}", executable.display(), stamp(&executable), stamps.join(" ")))
    }
}

/// Changes whenever a file is written or replaced, or a folder's entries change.
pub fn stamp(path: &Path) -> String {
    path.metadata().map_or("missing".into(), |file| {
        format!("{}:{}:{}.{}", file.ino(), file.size(), file.ctime(), file.ctime_nsec())
    })
}
