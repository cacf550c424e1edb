//! What a result carries besides its value: the notes that were made on the way to it, which must be
//! shown again when it is recalled, and whether a failure has left its mark on it.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sheaf_compiler::merge::Audience;
use sheaf_compiler::{NodeId, Plan};
use sheaf_steps::operator::Note;

/// What a task tells the cache.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Remark {
    /// One call of an operator, for these nodes in one fold, made this note.
    Noted { nodes: Vec<NodeId>, fold: usize, text: String, count: usize },
    /// The node has a value, though something that it reads has failed. The failure may pass, as a
    /// lack of memory does, so neither it nor anything after it is kept.
    Spoiled(NodeId),
}

/// A note as it is kept. It is about a batch as a whole, so it holds only for a plan that has every
/// node of the batch: the variant that it warned of may be the one that was taken out.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Said {
    /// Their keys, cut short.
    nodes: Vec<u64>,
    fold: usize,
    text: String,
    count: usize,
}

/// Follows remarks down the plan. Most runs have none, and then it costs nothing.
#[derive(Default)]
pub struct Remarks {
    links: Option<Links>,
    spoiled: HashSet<NodeId>,
    /// Each note, and whether it was made in this run.
    notes: Vec<(Arc<Said>, bool)>,
    /// The notes' places, by all but their counts; and for those that were recalled, by those too.
    places: HashMap<Said, usize>,
    /// The places of the notes that were made on the way to each node.
    reaching: HashMap<NodeId, Vec<usize>>,
}

struct Links {
    readers: Vec<Vec<NodeId>>,
    by_key: HashMap<u64, Vec<NodeId>>,
    audiences: Option<Vec<Audience>>,
}

impl Links {
    fn of(plan: &Plan) -> Self {
        let mut links = Self {
            readers: vec![Vec::new(); plan.nodes.len()],
            by_key: HashMap::default(),
            audiences: plan.audiences(),
        };
        for (node, id) in plan.nodes.iter().zip((0..).map(NodeId)) {
            node.references().for_each(|other| links.readers[other.0].push(id));
            node.key.inspect(|key| links.by_key.entry(*key as u64).or_default().push(id));
        }
        links
    }

    /// Whom a note is for, in a merged plan. `None` if it does not hold: some of its nodes are not in
    /// the plan, or they are now different users'.
    fn audience(&self, said: &Said) -> Option<Option<Audience>> {
        let of =
            |key| Some(self.by_key.get(key)?[0]).map(|id| Some(self.audiences.as_ref()?[id.0]));
        said.nodes.iter().map(of).all_equal_value().ok()?
    }

    /// Visits some nodes and their readers, for as long as `is_new` says so.
    fn spread(&self, mut open: Vec<NodeId>, mut is_new: impl FnMut(NodeId) -> bool) {
        while let Some(id) = open.pop() {
            if is_new(id) {
                open.extend(&self.readers[id.0]);
            }
        }
    }
}

impl Remarks {
    pub fn hear(&mut self, plan: &Plan, remark: Remark) {
        match remark {
            Remark::Spoiled(id) => {
                let links = self.links.get_or_insert_with(|| Links::of(plan));
                links.spread(vec![id], |id| self.spoiled.insert(id));
            }
            Remark::Noted { nodes, fold, text, count } => {
                let nodes = nodes.iter().filter_map(|id| Some(plan[*id].key? as u64)).collect();
                let place = self.place(plan, Said { nodes, fold, text, count: 0 }, true);
                Arc::make_mut(&mut self.notes[place].0).count += count;
            }
        }
    }

    /// Takes the notes of a record that is to be used, unless one does not hold for this plan.
    pub fn recall(&mut self, plan: &Plan, notes: Vec<Said>) -> bool {
        let holds =
            |said| self.links.get_or_insert_with(|| Links::of(plan)).audience(said).is_some();
        let hold = notes.iter().all(holds);
        for said in notes.into_iter().filter(|_| hold) {
            self.place(plan, said, false);
        }
        hold
    }

    fn place(&mut self, plan: &Plan, said: Said, is_new: bool) -> usize {
        if let Some(place) = self.places.get(&said) {
            return *place;
        }
        let (links, place) = (self.links.get_or_insert_with(|| Links::of(plan)), self.notes.len());
        let nodes = said.nodes.iter().flat_map(|key| &links.by_key[key]).copied().collect();
        links.spread(nodes, |id| {
            let places = self.reaching.entry(id).or_default();
            let is_new = places.last() != Some(&place);
            places.extend(is_new.then_some(place));
            is_new
        });
        self.notes.push((Arc::new(said.clone()), is_new));
        self.places.insert(said, place);
        place
    }

    pub fn is_spoiled(&self, id: NodeId) -> bool {
        self.spoiled.contains(&id)
    }

    /// The notes that a record of these nodes must carry.
    pub fn reaching(&self, nodes: impl Iterator<Item = NodeId>) -> Vec<Arc<Said>> {
        let places = nodes.filter_map(|id| self.reaching.get(&id)).flatten().copied();
        places.unique().map(|place| self.notes[place].0.clone()).collect()
    }

    /// The recalled notes that this run has not made again. Runs batch their nodes differently, so
    /// of the notes that tell of one node, only the fullest counts.
    pub fn unsaid(&self) -> Vec<Note> {
        let rank =
            |(said, is_new): &&(Arc<Said>, bool)| Reverse((*is_new, said.nodes.len(), said.count));
        let (mut told, mut unsaid) = (HashSet::default(), Vec::new());
        for (said, is_new) in self.notes.iter().sorted_by_key(rank) {
            let claims = said.nodes.iter().map(|key| (*key, said.fold, &said.text));
            if *is_new || !claims.clone().any(|claim| told.contains(&claim)) {
                told.extend(claims);
                let note = Note::Count(said.text.clone(), said.count);
                match self.links.as_ref().and_then(|links| links.audience(said)?) {
                    _ if *is_new => {}
                    Some(audience) => unsaid.push(Note::For(audience, Box::new(note))),
                    None => unsaid.push(note),
                }
            }
        }
        unsaid
    }
}
