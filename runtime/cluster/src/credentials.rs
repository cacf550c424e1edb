//! What every request must show: the token, and that it comes from the same build.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tonic::codegen::http::HeaderMap;
use tonic::service::Interceptor;
use tonic::{Request, Status};

use crate::Result;

const TOKEN: &str = "sheaf-token";
const BUILD: &str = "sheaf-build";

/// How a GNU build id's note ends, before the id: its type and its owner.
const BUILD_ID_NOTE: &[u8] = b"\x03\0\0\0GNU\0";

#[derive(Clone)]
pub struct Credentials {
    /// A digest fits a header whatever the token is, and blake3 compares digests in constant time.
    token: blake3::Hash,
    build: String,
}

impl Credentials {
    pub fn load() -> Result<Self> {
        let build = build().map_err(|error| format!("cannot read sheaf's own file: {error}"))?;
        Ok(Self { token: blake3::hash(token()?.trim().as_bytes()), build })
    }

    pub fn headers(&self) -> [(&'static str, String); 2] {
        [(TOKEN, self.token.to_hex().to_string()), (BUILD, self.build.clone())]
    }

    /// Whoever lacks the token does not learn the version either.
    pub fn check(&self, headers: &HeaderMap) -> std::result::Result<(), Status> {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        if header(TOKEN).and_then(|hex| blake3::Hash::from_hex(hex).ok()) != Some(self.token) {
            return Err(Status::unauthenticated(
                "the token is wrong; set SHEAF_TOKEN to the one that it was started with",
            ));
        }
        match header(BUILD).unwrap_or("of no known version") {
            build if build == self.build => Ok(()),
            other => Err(Status::failed_precondition(format!(
                "it is sheaf {}, and this is sheaf {other}; use the same build everywhere",
                self.build
            ))),
        }
    }
}

impl Interceptor for Credentials {
    fn call(&mut self, mut request: Request<()>) -> std::result::Result<Request<()>, Status> {
        for (name, value) in self.headers() {
            let value = value.parse().map_err(|_| Status::internal("a header is not text"))?;
            request.metadata_mut().insert(name, value);
        }
        ballista_core::version::insert_version_header(request.metadata_mut());
        Ok(request)
    }
}

fn token() -> Result<String> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    if let Some(token) = variable("SHEAF_TOKEN") {
        return not_blank(token.to_string_lossy().into(), "SHEAF_TOKEN");
    }
    let folder = variable("XDG_CONFIG_HOME").map(PathBuf::from);
    let folder = folder.or_else(|| Some(std::env::home_dir()?.join(".config")));
    let path = folder.ok_or("there is no home folder to keep a token in; set SHEAF_TOKEN")?;
    let path = path.join("sheaf").join("token");
    let token = token_file(&path)
        .map_err(|error| format!("cannot use the token in {}: {error}", path.display()))?;
    not_blank(token, &path.to_string_lossy())
}

fn not_blank(token: String, place: &str) -> Result<String> {
    if token.trim().is_empty() { Err(format!("the token in {place} is blank")) } else { Ok(token) }
}

/// Makes the file if it is missing. Processes that start together end up with the same one.
fn token_file(path: &Path) -> io::Result<String> {
    if let Some(folder) = path.parent().filter(|_| !path.exists()) {
        fs::create_dir_all(folder)?;
        // Only its owner can read a temporary file.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(file, "{}", uuid::Uuid::new_v4().simple())?;
        match file.persist_noclobber(path) {
            Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => Err(failed.error)?,
            _ => {}
        }
    }
    if fs::metadata(path)?.mode() & 0o077 != 0 {
        return Err(io::Error::other("other users have access to it; give it mode 600"));
    }
    fs::read_to_string(path)
}

/// The file that this process runs, even if it has since been replaced.
pub fn executable() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    Ok(if cfg!(target_os = "linux") && !path.exists() { "/proc/self/exe".into() } else { path })
}

/// The version, and a digest of the executable. Where the linker has left its own digest in the
/// first page, that page stands for the rest.
fn build() -> io::Result<String> {
    let mut file = File::open(executable()?)?;
    let mut page = Vec::new();
    (&mut file).take(4096).read_to_end(&mut page)?;
    let mut digest = blake3::Hasher::new();
    digest.update(&file.metadata()?.len().to_le_bytes()).update(&page);
    if !page.windows(BUILD_ID_NOTE.len()).any(|window| window == BUILD_ID_NOTE) {
        digest.update_reader(file)?;
    }
    Ok(format!("{}+{}", env!("CARGO_PKG_VERSION"), &digest.finalize().to_hex()[..16]))
}
