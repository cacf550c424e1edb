//! Ballista's scheduler, behind a port that asks for the token and answers three calls.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use ballista_core::config::{BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, TaskSchedulingPolicy};
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use ballista_core::serde::protobuf::{ExecutorStoppedParams, PollWorkParams, PollWorkResult};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::sync::watch;
use tonic::body::Body;
use tonic::codegen::http;
use tonic::server::Grpc;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;
use tower::service_fn;

use crate::connection::{PING, SILENCE};
use crate::credentials::Credentials;
use crate::members::{Capacity, JOIN, Members, Roster};
use crate::{Codec, MESSAGE_BYTES, Result};

const POLL_WORK: &str = "/ballista.protobuf.SchedulerGrpc/PollWork";
const SUBMIT: &str = "/ballista.protobuf.SchedulerGrpc/ExecuteQueryPush";

type Answer<T> = std::result::Result<Response<T>, Status>;

struct Scheduler {
    ballista: SchedulerServer<LogicalPlanNode, PhysicalPlanNode>,
    credentials: Credentials,
    members: watch::Sender<Members>,
}

/// Serves until the process ends. `listening` is given the address, whose port may have been 0.
pub fn schedule(address: SocketAddr, codec: Codec, listening: &dyn Fn(SocketAddr)) -> Result<()> {
    let credentials = Credentials::load()?;
    crate::network()?.block_on(async {
        let members = watch::Sender::default();
        let ballista = start(codec, members.clone()).await.map_err(|error| error.to_string())?;
        let scheduler: &Scheduler =
            Box::leak(Box::new(Scheduler { ballista, credentials, members }));
        let cannot_listen = |error| format!("cannot listen on {address}: {error}");
        let incoming = TcpIncoming::bind(address).map_err(cannot_listen)?.with_nodelay(Some(true));
        listening(incoming.local_addr().map_err(cannot_listen)?);
        let answer = move |call| async move { Ok::<_, Infallible>(scheduler.answer(call).await) };
        Server::builder()
            .http2_keepalive_interval(Some(PING))
            .http2_keepalive_timeout(Some(SILENCE))
            .serve_with_incoming(service_fn(answer), incoming)
            .await
            .map_err(|error| error.to_string())
    })
}

async fn start(
    codec: Codec,
    members: watch::Sender<Members>,
) -> ballista_core::error::Result<SchedulerServer<LogicalPlanNode, PhysicalPlanNode>> {
    let session =
        SessionConfig::new_with_ballista().set_usize(BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, 1);
    let config = SchedulerConfig {
        scheduling_policy: TaskSchedulingPolicy::PullStaged,
        on_work_available: Some(Arc::new(move |_| members.send_modify(|_| {}))),
        // A worker whose slots are all busy still polls every five seconds.
        executor_timeout_seconds: 15,
        expire_dead_executor_interval_seconds: 2,
        finished_job_data_clean_up_interval_seconds: 0,
        finished_job_state_clean_up_interval_seconds: 5,
        override_physical_codec: Some(crate::with_ballista(codec)),
        override_config_producer: Some(Arc::new(move || session.clone())),
        // A session is made for each job, and no job calls a function or reads a table.
        override_session_builder: Some(Arc::new(|config| {
            Ok(SessionStateBuilder::new().with_config(config).build())
        })),
        override_create_grpc_client_endpoint: Some(Arc::new(|_| {
            Err("workers do not listen".into())
        })),
        ..SchedulerConfig::default()
    };
    create_scheduler(BallistaCluster::new_from_config(&config).await?, Arc::new(config)).await
}

impl Scheduler {
    /// Ballista's other calls are left out: some take a job id, which it would join to a path.
    async fn answer(&'static self, call: http::Request<Body>) -> http::Response<Body> {
        if let Err(refusal) = self.credentials.check(call.headers()) {
            return refusal.into_http();
        }
        match call.uri().path() {
            JOIN => {
                let join = service_fn(|request| async move { self.join(request) });
                Grpc::new(ProstCodec::default()).server_streaming(join, call).await
            }
            POLL_WORK => {
                let poll = service_fn(|request| self.poll_work(request));
                Grpc::new(ProstCodec::default()).unary(poll, call).await
            }
            SUBMIT => {
                let submit = service_fn(|request| self.ballista.execute_query_push(request));
                let grpc = Grpc::new(ProstCodec::default());
                grpc.max_decoding_message_size(MESSAGE_BYTES).server_streaming(submit, call).await
            }
            _ => Status::unimplemented("there is no such call").into_http(),
        }
    }

    async fn poll_work(&self, request: Request<PollWorkParams>) -> Answer<PollWorkResult> {
        let mut work = self.ballista.poll_work(request).await?;
        // No task reads the session's hundreds of settings, and workers keep no files of a job.
        work.get_mut().tasks.iter_mut().for_each(|task| task.props.clear());
        work.get_mut().jobs_to_clean.clear();
        Ok(work)
    }

    fn join(
        &'static self,
        request: Request<Capacity>,
    ) -> Answer<BoxStream<'static, std::result::Result<Roster, Status>>> {
        let (capacity, mut number) = (request.into_inner(), 0);
        let changes = self.members.subscribe();
        self.members.send_modify(|members| number = members.add(capacity));
        let member = Member { scheduler: self, number, is_worker: capacity.slots > 0 };
        let rosters = futures::stream::unfold((member, changes), |(member, mut changes)| async {
            changes.changed().await.ok()?;
            let roster = changes.borrow_and_update().roster_for(member.number);
            Some((Ok(roster), (member, changes)))
        });
        Ok(Response::new(rosters.boxed()))
    }

    /// Has Ballista give a worker's tasks to the others.
    async fn lose_worker(&self, executor_id: String) {
        let stopped = ExecutorStoppedParams { executor_id, reason: "it disconnected".into() };
        self.ballista.executor_stopped(Request::new(stopped)).await.ok();
    }

    /// A job is named after its run.
    async fn cancel_run(&self, name: String) {
        for (id, job) in self.ballista.state.task_manager.get_running_job_cache().iter() {
            if job.execution_graph.read().await.job_name() == name {
                self.ballista.cancel_job(id.clone()).await.ok();
            }
        }
    }
}

/// It is dropped with its stream.
struct Member {
    scheduler: &'static Scheduler,
    number: u64,
    is_worker: bool,
}

impl Drop for Member {
    fn drop(&mut self) {
        let (scheduler, name) = (self.scheduler, self.number.to_string());
        scheduler.members.send_modify(|members| members.remove(self.number));
        match self.is_worker {
            true => tokio::spawn(scheduler.lose_worker(name)),
            false => tokio::spawn(scheduler.cancel_run(name)),
        };
    }
}
