//! Takes submissions, and sends their answers. A place in the queue is held from before a request
//! is read until its answer has been sent, so the queue bounds all that the server holds for clients.

use std::io::{self, Cursor, Read, Seek};
use std::net::SocketAddr;
use std::sync::{Arc, Weak, mpsc};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header::CONTENT_LENGTH;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures::{SinkExt, StreamExt};
use sheaf_runtime::{Cluster, Credentials};
use tempfile::SpooledTempFile;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::timeout;

use super::wire::{Answer, PATH, Request};
use crate::failure::{Failure, say};

const MAX_REQUEST_BYTES: usize = 16_000_000;
/// How long a client may take to send its request, or to take the next chunk of its answer.
const PATIENCE: Duration = Duration::from_secs(30);
const CHUNK_BYTES: u64 = 256 << 10;
/// How long a stopping server waits for connections that hold no place in the queue.
const LINGER: Duration = Duration::from_secs(2);

pub enum Event {
    Submitted(Submission),
    Stopping,
}

pub struct Submission {
    pub request: Request,
    pub arrived: Instant,
    pub caller: Caller,
    reply: oneshot::Sender<Reply>,
    place: OwnedSemaphorePermit,
}

type Reply = (Answer, SpooledTempFile, OwnedSemaphorePermit);
type Refusal = (StatusCode, String);

/// Whoever waits for a submission's answer.
#[derive(Clone)]
pub struct Caller(Weak<()>);

impl Caller {
    pub fn has_left(&self) -> bool {
        self.0.strong_count() == 0
    }
}

impl Submission {
    pub fn answer(self, answer: Answer, tables: SpooledTempFile) {
        self.reply.send((answer, tables, self.place)).ok();
    }
}

struct Queue {
    credentials: Credentials,
    length: u16,
    places: Arc<Semaphore>,
    events: mpsc::Sender<Event>,
}

/// Listens on a thread of its own. The events end once the server has been told to stop, and all
/// that it had taken is answered.
pub fn listen(address: SocketAddr, length: u16) -> Result<mpsc::Receiver<Event>, Failure> {
    let (events, received) = mpsc::channel();
    let credentials = Credentials::load().map_err(Failure::run)?;
    let places = Arc::new(Semaphore::new(length.into()));
    let queue = Arc::new(Queue { credentials, length, places, events });
    let start = || {
        let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = tokio.block_on(TcpListener::bind(address))?;
        let stop = tokio.block_on(async { told_to_stop() })?;
        say("serve", &format!("listening on http://{}", listener.local_addr()?));
        std::thread::Builder::new().spawn(move || tokio.block_on(accept(listener, queue, stop)))
    };
    start().map_err(|error| Failure::run(format!("cannot listen on {address}: {error}")))?;
    Ok(received)
}

/// Completes at the first Ctrl-C or SIGTERM. A second one ends the process.
fn told_to_stop() -> io::Result<oneshot::Receiver<()>> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let (tell, told) = oneshot::channel();
    tokio::spawn(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        say("serve", "stopping once the queue is answered; interrupt again to stop now");
        tell.send(()).ok();
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        std::process::exit(Cluster::INTERRUPTED.into());
    });
    Ok(told)
}

async fn accept(listener: TcpListener, queue: Arc<Queue>, stop: oneshot::Receiver<()>) {
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let router = Router::new().fallback(submit).with_state(queue.clone());
    let (close, closed) = oneshot::channel::<()>();
    let server = axum::serve(listener, router).with_graceful_shutdown(async { drop(closed.await) });
    let drained = async {
        stop.await.ok();
        drop(close);
        queue.events.send(Event::Stopping).ok();
        let _all = queue.places.acquire_many(queue.length.into()).await;
        tokio::time::sleep(LINGER).await;
    };
    tokio::select! { _ = server.into_future() => {}, () = drained => {} }
}

async fn submit(
    State(queue): State<Arc<Queue>>,
    request: axum::extract::Request,
) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let place = match queue.credentials.check(&head.headers) {
        Err(status) => Err((StatusCode::UNAUTHORIZED, status.message().into())),
        Ok(()) if head.method != Method::POST || head.uri.path() != PATH => {
            Err((StatusCode::NOT_FOUND, "this is `sheaf serve`; use `sheaf submit`".into()))
        }
        Ok(()) => queue.places.clone().try_acquire_owned().map_err(|_| {
            let full = format!("the queue is full, at {}; try again later", queue.length);
            (StatusCode::SERVICE_UNAVAILABLE, full)
        }),
    };
    // A client that is still sending would see a broken connection, and not why it was refused.
    let bytes = read(body, if place.is_ok() { MAX_REQUEST_BYTES } else { 0 }).await;
    let place = place?;
    let request = serde_json::from_slice(&bytes?)
        .map_err(|error| (StatusCode::BAD_REQUEST, format!("this is no submission: {error}")))?;
    let (reply, replied) = oneshot::channel();
    // When the connection closes, this function's future is dropped, and this with it.
    let waiting = Arc::new(());
    let caller = Caller(Arc::downgrade(&waiting));
    let submission = Submission { request, arrived: Instant::now(), caller, reply, place };
    queue.events.send(Event::Submitted(submission)).ok();
    let lost = || (StatusCode::INTERNAL_SERVER_ERROR, "internal error".to_string());
    send(replied.await.map_err(|_| lost())?).map_err(|_| lost())
}

/// Reads all of a body, but holds no more than `limit` bytes of it.
async fn read(body: Body, limit: usize) -> Result<Vec<u8>, Refusal> {
    let (mut chunks, mut bytes, mut length) = (body.into_data_stream(), Vec::new(), 0usize);
    let whole = timeout(PATIENCE, async {
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.ok()?;
            length = length.saturating_add(chunk.len());
            if length <= limit {
                bytes.extend_from_slice(&chunk);
            }
        }
        Some(())
    });
    if whole.await.ok().flatten().is_none() {
        return Err((StatusCode::REQUEST_TIMEOUT, "the submission did not arrive whole".into()));
    }
    if length > limit {
        let message = format!("a submission is at most {} MB", MAX_REQUEST_BYTES / 1_000_000);
        return Err((StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    Ok(bytes)
}

/// A client that stops reading loses its answer and its place.
fn send((answer, mut tables, place): Reply) -> io::Result<Response> {
    let mut line = serde_json::to_vec(&answer)?;
    line.push(b'\n');
    // With its length known, a reply that is cut short cannot pass for a whole one.
    let length = line.len() as u64 + tables.stream_position()?;
    tables.rewind()?;
    let mut reply = Cursor::new(line).chain(tables);
    let (mut chunks, body) = futures::channel::mpsc::channel::<io::Result<Bytes>>(1);
    tokio::spawn(async move {
        let mut chunk = Vec::new();
        while let Ok(1..) = reply.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk) {
            let sent = chunks.send(Ok(std::mem::take(&mut chunk).into()));
            if !matches!(timeout(PATIENCE, sent).await, Ok(Ok(()))) {
                break;
            }
        }
        drop(place);
    });
    Ok(([(CONTENT_LENGTH, length)], Body::from_stream(body)).into_response())
}
