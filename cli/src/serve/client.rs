//! One submission on its way through the plans of a batch.

use std::path::Path;

use sheaf_compiler::merge::Unplanned;
use sheaf_compiler::{Input, Source};
use sheaf_files::matches;
use sheaf_runtime::{Files, Note, guarded};

use super::batch::Runner;
use super::http::Submission;
use super::spool::Spool;
use super::stats::Stats;
use super::wire::{Answer, File};
use crate::arguments::Compile;
use crate::failure::Failure;
use crate::receiver::Receiver;
use crate::session::Session;

pub struct Client {
    pub submission: Submission,
    pub session: Session,
    pub files: Files,
    pub receiver: Receiver<Spool>,
    pub notes: Vec<Note>,
    pub errors: Vec<String>,
    pub stats: Stats,
    /// How many nodes its last lowering had.
    pub nodes: usize,
    /// A plan that it shared has failed as a whole.
    pub must_run_alone: bool,
    /// Something of it waits for the plan that it is in.
    pub goes_on: bool,
    /// Set once it has no more to run.
    pub end: Option<Result<(), Failure>>,
    is_started: bool,
    /// The paths that it has yet to write.
    writes: Vec<String>,
}

impl Client {
    pub fn new(submission: Submission, files: Files, runner: &Runner) -> Self {
        let request = &submission.request;
        // A client that is not in the root, as on another machine, counts as being at its top.
        let inside = |folder: &Path| runner.root.below(folder).unwrap_or(Path::new("")).to_owned();
        let source = |File { name, text, folder }: &File| Source {
            name: name.clone(),
            text: text.clone(),
            folder: inside(folder),
        };
        let input = Input::new(request.files.iter().map(source).collect(), &request.settings);
        let options = Compile { seed: request.seed, ..runner.compile.clone() };
        let mut session = Session::of(input.set_from(&inside(&request.folder)), &options);
        session.options.machine.is_cluster = runner.cluster.is_some();
        session.colour = request.colour;
        Self {
            submission,
            session,
            files,
            receiver: Receiver::new(Spool::new(runner.max_output)),
            notes: Vec::new(),
            errors: Vec::new(),
            stats: Stats::default(),
            nodes: 0,
            must_run_alone: false,
            goes_on: false,
            end: None,
            is_started: false,
            writes: Vec::new(),
        }
    }

    /// Starts over, with nothing printed.
    pub fn again(self, runner: &Runner) -> Self {
        let Self { submission, files, writes, .. } = self;
        Self { must_run_alone: true, writes, ..Self::new(submission, files, runner) }
    }

    /// The nodes of its next plan.
    pub fn lower(&mut self) -> Result<Unplanned, Failure> {
        let lower = || match self.is_started {
            true => self.session.lower(&self.files),
            false => self.session.checked(&self.files),
        };
        let next = guarded(|| Ok(lower()))??;
        self.nodes = next.nodes();
        self.writes.clone_from(&next.writes);
        Ok(next)
    }

    /// Whether one of the two writes what the other reads or writes.
    pub fn clashes_with(&self, other: &Client) -> bool {
        let disturbs = |writer: &Client, other: &Client| {
            let is_written = |path: &str| other.writes.iter().any(|own| matches(own, path));
            writer.writes.iter().any(|path| other.files.names(path) || is_written(path))
        };
        disturbs(self, other) || disturbs(other, self)
    }

    /// Gets ready for the plan that these nodes go into.
    pub fn start(&mut self, next: &Unplanned) {
        (self.is_started, self.goes_on) = (true, !next.waiting.is_empty());
        if self.submission.request.wants_stats {
            self.stats.params.extend(next.params());
        }
        match self.receiver.expect(next.outputs(), &next.waiting, &mut self.session.options) {
            Ok(note) => self.notes.extend(note),
            Err(error) => self.errors.push(error.to_string()),
        }
    }

    /// Answers it if it has ended, and forgets it if nobody waits for that.
    pub fn unless_done(self) -> Option<Self> {
        if self.end.is_none() {
            return Some(self).filter(|client| !client.submission.caller.has_left());
        }
        self.answer();
        None
    }

    fn answer(mut self) {
        self.errors.extend(self.receiver.finish().err().map(|error| error.to_string()));
        let Spool { file, tables, .. } = self.receiver.out;
        let has_stats = self.submission.request.wants_stats && self.is_started;
        let answer = Answer {
            tables,
            notes: self.notes,
            errors: self.errors,
            failure: self.end.and_then(Result::err),
            stats: has_stats.then(|| self.stats.into_json()),
        };
        self.submission.answer(answer, file);
    }
}
