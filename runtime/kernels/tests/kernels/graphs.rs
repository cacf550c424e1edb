//! The graph kernels against plain slow algorithms, on seeded graphs with self-loops, repeated
//! edges, zero weights and vertices that have no edge.

use sheaf_kernels::graphs::components::components;
use sheaf_kernels::graphs::flow::{Flow, Network};
use sheaf_kernels::graphs::numbering::number_integers;
use sheaf_kernels::graphs::pagerank::{Settings, pagerank};
use sheaf_kernels::graphs::paths::{Distances, shortest_paths};
use sheaf_kernels::graphs::{Lists, Weights};
use sheaf_kernels::random::Random;

struct Case {
    vertices: usize,
    from: Vec<u32>,
    to: Vec<u32>,
    is_directed: bool,
    random: Random,
}

impl Case {
    fn new(seed: u64, most: usize) -> Self {
        let mut random = Random::new(seed);
        let vertices = 2 + random.below(most);
        let edges = random.below(vertices * [1, 3, 8][seed as usize % 3]);
        let from: Vec<u32> = (0..edges).map(|_| random.below(vertices) as u32).collect();
        // Edges of a short reach make long paths.
        let reach = [vertices, 7][random.below(2)];
        let near =
            |from: &u32| (*from as usize + 4 * vertices - 2 + random.below(reach)) % vertices;
        let to = from.iter().map(near).map(|to| to as u32).collect();
        Self { vertices, from, to, is_directed: seed.is_multiple_of(2), random }
    }

    fn weights<T>(&mut self, mut draw: impl FnMut(&mut Random) -> T) -> Vec<T> {
        self.from.iter().map(|_| draw(&mut self.random)).collect()
    }

    fn lists(&self) -> Lists {
        Lists::new(self.vertices, &self.from, &self.to, self.is_directed)
    }

    /// Tail, head and edge.
    fn arcs(&self) -> Vec<(usize, usize, usize)> {
        let mut arcs = Vec::new();
        for (edge, (&from, &to)) in self.from.iter().zip(&self.to).enumerate() {
            arcs.push((from as usize, to as usize, edge));
            if !self.is_directed && from != to {
                arcs.push((to as usize, from as usize, edge));
            }
        }
        arcs
    }

    fn bellman_ford(&self, weights: &[f64]) -> Vec<f64> {
        let (mut distances, arcs) = (vec![f64::INFINITY; self.vertices], self.arcs());
        distances[0] = 0.0;
        loop {
            let before = distances.clone();
            for &(tail, head, edge) in &arcs {
                distances[head] = distances[head].min(distances[tail] + weights[edge]);
            }
            if distances == before {
                return distances;
            }
        }
    }

    fn power_iteration(&self, weights: &[f64], settings: Settings) -> Vec<f64> {
        let (count, arcs, damping) = (self.vertices as f64, self.arcs(), settings.damping);
        let mut out = vec![0.0; self.vertices];
        arcs.iter().for_each(|&(tail, _, edge)| out[tail] += weights[edge]);
        let mut ranks = vec![1.0 / count; self.vertices];
        for _ in 0..settings.iterations {
            let stuck: f64 = ranks.iter().zip(&out).filter(|(_, o)| **o == 0.0).map(|r| r.0).sum();
            let mut next = vec![(1.0 - damping + damping * stuck) / count; self.vertices];
            for &(tail, head, edge) in arcs.iter().filter(|arc| weights[arc.2] > 0.0) {
                next[head] += damping * ranks[tail] * weights[edge] / out[tail];
            }
            let change: f64 = next.iter().zip(&ranks).map(|(a, b)| (a - b).abs()).sum();
            ranks = next;
            if change < settings.tol {
                break;
            }
        }
        ranks
    }

    /// From vertex 0 to vertex 1, by shortest augmenting paths over a matrix.
    fn edmonds_karp(&self, capacities: &[i128]) -> i128 {
        let mut room = vec![vec![0; self.vertices]; self.vertices];
        self.arcs().iter().for_each(|&(tail, head, edge)| room[tail][head] += capacities[edge]);
        let mut total = 0;
        loop {
            let (mut parents, mut queue) = (vec![None; self.vertices], vec![0]);
            for at in 0..self.vertices {
                let Some(&tail) = queue.get(at) else { break };
                for head in 1..self.vertices {
                    if parents[head].is_none() && room[tail][head] > 0 {
                        parents[head] = Some(tail);
                        queue.push(head);
                    }
                }
            }
            let path: Vec<usize> = std::iter::successors(Some(1), |at| parents[*at]).collect();
            let Some(amount) = path.windows(2).map(|arc| room[arc[1]][arc[0]]).min() else {
                return total;
            };
            for arc in path.windows(2) {
                room[arc[1]][arc[0]] -= amount;
                room[arc[0]][arc[1]] += amount;
            }
            total += amount;
        }
    }

