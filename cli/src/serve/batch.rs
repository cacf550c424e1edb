//! Runs the submissions of one window. Each is lowered alone, so that its errors are its own, and
//! their nodes are then merged into one plan. Those with more to run go on to the next plan.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;
use sheaf_compiler::Plan;
use sheaf_compiler::merge::{MAX_RUNS, Runs, Unplanned, merge};
use sheaf_compiler::plan::{Destination, Output, UnitKind};
use sheaf_files::Root;
use sheaf_runtime::{Batches, Cache, Cluster, Error, Files, Notes, Outcome, Printer, Result};
use sheaf_runtime::{Stop, guarded};

use super::client::Client;
use super::http::{Caller, Submission};
use crate::arguments::Compile;
use crate::failure::{Failure, say};

/// The most nodes that go into a merged plan, and that one submission brings to it. A larger one
/// runs alone and afterwards, so that the others do not wait for it.
const PLAN_NODES: usize = 500_000;
const CLIENT_NODES: usize = 100_000;
/// How often a run looks whether anyone still waits for it.
const WATCH: Duration = Duration::from_millis(100);

pub struct Runner {
    pub root: Root,
    pub cluster: Option<Cluster>,
    pub cache: Option<Cache>,
    pub compile: Compile,
    pub max_output: u64,
}

impl Runner {
    /// Answers every submission. Nothing that was learned about a file outlasts the batch.
    pub fn run(&self, batch: Vec<Submission>) {
        let files = Files::within(self.root.clone()).with_cache(self.cache.clone());
        let client = |submission| Client::new(submission, files.sibling(), self);
        let mut clients: Vec<_> = batch.into_iter().map(client).collect();
        // With paths relative to the root, messages read as they do when `run` is typed there.
        if let Err(error) = std::env::set_current_dir(self.root.folder()) {
            let failure = || Failure::run(format!("the server cannot enter its root: {error}"));
            clients.iter_mut().for_each(|client| client.end = Some(Err(failure())));
        }
        while !clients.is_empty() {
            let chosen = choose(&mut clients);
            let (mut members, mut nodes, mut rest) = (Vec::new(), Vec::new(), Vec::new());
            for (client, next) in clients.into_iter().zip(chosen) {
                match next {
                    Some(next) => {
                        members.push(client);
                        nodes.push(next);
                    }
                    None => rest.extend(client.unless_done()),
                }
            }
            let members = self.run_together(members, nodes);
            rest.extend(members.into_iter().filter_map(Client::unless_done));
            rest.sort_by_key(|client| client.submission.arrived);
            clients = rest;
        }
        sheaf_files::forget_opened();
    }

    fn run_together(&self, mut clients: Vec<Client>, nodes: Vec<Unplanned>) -> Vec<Client> {
        if clients.is_empty() {
            return clients;
        }
        clients.iter_mut().zip(&nodes).for_each(|(client, next)| client.start(next));
        for output in nodes.iter().flat_map(Unplanned::outputs) {
            if let Destination::Table { path, .. } | Destination::Bytes { path } = &output.to {
                clients[0].files.forget(path);
            }
        }
        let start = Instant::now();
        match guarded(|| self.execute(&mut clients, nodes)) {
            Ok(ran) => {
                say("serve", &summary(&ran.plan, clients.len(), start));
                share_out(&ran, &mut clients);
                clients
            }
            // Every client that runs the function must learn what its plan had missed.
            Err(error)
                if clients.iter().filter(|one| one.files.programs.learn(&error)).count() > 0 =>
            {
                clients.iter_mut().for_each(|one| one.receiver.retract(&mut one.session.options));
                clients
            }
            Err(error) if clients.len() == 1 => {
                clients[0].end = Some(Err(error.into()));
                clients
            }
            // There is no telling whose fault it was, or whose text is in the message.
            Err(_) => clients.into_iter().map(|client| client.again(self)).collect(),
        }
    }

    fn execute(&self, clients: &mut [Client], nodes: Vec<Unplanned>) -> Result<Outcome> {
        let session = &clients[0].session;
        let (plan, config) = (merge(nodes, &session.options), session.config);
        let registry = sheaf_steps::Registry::standard();
        let callers: Vec<_> = clients.iter().map(|one| one.submission.caller.clone()).collect();
        let (cluster, (started, stops)) = (self.cluster.as_ref(), mpsc::channel());
        std::thread::scope(|scope| {
            scope.spawn(move || cancel_once_deserted(&callers, &stops, cluster));
            let mut router = Router { runs: plan.runs.clone(), clients, started };
            match cluster {
                Some(cluster) => cluster.run(plan, &registry, config, &mut router),
                None => sheaf_runtime::run(plan, &registry, config, &mut router),
            }
        })
    }
}

