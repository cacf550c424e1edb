//! Which files a path stands for.

use std::fs;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::{FileId, piped, s3};
use crate::error::{Error, Result};
use crate::format::Format;

const WILDCARDS: [char; 3] = ['*', '?', '['];
const DEEPEST: usize = 32;
const GLOB: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

/// The files of a path, sorted by name. There is at least one, and none is empty.
pub(crate) fn list(path: &str) -> Result<Vec<FileId>> {
    let mut files = match s3::Object::at(path)? {
        Some(object) => objects(path, &object)?,
        None if piped::is_piped(path) => vec![piped::identify(path)?],
        None => local(path)?,
    };
    files.sort_by(|a, b| a.path.cmp(&b.path));
    let first = files.first().map(|file| file.path.clone());
    // Jobs that write a file per task leave empty ones behind.
    files.retain(|file| file.size > 0);
    match first {
        None if path.contains(WILDCARDS) => Err(Error::reading(path, "no file matches")),
        None => Err(Error::reading(path, "there is no data file there")),
        Some(first) if files.is_empty() => Err(Error::reading(&first, "the file is empty")),
        Some(_) => Ok(files),
    }
}

/// Whether reading `read_path` would take in `file`, which need not exist yet.
pub fn matches(read_path: &str, file: &str) -> bool {
    let (read_path, file) = (resolved(read_path), resolved(file));
    read_path == file || Selection::of(&read_path).is_ok_and(|selection| selection.takes(&file))
}

/// A folder, and which of the files below it are wanted.
struct Selection {
    /// Empty, or ends in a slash.
    folder: String,
    pattern: Option<Pattern>,
}

impl Selection {
    fn of(path: &str) -> Result<Self> {
        // Brackets in the name of a folder that exists are only brackets.
        let is_literal = |folder: &str| !folder.contains(WILDCARDS) || Path::new(folder).is_dir();
        if is_literal(path) {
            return Ok(Self { folder: format!("{}/", path.trim_end_matches('/')), pattern: None });
        }
        let cut = path
            .rmatch_indices('/')
            .map(|(at, _)| at + 1)
            .find(|&cut| is_literal(&path[..cut]))
            .unwrap_or(0);
        let pattern =
            Pattern::new(&path[cut..]).map_err(|error| Error::reading(path, error.msg))?;
        Ok(Self { folder: path[..cut].to_owned(), pattern: Some(pattern) })
    }

    /// A folder gives its data files: not notes, hidden files, or markers such as `_SUCCESS`.
    fn takes(&self, file: &str) -> bool {
        file.strip_prefix(&self.folder).is_some_and(|below| match &self.pattern {
            Some(pattern) => pattern.matches_with(below, GLOB),
            None => {
                let is_data =
                    Format::of_name(below).is_some() || below.to_lowercase().ends_with(".txt");
                is_data && !below.split('/').any(|name| name.starts_with(['.', '_', '~']))
            }
        })
    }

    /// How many folders down a wanted file may be.
    fn depth(&self) -> usize {
        match &self.pattern {
            Some(pattern) if !pattern.as_str().contains("**") => {
                pattern.as_str().matches('/').count()
            }
            _ => DEEPEST,
        }
    }

    fn walk(&self, folder: &str, depth: usize, files: &mut Vec<FileId>) -> Result<()> {
        let fail = |error| Error::reading(folder, error);
        for entry in fs::read_dir(if folder.is_empty() { "." } else { folder }).map_err(fail)? {
            let entry = entry.map_err(fail)?;
            let path = format!("{folder}{}", entry.file_name().to_string_lossy());
            if entry.path().is_dir() {
                // As in a shell, an unbounded descent does not follow links, which may form a loop.
                if depth > 0 && !(self.depth() == DEEPEST && entry.path().is_symlink()) {
                    self.walk(&format!("{path}/"), depth - 1, files)?;
                }
            } else if self.takes(&path) {
                let metadata = fs::metadata(&path).map_err(|error| Error::reading(&path, error))?;
                files.push(FileId::local(path, &metadata));
            }
        }
        Ok(())
    }
}

pub(super) fn local(path: &str) -> Result<Vec<FileId>> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_file() => {
            return Ok(vec![FileId::local(path.to_owned(), &metadata)]);
        }
        Ok(metadata) if metadata.is_dir() => {}
        Ok(_) => {
            return Err(Error::reading(
                path,
                "it is a named pipe or a device; send it to standard input, and read \"/dev/stdin\"",
            ));
        }
        Err(_) if path.contains("://") => {
            return Err(Error::reading(path, "the only URLs that work start with s3://"));
        }
        Err(_) if path.contains(WILDCARDS) => {}
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return Err(Error::reading(path, "no such file"));
        }
        Err(error) => return Err(Error::reading(path, error)),
    }
    let selection = Selection::of(path)?;
    let mut files = Vec::new();
    selection.walk(&selection.folder, selection.depth(), &mut files)?;
    Ok(files)
}

fn objects(path: &str, object: &s3::Object) -> Result<Vec<FileId>> {
    if !path.ends_with('/')
        && !path.contains('*')
        && let Some(file) = object.identify()?
    {
        return Ok(vec![file]);
    }
    let selection = Selection::of(path)?;
    let mut files =
        s3::Object::at(&selection.folder)?.map_or(Ok(Vec::new()), |folder| folder.list())?;
    files.retain(|file| selection.takes(&file.path));
    Ok(files)
}

/// One spelling for a local path: absolute, with links followed as far as it exists.
pub fn resolved(path: &str) -> String {
    let (false, Ok(absolute)) = (path.starts_with(s3::SCHEME), std::path::absolute(path)) else {
        return path.to_owned();
    };
    let mut resolved = PathBuf::new();
    for component in absolute.components() {
        if component == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    resolved.to_string_lossy().into_owned()
}
