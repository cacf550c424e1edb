//! Turns a preflow into a flow with no circles: what did not reach the sink goes back the way it
//! came.

use super::{Amount, Network};
use crate::graphs::arcs;

/// An arc's entry in `flows` is minus its mate's.
pub(super) fn settle<T: Amount>(
    network: &Network,
    flows: &mut [T],
    mut excess: Vec<T>,
    source: usize,
) {
    let zero = T::default();
    for vertex in downstream_first(network, flows, source) {
        for arc in arcs(&network.lists.starts, vertex) {
            let amount = excess[vertex].min(zero - flows[arc]);
            if amount > zero {
                take_back(network, flows, network.mates[arc] as usize, amount);
                excess[vertex] -= amount;
                excess[network.lists.heads[arc] as usize] += amount;
            }
        }
    }
}

fn take_back<T: Amount>(network: &Network, flows: &mut [T], arc: usize, amount: T) {
    flows[arc] -= amount;
    flows[network.mates[arc] as usize] += amount;
}

#[derive(Clone, Copy, PartialEq)]
enum Seen {
    No,
    /// At this place on the path.
    OnPath(u32),
    Finished,
}

/// Cancels every circle that a depth-first search along the flow meets, and gives each vertex
/// after all those that it sends to.
fn downstream_first<T: Amount>(network: &Network, flows: &mut [T], source: usize) -> Vec<usize> {
    let (starts, heads) = (&network.lists.starts, &network.lists.heads);
    let vertices = starts.len() - 1;
    let (mut seen, mut next_arc) = (vec![Seen::No; vertices], starts.clone());
    let (mut order, mut path) = (Vec::with_capacity(vertices), Vec::new());
    // Cancelling can leave a circle that the source no longer reaches, so every vertex is a root.
    for root in [source].into_iter().chain(0..vertices) {
        if seen[root] == Seen::No {
            seen[root] = Seen::OnPath(0);
            path.push(root);
        }
        while let Some(&vertex) = path.last() {
            let arc = next_arc[vertex] as usize;
            if next_arc[vertex] == starts[vertex + 1] {
                seen[vertex] = Seen::Finished;
                order.extend(path.pop());
                continue;
            }
            let head = heads[arc] as usize;
            match seen[head] {
                Seen::No if flows[arc] > T::default() => {
                    seen[head] = Seen::OnPath(path.len() as u32);
                    path.push(head);
                }
                Seen::OnPath(start) if flows[arc] > T::default() => {
                    let circle = || path[start as usize..].iter().map(|v| next_arc[*v] as usize);
                    let amount = circle().fold(flows[arc], |least, arc| least.min(flows[arc]));
                    circle().for_each(|arc| take_back(network, flows, arc, amount));
                    let flowing = circle().take_while(|arc| flows[*arc] > T::default()).count();
                    path.drain(start as usize + flowing + 1..).for_each(|v| seen[v] = Seen::No);
                }
                _ => next_arc[vertex] += 1,
            }
        }
    }
    order
}
