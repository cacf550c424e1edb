//! Remembers an input's dialect, types and pieces, which take a pass over a text file to find.

use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::Value;
use sheaf_files::{Listing, ReadOptions, Source};
use sheaf_steps::operator::{Error, Result};

use super::Cache;

/// A quicker survey is not worth a file.
const SLOW: Duration = Duration::from_millis(10);

/// The input at `path`, and the same as a scan's settings. These name its results in the cache.
pub fn survey(cache: Option<&Cache>, path: &str, options: &Value) -> Result<(Source, Value)> {
    let read = ReadOptions::deserialize(options).map_err(Error::new)?;
    let listing = Listing::of(path).map_err(Error::new)?;
    let describe = || {
        let source = listing.describe(&read).map_err(Error::new)?;
        serde_json::to_value(&source).map(|settings| (source, settings)).map_err(Error::new)
    };
    let Some(cache) = cache else { return describe() };
    if !listing.settle() {
        // The files could change unseen, so no other run may take this scan for its own.
        let (source, mut settings) = describe()?;
        settings["unsettled"] = uuid::Uuid::new_v4().to_string().into();
        return Ok((source, settings));
    }
    let key = serde_json::to_vec(&("survey", &listing, options)).map_err(Error::new)?;
    let known = cache.get(&key).and_then(|json| serde_json::from_slice::<Value>(&json).ok());
    if let Some(known) = known.and_then(|known| Some((Source::deserialize(&known).ok()?, known))) {
        return Ok(known);
    }
    let start = Instant::now();
    let (source, settings) = describe()?;
    if start.elapsed() >= SLOW {
        let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        cache.put(&key, name, settings.to_string().as_bytes());
    }
    Ok((source, settings))
}
