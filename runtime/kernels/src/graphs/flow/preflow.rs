//! Push-relabel, highest label first, with global relabelling and the gap rule.
//!
//! A vertex's label is never more than its distance to the sink over arcs with room. The label
//! `vertices` means that there is no such path, and what the vertex holds stays there.

use super::{Amount, NONE, Network};
use crate::graphs::arcs;

/// A relabelling counts as this many arcs, besides those that it scans.
const RELABEL_WORK: usize = 12;

/// Sends all that can reach the sink. `room` starts as the capacities and ends as what is left of
/// them. Gives what each vertex holds.
pub(super) fn preflow<T: Amount>(
    network: &Network,
    room: &mut [T],
    source: usize,
    sink: usize,
) -> Vec<T> {
    let (starts, heads) = (&network.lists.starts[..], &network.lists.heads[..]);
    let vertices = starts.len() - 1;
    let mut search = Search {
        starts,
        heads,
        mates: &network.mates,
        room,
        excess: vec![T::default(); vertices],
        labels: vec![0; vertices],
        links: vec![Links { arc: 0, next_active: NONE, next: NONE, previous: NONE }; vertices],
        layers: Vec::new(),
        highest: 0,
        work: 0,
    };
    for arc in arcs(starts, source) {
        let amount = std::mem::take(&mut search.room[arc]);
        search.room[search.mates[arc] as usize] += amount;
        search.excess[heads[arc] as usize] += amount;
    }
    let mut queue = Vec::new();
    search.relabel_all(source, sink, &mut queue);
    while let Some(vertex) = search.next_active() {
        search.discharge(vertex);
        if search.work > RELABEL_WORK * vertices + heads.len() {
            search.relabel_all(source, sink, &mut queue);
        }
    }
    search.excess
}

struct Search<'a, T> {
    starts: &'a [u32],
    heads: &'a [u32],
    mates: &'a [u32],
    room: &'a mut [T],
    excess: Vec<T>,
    labels: Vec<u32>,
    links: Vec<Links>,
    /// By label. None of them is empty, and the first holds only the sink.
    layers: Vec<Layer>,
    /// No higher layer has an active vertex.
    highest: usize,
    /// Since the last global relabelling.
    work: usize,
}

#[derive(Clone, Copy)]
struct Links {
    /// Its arcs before this one cannot be pushed along until it is relabelled.
    arc: u32,
    next_active: u32,
    next: u32,
    previous: u32,
}

/// The first of a list of the vertices with one label, and of those among them that hold flow.
#[derive(Clone, Copy)]
struct Layer {
    first: u32,
    first_active: u32,
}

impl<T: Amount> Search<'_, T> {
    fn cut_off(&self) -> u32 {
        self.labels.len() as u32
    }

    /// Makes every label exact, by a search backwards from the sink.
    fn relabel_all(&mut self, source: usize, sink: usize, queue: &mut Vec<u32>) {
        let cut_off = self.cut_off();
        self.labels.fill(cut_off);
        self.layers.clear();
        (self.highest, self.work) = (0, 0);
        // For now the source seems to have been seen, so that the search does not go through it.
        (self.labels[source], self.labels[sink]) = (0, 0);
        // The spare place takes the heads that are written and then not counted.
        queue.resize(self.labels.len() + 1, 0);
        queue[0] = sink as u32;
        let (mut done, mut found) = (0, 1);
        while done < found {
            let vertex = queue[done] as usize;
            let label = self.labels[vertex];
            for arc in arcs(self.starts, vertex) {
                let head = self.heads[arc];
                let own = &mut self.labels[head as usize];
                if *own == cut_off && self.room[self.mates[arc] as usize] > T::default() {
                    *own = label + 1;
                    queue[found] = head;
                    found += 1;
                }
            }
            self.enter(vertex, self.starts[vertex]);
            if self.excess[vertex] > T::default() {
                self.activate(vertex);
            }
            done += 1;
        }
        self.labels[source] = cut_off;
    }

    /// Puts a vertex in the layer of its label.
    fn enter(&mut self, vertex: usize, arc: u32) {
        let label = self.labels[vertex] as usize;
        if label == self.layers.len() {
            self.layers.push(Layer { first: NONE, first_active: NONE });
        }
        let next = std::mem::replace(&mut self.layers[label].first, vertex as u32);
        self.links[vertex] = Links { arc, next_active: NONE, next, previous: NONE };
        if next != NONE {
            self.links[next as usize].previous = vertex as u32;
        }
    }

    fn activate(&mut self, vertex: usize) {
        let label = self.labels[vertex] as usize;
        let first = &mut self.layers[label].first_active;
        self.links[vertex].next_active = std::mem::replace(first, vertex as u32);
        self.highest = self.highest.max(label);
    }

    /// Never the sink.
    fn next_active(&mut self) -> Option<usize> {
        while self.highest > 0 {
            let first = &mut self.layers[self.highest].first_active;
            if *first != NONE {
                let vertex = *first as usize;
                *first = self.links[vertex].next_active;
                return Some(vertex);
            }
            self.highest -= 1;
        }
        None
    }

    /// Pushes a vertex's excess downhill, until none is left or the vertex is cut off.
    fn discharge(&mut self, vertex: usize) {
        let (zero, end) = (T::default(), self.starts[vertex + 1] as usize);
        let mut left = self.excess[vertex];
        while self.labels[vertex] != self.cut_off() {
            let below = self.labels[vertex] - 1;
            for arc in self.links[vertex].arc as usize..end {
                let head = self.heads[arc] as usize;
                if self.room[arc] == zero || self.labels[head] != below {
                    continue;
                }
                let amount = left.min(self.room[arc]);
                self.room[arc] -= amount;
                self.room[self.mates[arc] as usize] += amount;
                if self.excess[head] == zero {
                    self.activate(head);
                }
                self.excess[head] += amount;
                left -= amount;
                if left == zero {
                    (self.links[vertex].arc, self.excess[vertex]) = (arc as u32, zero);
                    return;
                }
            }
            self.relabel(vertex);
        }
        self.excess[vertex] = left;
    }

    fn relabel(&mut self, vertex: usize) {
        let (label, cut_off) = (self.labels[vertex] as usize, self.cut_off());
        let Links { next, previous, .. } = self.links[vertex];
        if next == NONE && previous == NONE {
            // A gap: every path from above to the sink went through this layer.
            for layer in self.layers.drain(label..) {
                let mut member = layer.first;
                while member != NONE {
                    self.labels[member as usize] = cut_off;
                    member = self.links[member as usize].next;
                }
            }
            self.highest = self.highest.min(label - 1);
            return;
        }
        match previous {
            NONE => self.layers[label].first = next,
            _ => self.links[previous as usize].next = next,
        }
        if next != NONE {
            self.links[next as usize].previous = previous;
        }

        let arcs = arcs(self.starts, vertex);
        self.work += RELABEL_WORK + arcs.len();
        // A label and its arc in one word, so that the least is found without a branch.
        let mut lowest = u64::MAX;
        for arc in arcs {
            let key = u64::from(self.labels[self.heads[arc] as usize]) << 32 | arc as u64;
            lowest = lowest.min(if self.room[arc] > T::default() { key } else { u64::MAX });
        }
        self.labels[vertex] = ((lowest >> 32) as u32).saturating_add(1).min(cut_off);
        if self.labels[vertex] != cut_off {
            self.enter(vertex, lowest as u32);
        }
    }
}
