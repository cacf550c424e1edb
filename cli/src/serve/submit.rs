//! `sheaf submit`: sends files to a server, and ends as `sheaf run` would have.

use std::error::Error;
use std::io::{BufRead, BufReader, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use reqwest::Url;
use sheaf_compiler::Source;
use sheaf_runtime::{Credentials, Files};
use tempfile::SpooledTempFile;

use super::spool::IN_MEMORY;
use super::wire::{Answer, File, PATH, Request};
use crate::arguments::{Pipelines, TableFormat, setting};
use crate::describe::{require_unused, save};
use crate::failure::{Failure, wants_colour};
use crate::print::StandardOutput;
use crate::run::{show_notes, verdict};
use crate::sources;

const CONNECT: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Submit {
    /// Pipeline files; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Such as http://127.0.0.1:50060
    #[arg(long, value_name = "URL", value_parser = server)]
    server: Url,
    /// Override a `param`
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    set: Vec<String>,
    /// What the steps' random choices derive from. SQL's `random()` takes no seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// For standard output [default: a table on a terminal, else CSV]
    #[arg(long)]
    format: Option<TableFormat>,
    /// Write what the units that served these files did, as JSON
    #[arg(long, value_name = "OUT.json")]
    stats: Option<PathBuf>,
    /// Print only results and errors
    #[arg(long, short)]
    quiet: bool,
}

pub fn submit(arguments: &Submit) -> Result<(), Failure> {
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let posted = post(&arguments.server, request(arguments)?);
    let (mut answer, mut tables) = tokio.map_err(Failure::run)?.block_on(posted)?;
    let mut out = StandardOutput::new(arguments.format);
    for table in &answer.tables {
        answer.errors.extend(table.replay(&mut tables, &mut out).err().map(|e| e.to_string()));
    }
    let failed = show_notes(answer.notes, arguments.quiet);
    if let Some((path, stats)) = arguments.stats.as_ref().zip(answer.stats) {
        save(path, &format!("{stats:#}\n"))?;
    }
    answer.failure.map_or_else(|| verdict(answer.errors, failed), Err)
}

fn request(arguments: &Submit) -> Result<Request, Failure> {
    let own = Pipelines { files: arguments.files.clone(), ..Pipelines::default() };
    require_unused(arguments.stats.iter(), &own, &Files::default())?;
    let input = sources::read(&own)?;
    let real = |folder: &Path| Path::new(".").join(folder).canonicalize().map_err(Failure::run);
    let file = |Source { name, text, folder }: &Source| {
        Ok(File { name: name.clone(), text: text.clone(), folder: real(folder)? })
    };
    Ok(Request {
        files: input.sources().iter().map(file).collect::<Result<_, Failure>>()?,
        settings: arguments.set.clone(),
        folder: real(Path::new(""))?,
        seed: arguments.seed,
        colour: wants_colour(),
        wants_stats: arguments.stats.is_some(),
    })
}

/// The whole reply is taken before any is printed, so a slow reader of it holds up no server.
async fn post(server: &Url, request: Request) -> Result<(Answer, impl BufRead + use<>), Failure> {
    let url = server.as_str().trim_end_matches('/');
    let broken = |error: reqwest::Error| {
        let what = if error.is_connect() { "cannot reach a server" } else { "lost the server" };
        let cause = std::iter::successors(error.source(), |&error| error.source()).last();
        Failure::run(format!("{what} at {url}: {}", cause.unwrap_or(&error)))
    };
    // The token goes to the address that the user typed, and to no proxy or other place.
    let client = (reqwest::Client::builder().no_proxy())
        .redirect(reqwest::redirect::Policy::none())
        .tls_built_in_root_certs(server.scheme() == "https")
        .connect_timeout(CONNECT);
    let mut post = client.build().map_err(broken)?.post(format!("{url}{PATH}"));
    for (name, value) in Credentials::load().map_err(Failure::run)?.headers() {
        post = post.header(name, value);
    }
    let body = serde_json::to_vec(&request).map_err(Failure::run)?;
    let mut response = post.body(body).send().await.map_err(broken)?;
    if !response.status().is_success() {
        let why = response.text().await.map_err(broken)?;
        return Err(Failure::run(format!("the server at {url} refused: {why}")));
    }
    let mut reply = SpooledTempFile::new(IN_MEMORY);
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        reply.write_all(&chunk).map_err(Failure::run)?;
    }
    reply.rewind().map_err(Failure::run)?;
    let (mut reply, mut line) = (BufReader::new(reply), Vec::new());
    reply.read_until(b'\n', &mut line).map_err(Failure::run)?;
    let answer = serde_json::from_slice(&line)
        .map_err(|_| Failure::run(format!("what answers at {url} is not `sheaf serve`")))?;
    Ok((answer, reply))
}

fn server(text: &str) -> Result<Url, &'static str> {
    let full = if text.contains("://") { text.into() } else { format!("http://{text}") };
    let url = Url::parse(&full).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("write http://HOST:PORT")
}
