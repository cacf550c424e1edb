//! A run's own folder in the store. Nothing outside it is ever written or deleted.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sheaf_files::Folder;
use sheaf_steps::operator::{Error, Result};

/// The id is a number, so that it cannot name a path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Address {
    store: String,
    id: u128,
}

impl Address {
    /// `store` is an absolute path or a URL.
    pub fn new(store: &str) -> Self {
        Self { store: store.into(), id: uuid::Uuid::new_v4().as_u128() }
    }

    fn location(&self) -> String {
        format!("{}/sheaf-run-{:032x}", self.store.trim_end_matches('/'), self.id)
    }
}

/// The folder is deleted when this is dropped. The client and each worker hold one until the run
/// has ended, so the folder goes even if the client is killed.
pub struct Space {
    pub folder: Folder,
}

impl Space {
    pub fn create(address: &Address) -> Result<Self> {
        Ok(Self { folder: Folder::create(&address.location()).map_err(Error::new)? })
    }

    pub fn open(address: &Address) -> Result<Self> {
        Ok(Self { folder: Folder::open(&address.location()).map_err(Error::new)? })
    }

    pub fn put(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.folder.put(name, serde_json::to_vec(value).map_err(Error::new)?).map_err(Error::new)
    }

    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        serde_json::from_slice(&self.folder.get(name).map_err(Error::new)?)
            .map_err(|error| Error::new(format!("{name} in the store is damaged: {error}")))
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        self.folder.delete_all().ok();
    }
}
