//! The one connection that a client or a worker has to the scheduler.

use std::error::Error;
use std::time::Duration;

use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status, Streaming};
use tonic_prost::ProstCodec;

use crate::credentials::Credentials;
use crate::members::{Capacity, JOIN, Roster};
use crate::{MESSAGE_BYTES, Result};

/// Each end pings the other this often, and gives it up after this long without an answer.
pub const PING: Duration = Duration::from_secs(2);
pub const SILENCE: Duration = Duration::from_secs(10);

type Authorized = InterceptedService<Channel, Credentials>;

#[derive(Clone)]
pub struct Connection {
    pub url: String,
    channel: Authorized,
}

impl Connection {
    /// Connects on first use. It must be made inside a tokio runtime.
    pub fn new(url: &str) -> Result<Self> {
        let full = if url.contains("://") { url.into() } else { format!("http://{url}") };
        let endpoint = Endpoint::from_shared(full).ok().filter(|endpoint| {
            endpoint.uri().scheme_str() == Some("http") && endpoint.uri().port().is_some()
        });
        let channel = endpoint
            .ok_or_else(|| format!("`{url}` is not a scheduler's URL; write http://HOST:PORT"))?
            .tcp_nodelay(true)
            .connect_timeout(SILENCE)
            .http2_keep_alive_interval(PING)
            .keep_alive_timeout(SILENCE)
            .keep_alive_while_idle(true)
            .connect_lazy();
        let channel = InterceptedService::new(channel, Credentials::load()?);
        Ok(Self { url: url.into(), channel })
    }

    pub fn ballista(&self) -> SchedulerGrpcClient<Authorized> {
        SchedulerGrpcClient::new(self.channel.clone()).max_decoding_message_size(MESSAGE_BYTES)
    }

    /// The first roster, and those that follow.
    pub async fn join(
        &self,
        capacity: Capacity,
    ) -> std::result::Result<(Roster, Streaming<Roster>), Status> {
        let mut grpc = Grpc::new(self.channel.clone());
        grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
        let (request, path) = (Request::new(capacity), PathAndQuery::from_static(JOIN));
        let response = grpc.server_streaming(request, path, ProstCodec::default()).await?;
        let mut rosters = response.into_inner();
        let first = rosters.message().await?;
        Ok((first.ok_or_else(|| Status::unavailable("it hung up"))?, rosters))
    }

    /// Why `join` failed.
    pub fn not_joined(&self, status: &Status) -> String {
        if matches!(status.code(), Code::Unauthenticated | Code::FailedPrecondition) {
            return format!("the scheduler at {} refused: {}", self.url, status.message());
        }
        let cause = std::iter::successors(status.source(), |&error| error.source()).last();
        let cause = cause.map_or(status.message().into(), ToString::to_string);
        format!("cannot reach a scheduler at {}: {cause}", self.url)
    }

    pub fn lost(&self) -> String {
        format!("lost the scheduler at {}", self.url)
    }
}