/// Watches a run, which has ended when `stops` has no sender.
fn cancel_once_deserted(
    callers: &[Caller],
    stops: &mpsc::Receiver<Stop>,
    cluster: Option<&Cluster>,
) {
    let Ok(stop) = stops.recv() else { return };
    while let Err(RecvTimeoutError::Timeout) = stops.recv_timeout(WATCH) {
        if callers.iter().all(Caller::has_left) {
            cluster.inspect(|cluster| cluster.interrupt());
            return stop();
        }
    }
}

/// For each client, its nodes if it is in the next plan. A client that clashes with an earlier one
/// waits until that one is done, and so gets what it would have got by submitting later.
fn choose(clients: &mut [Client]) -> Vec<Option<Unplanned>> {
    let mut chosen: Vec<Option<Unplanned>> = clients.iter().map(|_| None).collect();
    let (mut room, mut count, mut first_alone) = (PLAN_NODES, 0, None);
    for at in 0..clients.len() {
        let Some((client, earlier)) = clients[..=at].split_last_mut() else { continue };
        let is_live =
            |client: &Client| client.end.is_none() && !client.submission.caller.has_left();
        let waits = |own: &Client| earlier.iter().any(|one| is_live(one) && one.clashes_with(own));
        let fits = |own: &Client| !own.must_run_alone && own.nodes <= room.min(CLIENT_NODES);
        let is_put_off = count == MAX_RUNS || (first_alone.is_some() && !fits(client));
        if !is_live(client) || is_put_off || waits(client) {
            continue;
        }
        // What it reads is only known once it is lowered, and an error may be a missing file.
        match client.lower() {
            _ if waits(client) => {}
            Err(failure) => client.end = Some(Err(failure)),
            Ok(next) if fits(client) => {
                (room, count) = (room - client.nodes, count + 1);
                chosen[at] = Some(next);
            }
            Ok(next) => first_alone = first_alone.or(Some((at, next))),
        }
    }
    if let Some((at, next)) = first_alone.filter(|_| count == 0) {
        chosen[at] = Some(next);
    }
    chosen
}

/// Gives each client its own part of what a plan left.
fn share_out(ran: &Outcome, clients: &mut [Client]) {
    let (audiences, count) = (ran.plan.audiences().unwrap_or_default(), clients.len());
    for (run, client) in clients.iter_mut().enumerate() {
        let notes = Notes::default();
        ran.notes.iter().filter_map(|note| note.for_run(run)).for_each(|n| notes.add(n.clone()));
        client.notes.extend(notes.take());
        if client.submission.request.wants_stats {
            client.stats.add(&ran.plan, &audiences, run, count);
        }
        client.session.options.answers.extend(client.receiver.answers.drain());
        if !client.goes_on || !client.errors.is_empty() {
            client.end = Some(Ok(()));
        }
    }
}

fn summary(plan: &Plan, submissions: usize, start: Instant) -> String {
    let scans = plan.units.iter().filter(|unit| unit.kind == UnitKind::Scan).count();
    format!(
        "ran a plan: submissions {submissions}, variants {}, units {}, scans {scans}, {:.2} s",
        plan.variants,
        plan.units.len(),
        start.elapsed().as_secs_f64()
    )
}

/// Hands each table, and each failure to make one, to the client that asked for it.
struct Router<'a> {
    runs: Runs,
    clients: &'a mut [Client],
    started: mpsc::Sender<Stop>,
}

impl Printer for Router<'_> {
    fn take(&mut self, output: &Output, schema: SchemaRef, batches: Batches) -> Result<()> {
        let Some((run, statement)) = self.runs.place(output) else { return Ok(()) };
        let Client { receiver, submission, .. } = &mut self.clients[run];
        let wanted = |batch| match submission.caller.has_left() {
            true => Err(Error::new("the client has gone")),
            false => batch,
        };
        receiver.take(&Output { statement, ..output.clone() }, schema, &mut batches.map(wanted))
    }

    fn started(&mut self, stop: Stop) {
        self.started.send(stop).ok();
    }

    fn failed(&mut self, output: &Output, error: &Error) {
        let Some((run, _)) = self.runs.place(output) else { return };
        let (errors, error) = (&mut self.clients[run].errors, error.to_string());
        if !errors.contains(&error) {
            errors.push(error);
        }
    }
}
