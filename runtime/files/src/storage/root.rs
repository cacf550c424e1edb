//! The folder that a server's clients are confined to.

use std::path::{Component, Path, PathBuf};

use super::is_device;
use super::list::{local, resolved};
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub struct Root(PathBuf);

impl Root {
    pub fn new(folder: &Path) -> Result<Self> {
        let fail = |error| Error::reading(&folder.to_string_lossy(), error);
        folder.read_dir().and_then(|_| folder.canonicalize()).map(Self).map_err(fail)
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// An absolute path without links, made relative to the root, if it is inside.
    pub fn below<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(&self.0).ok()
    }

    /// Refuses a path unless all that reading or writing it would touch is a file or a folder in the
    /// root. The error is the same whether or not there is anything at the place outside.
    pub fn admit(&self, path: &str) -> Result<()> {
        let is_inside = |path: &str| self.below(Path::new(&resolved(path))).is_some();
        // `write` makes missing folders, so it would make the one that a `..` leaves again.
        let climbs_from_inside = |up_to: &Path| match up_to.components().next_back() {
            Some(Component::ParentDir) => {
                let from = Path::new(".").join(up_to.parent().unwrap_or(up_to));
                from.canonicalize().is_ok_and(|from| self.below(&from).is_some())
            }
            _ => true,
        };
        let is_admitted = !path.contains("://")
            && is_inside(path)
            && Path::new(path).ancestors().all(climbs_from_inside)
            && !is_device(path)
            && local(path).iter().flatten().all(|file| is_inside(&file.path));
        match is_admitted {
            true => Ok(()),
            false => Err(Error::new(format!("{path} leads outside the server's root"))),
        }
    }

    /// One spelling for an admitted file, so that clients who spell it differently share its scan
    /// and never see each other's spelling. Its own name stays, as that gives its format.
    pub fn spelling(&self, path: &str) -> String {
        let respelled = || {
            let path = Path::new(path);
            let folder = PathBuf::from(resolved(Path::new(".").join(path.parent()?).to_str()?));
            Some(self.below(&folder)?.join(path.file_name()?).to_str()?.to_owned())
        };
        local(path).ok().and_then(|_| respelled()).unwrap_or_else(|| path.into())
    }
}
