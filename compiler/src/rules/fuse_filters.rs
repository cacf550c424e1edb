//! The half of `fuse` that makes one sum of the sums that differ only in their filters.
//!
//! ```text
//! filter[a] -> sum, filter[b] -> sum      becomes      sum(masks a, b) -> select[a], select[b]
//! ```
//!
//! The sum then sees rows that some variant filters out. They must not fail that variant or give
//! it an empty group, which the operator promises when it names what it is `selected_by`. A map
//! between the filter and the sum moves above the filter only if no row can make it fail.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use super::{Rooted, Rule, adjusted};
use crate::graph::{Graph, Origin, unite};
use crate::plan::{Kind, NodeId};

/// A row's masks are the bits of one word.
const MAX_MASKS: usize = 64;

/// Sums with the same inputs, and the masks that each of them asks for.
#[derive(Default)]
struct Pack {
    masks: IndexSet<NodeId>,
    members: Vec<(NodeId, Vec<usize>)>,
}

pub(super) fn apply(rooted: &mut Rooted) {
    let mut alike: IndexMap<_, Vec<NodeId>> = IndexMap::new();
    for id in rooted.live() {
        let sum = &rooted.graph[id];
        if let (Kind::Sum { .. }, Some(origin)) = (sum.node.kind, &sum.origin)
            && origin.properties.selected_by.is_some()
        {
            let table = filters(&rooted.graph, id).last().unwrap_or(id);
            let key = (sum.owner, origin.fingerprint, rooted.graph[table].node.rows);
            alike.entry(key).or_default().push(id);
        }
    }
    let mut selected = HashMap::new();
    for sums in alike.into_values().filter(|sums| sums.len() > 1) {
        for (list, pack) in packs(&mut rooted.graph, &sums) {
            selected.extend(join(&mut rooted.graph, list, pack).unwrap_or_default());
        }
    }
    if !selected.is_empty() {
        // A sum below another fused sum has new inputs by now, and is left as it is.
        rooted
            .rewrite(|_, old, id| selected.get(&old).copied().filter(|_| old == id).unwrap_or(id));
    }
}

/// The filters that a node lies behind, nearest first.
fn filters(graph: &Graph, id: NodeId) -> impl Iterator<Item = NodeId> + '_ {
    let above =
        |id: &NodeId| graph[*id].node.rows.filter(|rows| graph[*rows].node.kind == Kind::Filter);
    std::iter::successors(above(&id), above)
}

/// The packs of two sums or more, each with the list that it reads.
fn packs(graph: &mut Graph, sums: &[NodeId]) -> Vec<(NodeId, Pack)> {
    let mut behind: HashMap<NodeId, usize> = HashMap::new();
    for filter in sums.iter().flat_map(|sum| filters(graph, *sum)) {
        *behind.entry(filter).or_default() += 1;
    }
    let mut lifter = Lifter { graph, lifted: HashMap::new() };
    let mut packs: IndexMap<NodeId, Vec<Pack>> = IndexMap::new();
    for &sum in sums {
        // A filter that all of them share is best left to do its work.
        let own = filters(lifter.graph, sum).take_while(|filter| behind[filter] < sums.len());
        let (list, masks) = lifter.above(sum, own.collect());
        if masks.len() > MAX_MASKS {
            continue;
        }
        let packs = packs.entry(list).or_default();
        let has_room = |pack: &Pack| {
            pack.masks.len() + masks.iter().filter(|m| !pack.masks.contains(*m)).count()
                <= MAX_MASKS
        };
        let mut pack = packs.pop_if(|pack| has_room(pack)).unwrap_or_default();
        let places = masks.iter().map(|mask| pack.masks.insert_full(*mask).0).collect();
        pack.members.push((sum, places));
        packs.push(pack);
    }
    let each =
        packs.into_iter().flat_map(|(list, packs)| packs.into_iter().map(move |p| (list, p)));
    each.filter(|(_, pack)| pack.members.len() > 1).collect()
}

/// Adds a pack's one sum, and gives each member's replacement.
fn join(graph: &mut Graph, list: NodeId, pack: Pack) -> Option<Vec<(NodeId, NodeId)>> {
    let mut whole = graph[pack.members[0].0].clone().by_rule(Rule::Fuse);
    let (origin, rows) = (whole.origin.clone()?, graph[list].node.rows?);
    let mut settings = origin.op.settings.clone();
    settings["selections"] = pack.members.iter().map(|(_, places)| places.clone()).collect();
    let step = (origin.step, origin.label.clone());
    let salt = (!origin.is_pure).then_some(pack.members[0].0.0);
    whole.origin = Some(Origin::new((&origin.op.name, settings), origin.properties, step, salt));
    whole.node.rows = Some(rows);
    whole.node.inputs = vec![list, graph.list(pack.masks.into_iter().collect(), rows, whole.owner)];
    pack.members.iter().for_each(|(sum, _)| unite(&mut whole.params, &graph[*sum].params));
    let state = graph.add(whole.clone());
    let operator = (origin.properties.selected_by?, "each filter's share");
    let select = |(sum, places)| {
        let mut share = adjusted(&whole, operator, vec![state], places).by_rule(Rule::Fuse);
        share.stands_for = Some(sum);
        (sum, graph.add(share))
    };
    Some(pack.members.into_iter().map(select).collect())
}

struct Lifter<'a> {
    graph: &'a mut Graph,
    lifted: HashMap<NodeId, Option<NodeId>>,
}

impl Lifter<'_> {
    /// A sum's list above as many of its filters as can be, and those filters' masks there.
    fn above(&mut self, sum: NodeId, filters: Vec<NodeId>) -> (NodeId, Vec<NodeId>) {
        let (mut list, mut masks) = (self.graph[sum].node.inputs[0], Vec::new());
        for filter in filters {
            let lifted: Option<Vec<NodeId>> = masks.iter().map(|mask| self.lift(*mask)).collect();
            let Some(lifted) = self.lift(list).zip(lifted) else { break };
            (list, masks) = lifted;
            let mask = &self.graph[self.graph[filter].node.inputs[0]];
            match mask.properties().conjoins {
                true => unite(&mut masks, &self.graph[mask.node.inputs[0]].node.inputs),
                false => unite(&mut masks, &self.graph[filter].node.inputs),
            }
        }
        (list, masks)
    }

    /// A column or a list of a filter's rows, over the rows that the filter was given.
    fn lift(&mut self, id: NodeId) -> Option<NodeId> {
        if let Some(known) = self.lifted.get(&id) {
            return *known;
        }
        let mut draft = self.graph[id].clone();
        let lifted = match draft.node.kind {
            Kind::Carry(_) => Some(draft.node.inputs[0]),
            kind if kind == Kind::List || draft.properties().never_fails => {
                draft.node.rows = draft.node.rows.and_then(|filter| self.graph.parent(filter));
                let inputs: Option<_> =
                    draft.node.inputs.iter().map(|input| self.lift(*input)).collect();
                inputs.map(|inputs| {
                    draft.node.inputs = inputs;
                    self.graph.add(draft)
                })
            }
            _ => None,
        };
        self.lifted.insert(id, lifted);
        lifted
    }
}