    /// The flows fit, balance, and leave no circle once the vertices are peeled from upstream.
    fn check_flows(&self, capacities: &[i64], value: i64, flows: &[i64]) {
        let (mut gains, mut used) = (vec![0; self.vertices], Vec::new());
        for (edge, &flow) in flows.iter().enumerate() {
            let (from, to) = (self.from[edge] as usize, self.to[edge] as usize);
            assert!(flow.abs() <= capacities[edge] && (flow >= 0 || !self.is_directed));
            gains[from] -= flow;
            gains[to] += flow;
            used.extend((flow != 0).then_some(if flow > 0 { (from, to) } else { (to, from) }));
        }
        assert_eq!((flows.len(), &gains[..2]), (capacities.len(), &[-value, value][..]));
        assert!(gains[2..].iter().all(|gain| *gain == 0));
        while !used.is_empty() {
            let before = used.clone();
            used.retain(|(tail, _)| before.iter().any(|(_, head)| head == tail));
            assert!(used.len() < before.len(), "flow goes round in a circle");
        }
    }
}

#[test]
fn vertices_are_numbered_in_order() {
    let mut random = Random::new(0);
    for (least, stride) in [(-20, 1), (i64::MAX - 99, 1), (i64::MIN, 1), (i64::MIN, 1 << 56)] {
        let keys: Vec<i64> = (0..150).map(|_| least + stride * random.below(100) as i64).collect();
        let numbered = number_integers(&[&keys[..70], &[], &keys[70..]]);
        assert!(numbered.vertices.is_sorted_by(|a, b| a < b));
        assert!(numbered.vertices.iter().all(|vertex| keys.contains(vertex)));
        assert!(numbered.numbers.iter().map(|at| numbered.vertices[*at as usize]).eq(keys));
    }
    assert_eq!(number_integers(&[&[i64::MAX, i64::MIN]]).numbers, [1, 0]);
    assert!(number_integers(&[&[]]).vertices.is_empty());
}

#[test]
fn distances_equal_bellman_ford() {
    let reals: [fn(&mut Random) -> f64; 4] = [
        |random| random.fraction(),
        |random| (random.fraction() * 80.0 - 40.0).exp2(),
        |random| [0.0, 0.1, 0.3, 1e200][random.below(4)],
        |random| [5e-324, 1e-320, 1.0][random.below(3)],
    ];
    for seed in 0..600 {
        let mut case = Case::new(seed, 300);
        let (lists, is_directed) = (case.lists(), case.is_directed);
        let found = |weights| match shortest_paths(&lists.graph(weights, is_directed), 0).unwrap() {
            Distances::Real(distances) => distances,
            Distances::Whole(distances) => {
                let real = |d: &i64| if *d == i64::MAX { f64::INFINITY } else { *d as f64 };
                distances.iter().map(real).collect()
            }
        };
        let real = case.weights(reals[seed as usize / 6 % 4]);
        let whole = case.weights(|random| random.below(5).pow(1 + seed as u32 % 11) as i64);
        let (real_arcs, whole_arcs) = (lists.by_arc(&real), lists.by_arc(&whole));
        let whole: Vec<f64> = whole.iter().map(|weight| *weight as f64).collect();
        assert_eq!(found(Weights::Real(&real_arcs)), case.bellman_ford(&real), "{seed}");
        assert_eq!(found(Weights::Whole(&whole_arcs)), case.bellman_ford(&whole), "{seed}");
        assert_eq!(found(Weights::Ones), case.bellman_ford(&vec![1.0; real.len()]), "{seed}");
    }
}

/// A chain with a shortcut to every vertex, so short that all are in one bucket. Scanning that
/// bucket until it settles would take 10^10 steps.
#[test]
fn buckets_that_would_be_quadratic_are_given_up() {
    const CHAIN: u32 = 150_000;
    let mut edges: Vec<(u32, u32, i64)> = (1..CHAIN).map(|at| (at, at + 1, 1)).collect();
    edges.extend((1..=CHAIN).rev().map(|at| (0, at, 3 * i64::from(at))));
    edges.extend((0..3 * CHAIN).map(|_| (CHAIN, 0, 1 << 40)));
    let (from, to, weights): (Vec<_>, Vec<_>, Vec<_>) = edges.into_iter().collect();
    let lists = Lists::new(CHAIN as usize + 1, &from, &to, true);
    let found = shortest_paths(&lists.graph(Weights::Whole(&lists.by_arc(&weights)), true), 0);
    let Some(Distances::Whole(found)) = found else { panic!() };
    assert!(found[1..].iter().copied().eq(3..i64::from(CHAIN) + 3));
}

