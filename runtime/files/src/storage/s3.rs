//! S3 behind blocking calls, configured by the usual `AWS_` variables.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::path::Path;
use object_store::{
    GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig, WriteMultipart,
};
use tokio::runtime::{Builder, Runtime};

use super::FileId;
use crate::error::{Error, Result};
use crate::recent::Recent;

pub(super) const SCHEME: &str = "s3://";

/// S3 allows 10,000 parts, so a larger upload takes larger ones.
const PART_BYTES: u64 = 16 << 20;

type Answer<T> = object_store::Result<T>;

/// An object, or the prefix of several.
#[derive(Clone, Debug)]
pub(super) struct Object {
    url: String,
    bucket: String,
    key: Path,
    store: Arc<AmazonS3>,
}

impl Object {
    /// `None` if the path is not an S3 URL.
    pub fn at(url: &str) -> Result<Option<Self>> {
        static STORES: Recent<String, Arc<AmazonS3>> = Recent::new();
        let Some(rest) = url.strip_prefix(SCHEME) else { return Ok(None) };
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        if bucket.is_empty()
            || !bucket.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c))
        {
            return Err(Error::in_file(url, "an S3 URL is written s3://bucket/key"));
        }
        let key = Path::parse(key).map_err(|error| Error::in_file(url, error))?;
        let store = STORES.get(bucket.to_owned(), || {
            connect(bucket).map_err(|error| Error::in_file(url, error))
        })?;
        Ok(Some(Self { url: url.to_owned(), bucket: bucket.to_owned(), key, store }))
    }

    /// `None` if there is no such object.
    pub fn identify(&self) -> Result<Option<FileId>> {
        if self.key.as_ref().is_empty() {
            return Ok(None);
        }
        match self.call(|store, key| async move { store.head(&key).await }) {
            Ok(meta) => Ok(Some(self.file(meta))),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(Error::reading(&self.url, error)),
        }
    }

    /// Every object below this prefix.
    pub fn list(&self) -> Result<Vec<FileId>> {
        let all = self
            .call(|store, key| async move { store.list(Some(&key)).try_collect::<Vec<_>>().await });
        Ok(all
            .map_err(|error| Error::reading(&self.url, error))?
            .into_iter()
            .map(|meta| self.file(meta))
            .collect())
    }

    pub fn read(&self, range: Range<u64>, version: &str) -> Result<Vec<u8>> {
        let if_match = (!version.is_empty()).then(|| version.to_owned());
        self.get(GetOptions { range: Some(range.into()), if_match, ..GetOptions::default() })
            .map(Vec::from)
    }

    pub fn get(&self, options: GetOptions) -> Result<Bytes> {
        let bytes = self
            .call(|store, key| async move { store.get_opts(&key, options).await?.bytes().await });
        bytes.map_err(|error| match error {
            object_store::Error::Precondition { .. } => Error::changed(&self.url),
            error => Error::reading(&self.url, error),
        })
    }

    pub fn put(&self, bytes: Bytes) -> Result<()> {
        self.change(|store, key| async move { store.put(&key, bytes.into()).await.map(drop) })
    }

    /// Uploads a file from its current position. The object appears when the last part is in.
    pub fn upload(&self, mut file: File) -> Result<()> {
        let size = file.metadata().map_err(|error| Error::writing(&self.url, error))?.len();
        let part_bytes = PART_BYTES.max(size / 9000);
        let mut next_part = move || {
            let mut part = Vec::new();
            (&mut file)
                .take(part_bytes)
                .read_to_end(&mut part)
                .map(|_| Bytes::from(part))
                .map_err(failure)
        };
        self.change(|store, key| async move {
            if size <= part_bytes {
                return store.put(&key, next_part()?.into()).await.map(drop);
            }
            let mut parts = WriteMultipart::new_with_chunk_size(
                store.put_multipart(&key).await?,
                part_bytes as usize,
            );
            for _ in 0..size.div_ceil(part_bytes) {
                match parts.wait_for_capacity(4).await.and_then(|()| next_part()) {
                    Ok(part) => parts.put(part),
                    Err(error) => return parts.abort().await.and(Err(error)),
                }
            }
            parts.finish().await.map(drop)
        })
    }

    /// Deletes every object below this prefix.
    pub fn delete_below(&self) -> Result<()> {
        self.change(|store, key| async move {
            let keys = store.list(Some(&key)).map_ok(|meta| meta.location).boxed();
            store.delete_stream(keys).try_for_each(|_| async { Ok(()) }).await
        })
    }

    fn file(&self, meta: ObjectMeta) -> FileId {
        let path = format!("{SCHEME}{}/{}", self.bucket, meta.location);
        // A listing may leave out the quotes that a header has, and a condition needs.
        let version =
            meta.e_tag.map(|tag| format!("\"{}\"", tag.trim_matches('"'))).unwrap_or_default();
        FileId { path, size: meta.size, version, start: Default::default() }
    }

    fn change<F>(&self, request: impl FnOnce(Arc<AmazonS3>, Path) -> F) -> Result<()>
    where
        F: Future<Output = Answer<()>> + Send + 'static,
    {
        self.call(request).map_err(|error| Error::writing(&self.url, error))
    }

    /// Waits on a channel, which unlike `block_on` is allowed on another runtime's threads.
    fn call<T: Send + 'static, F>(
        &self,
        request: impl FnOnce(Arc<AmazonS3>, Path) -> F,
    ) -> Answer<T>
    where
        F: Future<Output = Answer<T>> + Send + 'static,
    {
        static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
            Builder::new_multi_thread().worker_threads(2).thread_name("s3").enable_all().build()
        });
        let (sender, receiver) = mpsc::channel();
        let request = request(self.store.clone(), self.key.clone());
        RUNTIME.as_ref().map_err(failure)?.spawn(async move { drop(sender.send(request.await)) });
        receiver.recv().map_err(failure)?
    }
}

fn connect(bucket: &str) -> Answer<Arc<AmazonS3>> {
    let retry = RetryConfig {
        max_retries: 4,
        retry_timeout: Duration::from_secs(60),
        ..RetryConfig::default()
    };
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
    let value = |key| builder.get_config_value(&key).filter(|value| !value.is_empty());
    let has_key = value(Key::AccessKeyId).or(value(Key::SecretAccessKey)).is_some();
    let has_role = value(Key::WebIdentityTokenFile).and(value(Key::RoleArn)).is_some();
    if value(Key::S3Endpoint).or(value(Key::Endpoint)).is_some_and(|url| url.starts_with("http://"))
    {
        builder = builder.with_allow_http(true);
    }
    // Left alone, the library would go on to ask the machine's metadata address for credentials.
    if !has_key && !has_role {
        builder =
            builder.with_access_key_id("").with_secret_access_key("").with_skip_signature(true);
    }
    builder.build().map(Arc::new)
}

fn failure(cause: impl ToString) -> object_store::Error {
    object_store::Error::Generic { store: "S3", source: cause.to_string().into() }
}
