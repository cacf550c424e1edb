//! Connected components, by union-find. The arcs' directions do not count.

use super::Graph;

/// The least vertex of each vertex's component.
pub fn components(graph: &Graph) -> Vec<u32> {
    // A vertex's parent is never above it.
    let mut parents: Vec<u32> = (0..graph.vertices() as u32).collect();
    for tail in 0..graph.vertices() {
        let heads = graph.heads[graph.arcs(tail)].iter();
        for &head in heads.filter(|&&head| graph.is_directed || (head as usize) < tail) {
            let [a, b] = [tail as u32, head].map(|vertex| root(&mut parents, vertex));
            parents[a.max(b) as usize] = a.min(b);
        }
    }
    for vertex in 0..parents.len() {
        parents[vertex] = parents[parents[vertex] as usize];
    }
    parents
}

/// Halves the path on its way.
fn root(parents: &mut [u32], mut vertex: u32) -> u32 {
    while parents[vertex as usize] != vertex {
        let above = parents[parents[vertex as usize] as usize];
        parents[vertex as usize] = above;
        vertex = above;
    }
    vertex
}