#[test]
fn sums_that_do_not_fit_are_refused() {
    let lists = Lists::new(3, &[0, 1], &[1, 2], true);
    for weights in [Weights::Whole(&[1 << 62; 2]), Weights::Real(&[1e308; 2])] {
        assert!(shortest_paths(&lists.graph(weights, true), 0).is_none());
        assert!(shortest_paths(&lists.graph(weights, true), 1).is_some());
        let twins = Lists::new(2, &[0, 0], &[1, 1], true);
        assert!(
            Network::new(&twins.graph(weights, true)).max_flow(weights, [0, 1], true).is_none()
        );
    }
}

#[test]
fn components_equal_spreading_the_least_vertex() {
    for seed in 0..200 {
        let case = Case::new(seed, 100);
        let mut least: Vec<u32> = (0..case.vertices as u32).collect();
        for (tail, head, _) in case.arcs().repeat(case.vertices) {
            least[tail] = least[tail].min(least[head]);
            least[head] = least[tail];
        }
        assert_eq!(components(&case.lists().graph(Weights::Ones, case.is_directed)), least);
    }
}

#[test]
fn ranks_equal_power_iteration_in_any_batch_on_any_threads() {
    let variants = [(0.85, 1e-9, usize::MAX), (0.5, 1e-3, 99), (0.9, 0.0, 2), (1.0, 0.0, 7)];
    let variants = [&variants[..], &[(0.0, 1e-6, 9), (0.3, 1e-6, 0)]].concat().into_iter();
    let variants: Vec<_> =
        variants.map(|(damping, tol, iterations)| Settings { damping, tol, iterations }).collect();
    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    for seed in 0..48 {
        let mut case = Case::new(seed, if seed < 6 { 9000 } else { 60 });
        let (lists, real) = (case.lists(), case.weights(|random| random.below(4) as f64 / 3.0));
        let (by_arc, ones) = (lists.by_arc(&real), vec![1.0; real.len()]);
        for (weights, by_edge) in [(Weights::Ones, &ones), (Weights::Real(&by_arc), &real)] {
            let graph = lists.graph(weights, case.is_directed);
            for (found, settings) in pagerank(&graph, &variants).iter().zip(&variants) {
                let expected = case.power_iteration(by_edge, *settings);
                let apart: f64 = found.iter().zip(expected).map(|(a, b)| (a - b).abs()).sum();
                assert!(apart < 1e-12, "{seed}, {settings:?}: {apart}");
                assert_eq!(*found, one_thread.install(|| pagerank(&graph, &[*settings]))[0]);
            }
        }
    }
}

#[test]
fn flows_equal_edmonds_karp() {
    for seed in 0..1500 {
        let mut case = Case::new(seed, 50);
        let lists = case.lists();
        let network = Network::new(&lists.graph(Weights::Ones, case.is_directed));
        let most = [2, 10, 1000, 1 << 55][seed as usize / 6 % 4];
        let mut capacities = case.weights(|random| random.below(most) as i64);
        for (edge, capacity) in capacities.iter_mut().enumerate().filter(|_| seed % 5 == 0) {
            if edge % 3 == 0 && case.from[edge] != 1 && case.to[edge] != 1 {
                *capacity = i64::MAX;
            }
        }
        let found = network.max_flow(Weights::Whole(&lists.by_arc(&capacities)), [0, 1], true);
        let Some(Flow::Whole(value, flows)) = found else { panic!("{seed}") };
        let wide: Vec<i128> = capacities.iter().map(|capacity| (*capacity).into()).collect();
        assert_eq!(i128::from(value), case.edmonds_karp(&wide), "{seed}");
        case.check_flows(&capacities, value, &flows);

        let paths = case.edmonds_karp(&vec![1; wide.len()]) as i64;
        assert_eq!(
            network.max_flow(Weights::Ones, [0, 1], false),
            Some(Flow::Whole(paths, vec![]))
        );
    }
}

#[test]
fn real_flows_are_exact_beside_huge_capacities() {
    const UNIT: f64 = (1u64 << 53) as f64;
    for seed in 0..300 {
        let mut case = Case::new(seed, 30);
        let mut capacities = case.weights(Random::fraction);
        for edge in (0..capacities.len()).step_by(3).filter(|_| seed % 4 < 2) {
            if case.from[edge] != 1 && case.to[edge] != 1 {
                capacities[edge] = 1e300;
            }
        }
        let counts: Vec<i128> = capacities.iter().map(|c| (c.min(1e6) * UNIT) as i128).collect();
        let lists = case.lists();
        let network = Network::new(&lists.graph(Weights::Ones, case.is_directed));
        let found = network.max_flow(Weights::Real(&lists.by_arc(&capacities)), [0, 1], false);
        let expected = case.edmonds_karp(&counts) as f64 / UNIT;
        assert_eq!(found, Some(Flow::Real(expected, Vec::new())), "{seed}");
    }
}
