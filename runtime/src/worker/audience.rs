//! In a plan that was merged from several runs, says whom each note is for.

use itertools::Itertools;
use sheaf_compiler::NodeId;
use sheaf_compiler::plan::Output;
use sheaf_steps::operator::{Note, Notes, Outputs, State};

use super::Run;

type Ready<'a> = (NodeId, &'a [State]);

impl Run {
    /// Passes on a note about an output, for the run that asks for it.
    pub fn tell_of(&self, output: &Output, note: Note) {
        self.notes.add(match self.plan().runs.place(output) {
            Some((run, _)) => Note::For(1 << run, Box::new(note)),
            None => note,
        });
    }

    /// Passes on notes about some nodes of one audience, for the runs that need them.
    pub(super) fn tell(&self, nodes: &[Ready], fold: usize, notes: Vec<Note>) {
        for note in notes {
            self.noted(nodes.iter().map(|(id, _)| *id).collect(), fold, &note);
            self.notes.add(match &self.worker.audiences {
                Some(audiences) => Note::For(audiences[nodes[0].0.0], Box::new(note)),
                None => note,
            });
        }
    }

    /// Calls an operator for a batch. Its notes do not say which variants they are about, so if it
    /// gives any for a batch of several audiences, each audience's nodes are run again to find out.
    pub(super) fn heard(
        &self,
        nodes: &[Ready],
        fold: usize,
        call: impl Fn(&[Ready], &Notes) -> Outputs,
    ) -> Outputs {
        let (said, audiences) = (Notes::default(), self.worker.audiences.as_ref());
        let outputs = call(nodes, &said);
        let (notes, audience) = (said.take(), |(id, _): &Ready| audiences.map(|all| all[id.0]));
        if nodes.iter().map(audience).all_equal() {
            self.tell(nodes, fold, notes);
        } else if !notes.is_empty() && outputs.is_ok() {
            for nodes in nodes.iter().copied().into_group_map_by(audience).values() {
                call(nodes, &said)?;
                self.tell(nodes, fold, said.take());
            }
        }
        outputs
    }
}
